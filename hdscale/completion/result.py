"""The kinds of result that this package returns, with their variables and attributes."""

from hdscale.declarations.results import ResultKind

COMPLETION = ResultKind("completion", "")

KINDS = (COMPLETION,)
