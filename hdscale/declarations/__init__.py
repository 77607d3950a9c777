"""How options, functions and results are declared.

Each package declares its functions in `options.py` and its results in `result.py`. Validation, docstrings, command-line
flags, pipeline keys and the manual's reference are all built from those declarations. They import nothing but the
standard library, so that `hdscale --help` is instant.
"""
