"""The families of model, and the ways in which they differ when evidence is read."""

from dataclasses import dataclass

import xarray as xr


@dataclass(frozen=True, kw_only=True)
class Family:
    """A sort of model.

    Attributes
    ----------
    name
        What is stored in the attribute `family`.
    description
        What summaries and errors call it.
    axes
        The names of the axes along which its variables are arranged.
    size_option
        The option that fixes its size, if the size may be left to the evidence.
    is_discrete
        Whether its variables have states.
    is_sequence
        Whether its cases may differ in length.
    has_couplings
        Whether it is a graph of nodes with a weight on each edge. Its evidence then has a column for each node.
    has_arbitrary_order
        Whether the order of its variables means nothing, so that the index of a Series must be naming them.
    """

    name: str
    description: str
    axes: tuple[str, ...] = ("variables",)
    size_option: str = ""
    is_discrete: bool = True
    is_sequence: bool = False
    has_couplings: bool = False
    has_arbitrary_order: bool = False


TABLES = Family(name="tables", description="a factor graph", has_arbitrary_order=True)
CODE = Family(name="code", description="a parity-check code")
CHAIN = Family(
    name="chain", description="a hidden Markov chain", axes=("steps",), size_option="length", is_sequence=True
)
GRID = Family(name="grid", description="a grid", axes=("height", "width"), size_option="shape")
ISING = Family(name="ising", description="an Ising model", has_couplings=True, has_arbitrary_order=True)
GAUSSIAN = Family(
    name="gaussian", description="a Gaussian model", is_discrete=False, has_couplings=True, has_arbitrary_order=True
)

_FAMILIES = {family.name: family for family in (TABLES, CODE, CHAIN, GRID, ISING, GAUSSIAN)}


def family_of(model: xr.Dataset) -> Family:
    """The family of a model, or of the model that a result was inferred from."""
    return _FAMILIES[model.attrs["family"]]
