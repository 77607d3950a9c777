"""A result or a matrix, with the user's choices on how to show it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd
import xarray as xr

from hdscale.reporting.figures.graph import Graph
from hdscale.reporting.figures.names import attributes
from hdscale.store.matrix import Matrix


@dataclass(frozen=True)
class Subject:
    """`matrix` is the data: those behind a decomposition, or those of a matrix store, whose `fit` has only attributes.

    `joined` takes the place of the nodes' or columns' own attributes.
    """

    fit: xr.Dataset
    matrix: Matrix | None = None
    joined: pd.DataFrame | None = None
    colour_by: str | None = None
    around: Sequence[Any] = ()
    at: Any = None
    positions: Mapping[Any, Sequence[float]] = field(default_factory=dict)
    labels: bool = True

    @property
    def kind(self) -> str:
        return str(self.fit.attrs["kind"])

    def axis(self, dim: str) -> pd.DataFrame:
        return self.joined if self.joined is not None and dim != "row" else attributes(self.fit, dim)

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.fit, self.axis("node"))
