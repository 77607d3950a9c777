"""The options that say how to draw a result, which `report` and the functions of `hdscale.plot` share."""

from collections.abc import Hashable, Mapping, Sequence

from hdscale.declarations.options import Options, option
from hdscale.declarations.values import Flag, Name, Pairs, Several, Value


class FigureOptions(Options):
    """How to draw a network or a map."""

    colour_by: str | None = option(
        Name("an attribute's name", "NAME"),
        "The attribute that colours a network or a map, or 'community' for a network.",
        default=None,
        if_unset="an attribute with few values is chosen",
        flags=("--color-by", "--colour-by"),
    )
    around: Sequence[Hashable] | None = option(
        Several(Value("a node's label or name", "NODE"), repeatable=True),
        "Draw only the 100 nodes of a network that are nearest to these.",
        default=None,
    )
    at: Hashable | None = option(
        Name("a time or a group", "VALUE"),
        "The time or group whose network to show, spelled as on the page.",
        default=None,
        if_unset="the mean over time or the change between the groups is shown",
    )
    positions: Mapping[Hashable, Sequence[float]] | None = option(
        Pairs("NODE=XY"),
        "The point `(x, y)` at which to draw each node of a network.",
        default=None,
        if_unset="a layout is computed",
        flags=(),
    )
    labels: bool = option(
        Flag(), "Write the points' names, as many as fit the axes at their present size.", default=True, flags=()
    )
