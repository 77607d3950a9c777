"""A command for each function that declares one."""

from functools import partial
from typing import Any

import click

from hdscale.cli.running import run_command
from hdscale.declarations.docstrings import explain, has_default_to_show
from hdscale.declarations.functions import Function
from hdscale.declarations.options import Option, option
from hdscale.declarations.values import Flag, Value

_QUIET = option(Flag(), "Show no progress.", default=False, flags=("-q", "--quiet"))
_CLUSTER = option(
    Value("a path or an address", "FILE|ADDRESS"), "Run on this Dask cluster instead of on local threads.", default=None
)


class DeclaredCommand(click.Command):
    """It has no defaults of its own: an option that is not given is not passed, so the function's default applies."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self._options = command_options(function) | function.reading_options
        parameters = [
            _make_parameter(name, declared, is_required=function.requires(name))
            for name, declared in self._options.items()
            if declared.flags != ()
        ]
        name = function.command.rpartition(" ")[2]
        super().__init__(name, params=parameters, callback=partial(run_command, function), help=function.purpose)

    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        """List the arguments, then the command's own options, then the reading options."""
        arguments = [(one.argument, explain(one)) for one in self._options.values() if one.argument]
        own, reading = [], []
        for parameter in self.get_params(context):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(context)):
                (reading if parameter.name in self._function.reading_options else own).append(record)
        for title, rows in {"Arguments": arguments, "Options": own, "Reading options": reading}.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)


def command_options(function: Function) -> dict[str, Option]:
    """The function's parameters, and the options that only its command has."""
    options = function.options | dict(function.command_options)
    if function.uses_cluster:
        options["cluster"] = _CLUSTER
    return options | {"quiet": _QUIET}


def flags_of(name: str, declared: Option) -> tuple[str, ...]:
    """The option's spellings on a command line, in click's notation."""
    if declared.flags is not None:
        return declared.flags
    word = name.replace("_", "-")
    can_be_turned_off = isinstance(declared.type, Flag) and declared.default is not False
    return (f"--{word}/--no-{word}" if can_be_turned_off else f"--{word}",)


def _make_parameter(name: str, declared: Option, is_required: bool) -> click.Parameter:
    read = partial(_read_value, declared)
    if declared.argument:
        metavar = declared.argument
        takes_several = metavar.endswith("...")
        if not is_required:
            metavar = f"[{metavar.removesuffix('...')}]" + ("..." if takes_several else "")
        return click.Argument(
            [name], metavar=metavar, nargs=-1 if takes_several else 1, required=is_required, callback=read
        )
    text = explain(declared)
    if declared.type.is_repeatable:
        text += " It may be repeated."
    if has_default_to_show(declared) and declared.default is not False:
        text += f" [{'on' if declared.default is True else declared.default}]"
    names = [*flags_of(name, declared), name]
    if isinstance(declared.type, Flag):
        return click.Option(names, help=text, is_flag=True, default=None)
    return click.Option(
        names,
        help=text,
        metavar=declared.type.metavar,
        multiple=declared.type.is_repeatable,
        nargs=declared.type.words_per_flag,
        required=is_required,
        callback=read,
    )


def _read_value(declared: Option, _: click.Context, parameter: click.Parameter, given: Any) -> Any:
    """Read a value from its text, and check it before the slow imports begin."""
    if given is None or given == ():
        return None
    if declared.argument.endswith("..."):
        return given[0] if len(given) == 1 else list(given)
    try:
        value = declared.type.parse_flag(given)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    declared.check(declared.argument or parameter.opts[-1], value)
    return value
