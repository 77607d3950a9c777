"""A stored matrix, as the kind of thing that `summarise` and `report` look up."""

from hdscale.declarations.results import ResultKind

MATRIX = ResultKind("matrix", "A labelled matrix in a Zarr store.")

KINDS = (MATRIX,)
