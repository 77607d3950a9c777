"""Where an experiment's result and its figure go. Both places are checked before any work."""

from matplotlib.figure import Figure

from hdscale.declarations.shared import Data, Location
from hdscale.reporting.files import OutputPath, check_output_file, replace_atomically
from hdscale.store.format.ownership import check_target

_FIGURE_SUFFIXES = (".png", ".svg", ".pdf")


def check_destinations(
    out: Location | None, figure: Location | None, overwrite: bool, source: Data | None
) -> OutputPath | None:
    """Refuse a place that is taken or that would destroy the input `source`. Return the figure's path, if any."""
    if out is not None:
        check_target(out, matrix=False, inputs=(source,))
    return None if figure is None else check_output_file(figure, _FIGURE_SUFFIXES, overwrite, (source, out))


def check_experiment_destinations(
    out: Location | None, figure: Location | None, overwrite: bool, data: Data | None
) -> OutputPath | None:
    """Like `check_destinations`, but a stored result always has a figure: by default a .png beside it."""
    if out is not None and not figure:
        figure = f"{str(out).rstrip('/').removesuffix('.zarr')}.png"
    return check_destinations(out, figure, overwrite, data)


def save_figure(figure: Figure, path: OutputPath) -> None:
    """Write the figure to a path that one of the checks has returned."""
    with replace_atomically(path) as draft:
        figure.savefig(draft, dpi=100)
