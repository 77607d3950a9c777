"""The declaration of a public function, which may also be a command and a pipeline step."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pkgutil import resolve_name
from typing import Any

from hdscale.declarations.options import Option, Options
from hdscale.declarations.results import ResultKind
from hdscale.declarations.values import Value


@dataclass(frozen=True, kw_only=True, eq=False)
class Function:
    """What a function takes and returns.

    Attributes
    ----------
    name
        Where it is found under `hdscale`, such as "select_graph" or "simulate.ising".
    purpose
        One line, for its command's help and for the manual's reference.
    own, groups
        Its parameters: single ones, and groups that it hands on as one object each.
    reading
        The reading options to show, if it takes `**reading`.
    returns
        A kind of result, or a text of the form "type: What it is."
    command
        The name of its command and of its pipeline step, if it has them.
    is_command, is_step
        Either can be turned off, for a step that is no command or a command that is no step.
    uses_cluster
        Whether it has work for a Dask cluster.
    must_write
        Whether its command and its step need `out`, since what it returns cannot be shown.
    describe
        The lines that its command prints of what it returned, where these are not the result's summary.
    command_function, command_options
        For a command that does more than call the function: another function to call, and any options that it adds or
        changes. That function takes a function that prints lines, then the options, and returns whether all converged.
    """

    name: str
    purpose: str
    own: Mapping[str, Option] = field(default_factory=dict)
    groups: Sequence[type[Options]] = ()
    reading: type[Options] | None = None
    returns: ResultKind | str = ""
    command: str = ""
    is_command: bool = True
    is_step: bool = True
    uses_cluster: bool = False
    must_write: bool = False
    describe: Callable[[Any], list[str]] | None = None
    command_function: str = ""
    command_options: Mapping[str, Option] = field(default_factory=dict)

    @cached_property
    def options(self) -> dict[str, Option]:
        """Its parameters, with the arguments first, then the groups, then the rest. Reading options are not here."""
        leading = {name: one for name, one in self.own.items() if one.is_required or one.argument}
        return leading | {name: one for group in self.groups for name, one in group.declared.items()} | dict(self.own)

    @cached_property
    def reading_options(self) -> dict[str, Option]:
        declared = self.reading.declared if self.reading else {}
        return {name: one for name, one in declared.items() if name not in self.options}

    def requires(self, name: str) -> bool:
        """Whether its command and its step must be given this option."""
        return name in self.options and (self.options[name].is_required or (name == "out" and self.must_write))

    def names_of_type(self, value_type: type[Value]) -> tuple[str, ...]:
        """The names of the options of one type, such as those that it writes."""
        options = self.options | self.reading_options
        return tuple(name for name, one in options.items() if isinstance(one.type, value_type))

    def load(self) -> Callable[..., Any]:
        return resolve_name(f"hdscale.{self.name}")
