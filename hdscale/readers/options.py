"""The options that say how to read an input. Every function that takes data takes them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from hdscale.errors import InputError, check_choice, check_count, check_number, listing
from hdscale.store.matrix import ABSENT

LAYOUTS = ("auto", "long", "wide", "votes")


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
    drop: Sequence[str] = ()
    attributes: Sequence[str] = ()
    recode: Mapping[Any, Any] | None = None
    transpose: bool = False
    sample_dim: str | None = None
    colour: bool = False
    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    members: Any = None
    min_minority: float = 0.0
    min_votes: int = 0
    absence: str = "missing"
    job: str = "ingest"
    optional_attributes: Sequence[str] = ()

    @staticmethod
    def parse(job: str, given: Mapping[str, Any]) -> "ReadOptions":
        if unknown := set(given) - ({field.name for field in fields(ReadOptions)} - {"job"}):
            raise InputError(f"unknown option {listing(sorted(unknown))}")
        lists = {name: (given[name],) for name in ("drop", "attributes") if isinstance(given.get(name), str)}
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
        return options

    def refuse(self, names: Sequence[str], what: str) -> None:
        """Raise if any of these options was given, since it would be ignored."""
        if given := [name for name in names if getattr(self, name) not in (getattr(ReadOptions, name), [])]:
            raise InputError(f"the option {listing(given)} does not apply to {what}")


VOTE_OPTIONS = ("members", "min_minority", "min_votes", "absence")
TABLE_OPTIONS = ("row", "column", "value", "time", "drop", "recode", *VOTE_OPTIONS)
