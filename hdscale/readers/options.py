"""The options that say how to read an input. Every function that takes data takes them."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from hdscale.declarations.options import Options, option
from hdscale.declarations.shared import Data
from hdscale.declarations.values import Choice, Count, Flag, Input, Name, Number, Pairs, Several, Value
from hdscale.errors import InputError, quote_some

_COLUMN = Name("a column's name", "NAME")
_NAME_OR_NUMBER = Name("a name or a number", "NAME")


class _Delimiter(Value):
    """Any text that can separate fields."""

    def convert(self, value: object) -> str:
        if not isinstance(value, str) or not value or set(value) & set('"\r\n'):
            raise ValueError
        return value


@dataclass(frozen=True, kw_only=True)
class Purpose:
    """What the caller knows of the matrix that it needs, which settles what the data leave open."""

    # Ratings come as long tables, in which a pair with no line is missing.
    expects_ratings: bool = False
    # What an entry that a sparse array lacks means, unless the user says.
    absent_in_arrays: str | None = None
    # Whether the solver can use several observations of one pair.
    allows_repeats: bool = False
    # Whether the solver cuts the matrix into blocks along its longer side, instead of by rows.
    reads_along_longer_side: bool = False
    # Whether a table with no column of values is an error, instead of a list of ones.
    needs_values: bool = False
    # Columns that the caller uses itself, and that become attributes of the rows if a wide table has them.
    optional_attributes: Sequence[str] = ()


ANY_MATRIX = Purpose()
RATINGS = Purpose(expects_ratings=True, absent_in_arrays="missing")


class IdOptions(Options):
    """How to find the ids in a table."""

    row: str | None = option(_COLUMN, "The column of row ids, or of a wide table's row labels.", default=None)
    column: str | None = option(_COLUMN, "The column of column ids in a long table.", default=None)
    header: bool | None = option(
        Flag(), "Whether the first line names the columns.", default=None, if_unset="this is inferred"
    )
    delimiter: str | None = option(
        _Delimiter("a text with no quote or line break"),
        "What separates the fields; 'tab' is a tab, and ' ' is any run of blanks.",
        default=None,
        if_unset="this is inferred",
    )
    encoding: str = option(Name("a codec's name", "NAME"), "The encoding of text files.", default="utf-8")
    sheet: str | int | None = option(
        _NAME_OR_NUMBER,
        "The sheet of a workbook, by name or by number from 1.",
        default=None,
        if_unset="the only one that holds a table",
    )


class MatrixOptions(IdOptions):
    """How to make a matrix of any input."""

    layout: str = option(
        Choice("auto", "long", "wide", "votes"),
        "Whether a table has a line for each entry (long), a line for each row (wide), or Voteview's roll calls.",
        default="auto",
    )
    value: str | None = option(
        _COLUMN, "The column of values in a long table, or the array in a .npz, NetCDF or Zarr file.", default=None
    )
    time: str | None = option(_COLUMN, "The column of times in a long table.", default=None)
    absent: str | None = option(
        Choice("missing", "zero"),
        "What a pair with no entry means.",
        default=None,
        if_unset="this is inferred where it is clear",
    )
    select: Sequence[Any] = option(
        Several(_COLUMN, repeatable=True), "Keep only these columns; * matches any text.", default=()
    )
    drop: Sequence[str] = option(
        Several(_COLUMN, repeatable=True), "Leave these columns out; * matches any text.", default=()
    )
    attributes: Sequence[str] = option(
        Several(_COLUMN, repeatable=True),
        "Keep these columns of a wide table as attributes of its rows.",
        default=(),
        flags=("--attribute",),
    )
    missing: Sequence[Any] = option(
        Several(Value("a number or a word", "CODE"), commas=True, repeatable=True),
        "Values that mean missing, such as -999 or refused.",
        default=(),
    )
    recode: Mapping[Any, Any] | None = option(
        Pairs("FROM=TO", commas=True),
        "Values to replace in a table, such as agree by 1, or 9 by missing.",
        default=None,
    )
    decimal: str | None = option(Choice(".", ","), "The decimal mark.", default=None, if_unset="this is inferred")
    day_first: bool | None = option(
        Flag(),
        "Whether a date such as 01/02/2024 begins with the day.",
        default=None,
        if_unset="this is inferred",
        flags=("--day-first/--month-first",),
    )
    transpose: bool = option(Flag(), "Swap the rows and the columns.", default=False)
    sample_dim: str | int | None = option(
        _NAME_OR_NUMBER, "The dimension of an array that becomes the rows.", default=None, if_unset="the first"
    )
    colour: bool = option(Flag(), "Keep the colours of a video or of images.", default=False)
    members: Data | None = option(
        Input("a table or its path", "FILE"),
        "Voteview's file of members, for roll calls.",
        default=None,
        if_unset="the one beside the votes",
    )
    min_minority: float = option(
        Number(at_least=0, at_most=0.5), "Leave out roll calls whose losing side is under this share.", default=0.0
    )
    min_votes: int = option(Count(at_least=0), "Leave out members who voted in fewer roll calls.", default=0)
    absence: str = option(
        Choice("missing", "nay"), "What a member's absence from a roll call counts as.", default="missing"
    )


class ReadOptions(MatrixOptions):
    """Every reading option, and the purpose that the matrix is read for."""

    repeats: str = option(
        Choice("latest", "all"),
        "Whether only the latest observation of a repeated pair is a term of the loss, or all of them are.",
        default="latest",
    )
    purpose: Purpose = ANY_MATRIX

    @classmethod
    def parse(cls, given: Mapping[str, Any], purpose: Purpose = ANY_MATRIX) -> ReadOptions:
        """Check a public function's `**reading`. An option that is None counts as not given."""
        if unknown := set(given) - set(cls.declared):
            hint = "; in Python, work runs on the active dask.distributed.Client" if "cluster" in unknown else ""
            raise InputError(f"unknown option {quote_some(sorted(unknown))}{hint}")
        checked = {name: cls.declared[name].check(name, value) for name, value in given.items() if value is not None}
        options = cls(**checked, purpose=purpose)
        if not purpose.allows_repeats:
            options.refuse(["repeats"], "this function, which takes one value for each pair")
        return options

    def refuse(self, names: Sequence[str], what: str, but: str = "") -> None:
        """Raise if any of these options, other than `but`, was given, since `what` is read without it."""
        if given := [name for name in names if name != but and self._is_given(name)]:
            raise InputError(f"the option {quote_some(given)} does not apply to {what}")

    def _is_given(self, name: str) -> bool:
        value, default = getattr(self, name), self.declared[name].default
        return value is not None if default is None else value != default


# The options that only roll calls take, and those that only tables take.
VOTE_OPTIONS = ("members", "min_minority", "min_votes", "absence")
TABLE_OPTIONS = ("row", "column", "value", "time", "drop", "attributes", "recode", "sheet", *VOTE_OPTIONS)


class ReadingWithoutTime(TypedDict, total=False):
    """The signature of `**reading`, for a function that has a `time` of its own. A column may go by its number."""

    row: str | int | None
    column: str | int | None
    header: bool | None
    delimiter: str | None
    encoding: str
    sheet: str | int | None
    layout: Literal["auto", "long", "wide", "votes"]
    value: str | int | None
    absent: Literal["missing", "zero"] | None
    select: Hashable | Iterable[Hashable]
    drop: Hashable | Iterable[Hashable]
    attributes: Hashable | Iterable[Hashable]
    missing: str | float | Iterable[Any]
    recode: Mapping[Any, Any] | None
    decimal: Literal[".", ","] | None
    day_first: bool | None
    transpose: bool
    sample_dim: str | int | None
    colour: bool
    members: Data | None
    min_minority: float
    min_votes: int
    absence: Literal["missing", "nay"]
    repeats: Literal["latest", "all"]


class Reading(ReadingWithoutTime, total=False):
    """The signature of `**reading`, which editors and type checkers see."""

    time: str | int | None
