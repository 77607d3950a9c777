"""The options that say how to read an input. Every function that takes data takes them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from hdscale.errors import InputError, check_choice, check_count, check_number, listing
from hdscale.store.matrix import ABSENT

LAYOUTS = ("auto", "long", "wide", "votes")
_LISTS = ("select", "drop", "attributes", "missing")


@dataclass(frozen=True)
class ReadOptions:
    """See the manual's page on input. `job` is the command that asks, which can settle what the data leave open.

    `optional_attributes` are columns that the command uses, and that become row attributes if a wide table has them.
    """

    layout: str = "auto"
    row: str | None = None
    column: str | None = None
    value: str | None = None
    time: str | None = None
    absent: str | None = None
    repeats: str = "latest"
    select: Sequence[Any] = ()
    drop: Sequence[str] = ()
    attributes: Sequence[str] = ()
    recode: Mapping[Any, Any] | None = None
    missing: Sequence[Any] = ()
    transpose: bool = False
    sample_dim: str | None = None
    colour: bool = False
    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    encoding: str = "utf-8"
    sheet: str | int | None = None
    members: Any = None
    min_minority: float = 0.0
    min_votes: int = 0
    absence: str = "missing"
    job: str = "ingest"
    optional_attributes: Sequence[str] = ()

    @staticmethod
    def parse(job: str, given: Mapping[str, Any]) -> "ReadOptions":
        if unknown := set(given) - ({field.name for field in fields(ReadOptions)} - {"job"}):
            hint = "; in Python, work runs on the active dask.distributed.Client" * ("cluster" in unknown)
            raise InputError(f"unknown option {listing(sorted(unknown))}{hint}")
        lists = {name: _several(given[name]) for name in _LISTS if given.get(name) is not None}
        options = ReadOptions(
            **{name: value for name, value in {**given, **lists}.items() if value is not None}, job=job
        )
        check_choice("layout", options.layout, LAYOUTS)
        check_choice("absent", options.absent or "missing", ABSENT)
        check_choice("repeats", options.repeats, ("latest", "all"))
        if job != "complete":
            options.refuse(["repeats"], "anything but a completion")
        check_choice("decimal", options.decimal or ".", (".", ","))
        check_choice("absence", options.absence, ("missing", "nay"))
        check_number("min_minority", options.min_minority, zero=True, most=0.5)
        check_count("min_votes", options.min_votes, least=0)
        if options.delimiter is not None and (not options.delimiter or set(options.delimiter) & set('"\r\n')):
            raise InputError(f"the delimiter cannot be {options.delimiter!r}")
        return options

    def refuse(self, names: Sequence[str], what: str, but: str = "") -> None:
        """Raise if any of these options was given, since it would be ignored."""
        if given := [name for name in names if name != but and getattr(self, name) != getattr(ReadOptions, name)]:
            raise InputError(f"the option {listing(given)} does not apply to {what}")


def _several(given: Any) -> tuple[Any, ...]:
    return tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)


VOTE_OPTIONS = ("members", "min_minority", "min_votes", "absence")
TABLE_OPTIONS = ("row", "column", "value", "time", "drop", "attributes", "recode", "sheet", *VOTE_OPTIONS)
