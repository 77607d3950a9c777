"""How a package declares the figures and the page of a kind of result, and how those are found."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import xarray as xr

from hdscale.catalogue import look_up
from hdscale.declarations.shared import Data, Size
from hdscale.errors import InputError, quote_some
from hdscale.reporting.figures.plots import Plot
from hdscale.reporting.figures.request import FigureRequest
from hdscale.reporting.options import FigureOptions
from hdscale.store.matrix import Matrix

# A builder returns None if the result lacks what its figure shows.
type Builder = Callable[[FigureRequest], Plot | None]
# It takes the result, the user's data, the memory limit and the reading options.
type DataOpener = Callable[[xr.Dataset, Data, Size | None, Mapping[str, object]], AbstractContextManager[Matrix]]


class Badge(NamedTuple):
    """The few words on convergence at the top of a page. The grade sets their colour."""

    grade: Literal["good", "fair", "bad"]
    text: str


def optimality_badge(fit: xr.Dataset) -> Badge | None:
    """Whether an optimisation converged, and whether its answer is proved optimal."""
    if "converged" not in fit.attrs:
        return None
    if not fit.attrs["converged"]:
        return Badge("bad", "Did not converge")
    if fit.attrs.get("certified"):
        return Badge("good", "Converged, certified optimal")
    return Badge("fair", "Converged, not certified")


@dataclass(frozen=True, kw_only=True)
class FigureSet:
    """The figures and the page of one kind of result. A package lists these as `FIGURES` in its `figures.py`.

    Where the figures depend on what a result holds, the entry is a function from the result to its `FigureSet`.

    Attributes
    ----------
    builders
        The builder of each figure by its name, in the order of the page.
    hints
        For a figure that a result may lack, how to get it.
    options
        Which of `colour_by`, `around`, `at` and `positions` apply.
    named_dim
        The dimension that the option `names` describes, if that option applies.
    open_data
        Reads the option `data` and checks it against the result, if that option applies.
    title
        The page's heading, where that is not just the name of the kind.
    badge
        Gives the page's badge, for a kind that has one.
    prepare
        Gives the result in the form that the builders expect.
    check_page
        Raises an InputError for a result that can have single figures but no page.
    """

    builders: Mapping[str, Builder] = field(default_factory=dict)
    hints: Mapping[str, str] = field(default_factory=dict)
    options: Collection[str] = ()
    named_dim: str | None = None
    open_data: DataOpener | None = None
    title: str = ""
    badge: Callable[[xr.Dataset], Badge | None] | None = optimality_badge
    prepare: Callable[[xr.Dataset, FigureOptions], xr.Dataset] | None = None
    check_page: Callable[[xr.Dataset], None] | None = None

    def accepts(self, option_name: str) -> bool:
        if option_name == "names":
            return self.named_dim is not None
        if option_name == "data":
            return self.open_data is not None
        return option_name in self.options

    def build_all(self, request: FigureRequest) -> Iterator[tuple[str, Plot]]:
        """Each figure that the result has, with its name."""
        for name, build in self.builders.items():
            if (plot := build(request)) is not None:
                yield name, plot

    def build(self, request: FigureRequest, name: str | None) -> Plot:
        """The figure of this name, or with no name the page's first."""
        plot = None
        if name is None:
            _, plot = next(self.build_all(request), (None, None))
        elif name in self.builders:
            plot = self.builders[name](request)
        if plot is not None:
            return plot
        kind = request.fit.attrs["kind"]
        available = [other for other, _ in self.build_all(request)]
        if not available:
            raise InputError(f"this {kind} result has no figures; write its page, as .html")
        hint = f" ({self.hints[name]})" if name and name in self.hints else ""
        raise InputError(f"this {kind} result has no figure {name!r}{hint}; it has {quote_some(available, 12)}")


def find_figure_set(fit: xr.Dataset) -> FigureSet:
    """What the result's package declares for it. A kind with no entry has a page with no figures."""
    entry = look_up(fit.attrs["kind"], "figures", "FIGURES") or FigureSet()
    return entry if isinstance(entry, FigureSet) else entry(fit)
