"""Summaries, pages, figures and exported files in general.

Nothing here knows a method. Each method's package says what its results have, in three tables keyed by the kind of
result: `SUMMARIES` in its `summary.py`, `FIGURES` in its `figures.py` and `EXPORTS` in its `exports.py`.
"""
