"""The kinds of result that this package returns, with their variables and attributes."""

from hdscale.declarations.results import ResultKind

MODEL = ResultKind("model", "")
INFERENCE = ResultKind("inference", "")
PSEUDO_LIKELIHOOD = ResultKind("pseudo-likelihood", "")

KINDS = (MODEL, INFERENCE, PSEUDO_LIKELIHOOD)
