"""The declarations of this package's public functions, and of those in `hdscale.plot`."""

from typing import TYPE_CHECKING

from hdscale.declarations.functions import Function
from hdscale.declarations.options import Option, option
from hdscale.declarations.shared import DATA, MEMORY_LIMIT, OVERWRITE, RESULT, Result
from hdscale.declarations.values import Input, Name, Output, Value
from hdscale.readers.options import MatrixOptions
from hdscale.reporting.options import FigureOptions

if TYPE_CHECKING:
    import xarray as xr

# A result, a simulation's truth or a stored matrix, in memory or where it is stored.
type Drawable = Result | xr.DataArray

_STORE = Input("a path or URL")
_FIGURE_NAME = Name("a figure's name", "NAME")

# `report` and each function of `hdscale.plot` take some of these.
_DRAWING_OPTIONS = {
    "fit": option(
        Input("a Dataset, a DataArray or its path"),
        "A result, a simulation's truth or a stored matrix.",
        argument="RESULT",
    ),
    "name": option(_FIGURE_NAME, "One of the names in `available(fit)`.", default=None, if_unset="the first is drawn"),
    "ax": option(
        Value("a matplotlib Axes"), "The axes to draw on.", default=None, if_unset="a new figure is made", flags=()
    ),
    **FigureOptions.declared,
    "names": option(
        Input("a table or its path", "FILE"),
        "Names and attributes for the nodes or columns, such as movies.csv. The table has a header, and is joined by "
        "whichever of its columns holds their labels.",
        default=None,
    ),
    "encoding": MatrixOptions.declared["encoding"],
    "data": option(
        DATA,
        "The data that a decomposition was fitted to, to show beside its parts. The reading options apply to them.",
        default=None,
        if_unset="the sum of the parts is shown",
    ),
    "memory_limit": MEMORY_LIMIT._replace(meaning="A bound on the resident memory of this process."),
}


def _pick(*names: str) -> dict[str, Option]:
    return {name: _DRAWING_OPTIONS[name] for name in names}


INFO = Function(
    name="info",
    command="info",
    purpose="Describe a stored matrix or result.",
    own={"path": option(_STORE, "The store of a matrix or a result.", argument="STORE")},
    returns="xarray.DataArray or xarray.Dataset: The matrix or the result, with its values unread.",
    is_step=False,
    command_function="results.stores.print_summary",
)

OPEN_RESULT = Function(
    name="open_result",
    purpose="Open a stored result.",
    own={"path": option(_STORE, "A store that was written as a function's `out`, or with xarray's `to_zarr`.")},
    returns="xarray.Dataset: The result, as the function that made it returned it. Large variables are Dask arrays.",
)

SUMMARISE = Function(
    name="summarise",
    purpose="Say in a few lines what was read, what was found, and whether it converged.",
    own={"item": option(Value("a Dataset or a DataArray"), "A result or a matrix.")},
    returns="list of str: The lines that a command prints. An indented line is a detail of the line above it.",
)

EXPORT = Function(
    name="export",
    command="export",
    purpose="Write part of a result for another program.",
    own={
        "fit": option(RESULT, "The result.", argument="RESULT"),
        "out": option(
            Output(),
            "The file to write. Its suffix sets the format: .csv, .tsv, .parquet, .graphml, .npy, .zarr, .mp4, .mkv, "
            ".avi, .png, .mar or .map.",
            flags=("-o", "--out"),
        ),
        "part": option(
            Name("a part's name", "NAME"),
            "What to write: a graph's edges or nodes; a decomposition's low-rank (or background), sparse (or "
            "foreground) or mask; the rows or columns of any result with factors; an inference's rows.",
            default=None,
            if_unset="the first of these that the result has, or an inference's answer",
        ),
        "overwrite": OVERWRITE,
    },
)

REPORT = Function(
    name="report",
    command="report",
    purpose="Show a result or a stored matrix as a page or a picture.",
    own={
        **_pick("fit"),
        "out": option(
            Output(), "The file to write: a page (.html), or one figure (.png, .svg or .pdf).", flags=("-o", "--out")
        ),
        "figure": option(
            _FIGURE_NAME,
            "Which figure a picture shows, such as network, edges, map, parts or convergence.",
            default=None,
            if_unset="the page's first",
        ),
        **_pick("colour_by", "names", "around", "at", "data", "memory_limit"),
        "overwrite": OVERWRITE,
    },
    reading=MatrixOptions,
)


def _declare_plot(name: str, purpose: str, *option_names: str) -> Function:
    """A function of `hdscale.plot`. One that can read data takes the reading options."""
    return Function(
        name=f"plot.{name}",
        purpose=purpose,
        own=_pick("fit", *option_names),
        reading=MatrixOptions if "data" in option_names else None,
        returns="matplotlib.figure.Figure: The figure that was drawn on. pyplot does not know of a new one.",
    )


_NAMED = ("ax", "names", "encoding")

PLOT_AVAILABLE = Function(
    name="plot.available",
    purpose="List the figures that a result has.",
    own=_pick("fit"),
    returns="list of str: Their names, in the order of the result's page.",
)
PLOT_FIGURE = _declare_plot(
    "figure", "Draw any figure by its name.", "name", "ax", *FigureOptions.declared, "names", "data", "memory_limit"
)
PLOT_NETWORK = _declare_plot("network", "Draw a graph's nodes and edges.", *_NAMED, *FigureOptions.declared)
PLOT_EDGES = _declare_plot("edges", "Draw a graph's strongest edges.", *_NAMED)
PLOT_HUBS = _declare_plot("hubs", "Draw a graph's best-connected nodes.", *_NAMED)
PLOT_STABILITY = _declare_plot("stability", "Draw how often resamples chose each pair of nodes.", "ax")
PLOT_PATH = _declare_plot("path", "Draw the edges' weights as the penalty falls.", *_NAMED)
PLOT_CHANGES = _declare_plot("changes", "Draw the edges whose weights vary most over time.", *_NAMED)
PLOT_FACTOR_MAP = _declare_plot(
    "factor_map", "Draw items, nodes or rows on the first two factors.", *_NAMED, "colour_by", "labels"
)
PLOT_VALIDATION = _declare_plot("validation", "Draw a completion's held-out error against its penalty.", "ax")
PLOT_SPECTRUM = _declare_plot("spectrum", "Draw the sizes of a model's components.", "ax")
PLOT_OUTLIERS = _declare_plot("outliers", "Draw the rows or columns furthest from the low-rank part.", *_NAMED)
PLOT_CONVERGENCE = _declare_plot("convergence", "Draw how close a fit came to its tolerance.", "ax")
PLOT_PARTS = _declare_plot("parts", "Draw a decomposition's two parts beside its data.", "data", "memory_limit")

FUNCTIONS = (
    INFO,
    OPEN_RESULT,
    SUMMARISE,
    EXPORT,
    REPORT,
    PLOT_AVAILABLE,
    PLOT_FIGURE,
    PLOT_NETWORK,
    PLOT_EDGES,
    PLOT_HUBS,
    PLOT_STABILITY,
    PLOT_PATH,
    PLOT_CHANGES,
    PLOT_FACTOR_MAP,
    PLOT_VALIDATION,
    PLOT_SPECTRUM,
    PLOT_OUTLIERS,
    PLOT_CONVERGENCE,
    PLOT_PARTS,
)
