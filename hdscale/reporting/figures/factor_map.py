"""A map of rows, columns or nodes, each placed by its values on a model's first two factors."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from hdscale.reporting.figures.colours import BLUE, ColourGroup, Colouring, list_colourings
from hdscale.reporting.figures.names import choose_names, write_tooltips
from hdscale.reporting.figures.point_plot import PointPlot, fit_to_canvas
from hdscale.reporting.figures.request import FigureRequest
from hdscale.reporting.figures.thinning import pick_evenly

MAX_MAP_POINTS = 500
MAP_HINT = "it needs two components"
_AXIS_NAMES = ("factor 1", "factor 2")
_HEIGHT = 640


@dataclass(frozen=True, kw_only=True)
class MapPoints:
    """Which points a map shows, and what it says of them. Each array has a value for each of the `indices`.

    Attributes
    ----------
    how_chosen
        How they were chosen, for the caption of a map that leaves some out.
    noun
        What one is called in the title, where that is not the name of its dimension.
    measures
        Numbers for the tooltips.
    colourings
        Ways to colour them, besides their attributes.
    relative_radii, radius_caption
        A factor on each one's radius, and a sentence on what it means.
    """

    indices: np.ndarray
    how_chosen: str
    noun: str = ""
    measures: Mapping[str, np.ndarray] = field(default_factory=dict)
    colourings: dict[str, Colouring] = field(default_factory=dict)
    relative_radii: np.ndarray | float = 1.0
    radius_caption: str = ""


def choose_far_points(xy: np.ndarray) -> MapPoints:
    """The points furthest from the origin, whose names matter most, and then an even sample of the rest."""
    furthest_first = np.argsort(-np.square(xy / np.maximum(xy.std(axis=0), 1e-300)).sum(axis=1), kind="stable")
    far_count = MAX_MAP_POINTS // 5
    rest = furthest_first[far_count:]
    return MapPoints(
        indices=np.append(furthest_first[:far_count], rest[pick_evenly(len(rest), MAX_MAP_POINTS - far_count)]),
        how_chosen=f"the {far_count} furthest out, and an even sample of the rest",
    )


def build_factor_map(
    request: FigureRequest,
    *,
    vectors: str,
    scales: str | None = None,
    choose_points: Callable[[np.ndarray], MapPoints] = choose_far_points,
) -> PointPlot | None:
    """The map of the variable called `vectors`, each of whose columns is multiplied by its value in `scales`.

    `choose_points` is given the coordinates of every point.
    """
    factors = request.fit[vectors]
    if factors.shape[1] < 2:
        return None
    dim = str(factors.dims[0])
    all_xy = factors[:, :2].values
    if scales is not None:
        all_xy = all_xy * request.fit[scales].values[:2]
    points = choose_points(all_xy)
    count = len(points.indices)
    xy = all_xy[points.indices]
    attributes = request.attributes_of(dim)
    table = attributes.iloc[points.indices]
    radii = np.full(count, np.clip(70 / np.sqrt(count), 3.5, 8)) * points.relative_radii
    colourings = points.colourings or {"nothing": Colouring([ColourGroup(dim, BLUE)], np.zeros(count, int))}

    # The origin goes along as a last point, so that it is on the canvas.
    placed, height = fit_to_canvas(
        np.vstack([xy, (0, 0)]) * (1, -1), margins=(45, 35), height_range=(_HEIGHT, _HEIGHT), max_stretch=np.inf
    )
    pixels = placed[:-1]
    distance_from_centre = np.hypot(*((pixels - pixels.mean(axis=0)) / (placed.std(axis=0) + 1)).T)

    is_partial = count < len(all_xy)
    sentences = [
        f"Each {dim} is placed by the first two factors, so neighbours behave alike. The axes have their own scales."
    ]
    if points.radius_caption:
        sentences.append(points.radius_caption)
    if is_partial:
        sentences.append(f"Drawn: {count:,} of {len(all_xy):,} ({points.how_chosen}).")
    if dim != "row" and table.columns.empty and all(str(label).isdigit() for label in table.index):
        sentences.append("A table given as --names replaces the ids with titles.")
    every_point = f"the {len(all_xy):,} {points.noun or dim}s"
    return PointPlot(
        title=f"Map of {count:,} of {every_point}" if is_partial else f"Map of {every_point}",
        caption=" ".join(sentences),
        xy=pixels,
        height=height,
        radii=radii,
        names=choose_names(table),
        tooltips=write_tooltips(table, {**dict(zip(_AXIS_NAMES, xy.T, strict=True)), **points.measures}),
        colourings=list_colourings(attributes, points.indices, colourings, request.options.colour_by),
        origin=tuple(placed[-1].tolist()),
        axis_names=_AXIS_NAMES,
        name_priority=radii * distance_from_centre,
        is_partial=is_partial,
        shows_names=request.options.labels,
    )
