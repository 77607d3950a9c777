"""The ranking of a graph's strongest edges."""

from collections.abc import Callable

import numpy as np

from hdscale.reporting.figures.network_rankings import PARTIAL_CORRELATION_REMARK, build_strongest_edges
from hdscale.reporting.figures.plots import Ranking
from hdscale.reporting.figures.request import FigureRequest


def build_edges(
    request: FigureRequest, extend: Callable[[Ranking, np.ndarray], Ranking] | None = None
) -> Ranking | None:
    """The strongest edges, with the meaning of a weight where the family gives it a plain one."""
    remark = PARTIAL_CORRELATION_REMARK if request.fit.attrs["family"] == "gaussian" else ""
    return build_strongest_edges(request, weight_remark=remark, extend=extend)
