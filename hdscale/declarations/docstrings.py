"""Docstrings in numpydoc's form, with the sections that the declarations give."""

import inspect
import re
import textwrap
from collections.abc import Iterable, Mapping

from hdscale.declarations.functions import Function
from hdscale.declarations.options import Option
from hdscale.declarations.results import COMMON_ATTRIBUTES, ResultKind

_WIDTH = 100
_FIRST_SECTION = re.compile(r"^[A-Z][A-Za-z ]+\n-{3,}$", re.MULTILINE)


def write_docstring(function: Function, written: str, parameter_order: Iterable[str]) -> str:
    """Put the declared sections between the prose of the `written` docstring and its own sections, such as Examples."""
    written = inspect.cleandoc(written)
    found = _FIRST_SECTION.search(written)
    split_at = found.start() if found else len(written)
    parameters = {name: function.options[name] for name in parameter_order if name in function.options}
    sections = [
        written[:split_at].strip(),
        _section("Parameters", _describe_options(parameters)),
        _section("Returns", _describe_returned(function.returns)),
        _section("Other Parameters", _describe_options(function.reading_options)),
        written[split_at:],
    ]
    return "\n\n".join(filter(None, sections))


def explain(option: Option) -> str:
    """The option's meaning, with what happens when it is not given."""
    return f"{option.meaning} By default, {option.if_unset}." if option.if_unset else option.meaning


def has_default_to_show(option: Option) -> bool:
    return not option.is_required and option.default not in (None, ())


def _section(title: str, lines: list[str]) -> str:
    return "\n".join([title, "-" * len(title), *lines]) if lines else ""


def _wrap(text: str, indent: int = 4, hanging: int = 0) -> list[str]:
    return textwrap.wrap(
        text, _WIDTH, initial_indent=" " * indent, subsequent_indent=" " * (indent + hanging), break_on_hyphens=False
    )


def _describe_options(options: Mapping[str, Option]) -> list[str]:
    lines = []
    for name, option in options.items():
        heading = f"{name} : {option.type.description}"
        if not option.is_required:
            heading += f", default={option.default!r}" if has_default_to_show(option) else ", optional"
        lines += [heading, *_wrap(explain(option))]
    return lines


def _describe_returned(returns: ResultKind | str) -> list[str]:
    if isinstance(returns, str):
        returned_type, _, meaning = returns.partition(": ")
        return [returned_type, *_wrap(meaning)] if returns else []
    variables = {}
    for name, variable in returns.variables.items():
        units = f" In {variable.units}." if variable.units else ""
        variables[f"{name} ({', '.join(variable.dims.split())})"] = variable.meaning + units
    lines = ["xarray.Dataset", *_wrap(returns.meaning)]
    attributes = {**returns.attributes, **(COMMON_ATTRIBUTES if returns.is_fit else {})}
    lists = {"Variables": variables, "Coordinates": returns.coordinates, "Attributes": attributes}
    for title, entries in lists.items():
        if entries:
            lines += ["", f"    {title}:", ""]
            lines += [line for name, meaning in entries.items() for line in _wrap(f"- {name}: {meaning}", hanging=2)]
    return lines
