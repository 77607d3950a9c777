"""What a figure is built from."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd
import xarray as xr

from hdscale.reporting.figures.names import attribute_table
from hdscale.reporting.figures.network_arrays import Network
from hdscale.reporting.options import FigureOptions
from hdscale.store.matrix import Matrix


@dataclass(frozen=True)
class FigureRequest:
    """A result, with the user's choices of how to draw it.

    Attributes
    ----------
    fit
        The result. For a stored matrix it has only attributes.
    matrix
        The stored matrix, or the data that were fitted if the user gave them.
    joined_attributes
        For the dimension that the user's table of names describes, the result's attributes with that table joined on.
    """

    fit: xr.Dataset
    options: FigureOptions
    matrix: Matrix | None
    joined_attributes: dict[str, pd.DataFrame]

    def attributes_of(self, dim: str) -> pd.DataFrame:
        """The attributes along a dimension, indexed by its labels."""
        if dim in self.joined_attributes:
            return self.joined_attributes[dim]
        return attribute_table(self.fit, dim)

    @cached_property
    def network(self) -> Network:
        """The result as a network, if it has nodes and edges."""
        return Network(self.fit, self.attributes_of("node"))
