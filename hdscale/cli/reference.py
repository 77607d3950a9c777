"""The manual's reference pages, written from the declarations by `python -m hdscale.cli.reference FOLDER`."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from hdscale.catalogue import PACKAGES, functions_of, kinds_of
from hdscale.cli.commands import flags_of
from hdscale.declarations.docstrings import explain, has_default_to_show
from hdscale.declarations.functions import Function
from hdscale.declarations.options import Option
from hdscale.declarations.results import COMMON_ATTRIBUTES, ResultKind
from hdscale.readers.options import ReadOptions

_NOTICE = "<!-- Written from the declarations by `python -m hdscale.cli.reference docs/reference`. -->"


def write_page(package: str) -> str:
    """The reference for one package, as Markdown."""
    parts = [_NOTICE, f"# Reference: {PACKAGES[package].lower()}"]
    for function in functions_of(package):
        parts += _describe_function(function)
    for kind in kinds_of(package):
        if kind.variables or kind.attributes:
            parts += _describe_kind(kind)
    if package == "matrices":
        parts += ["## Reading options", _options_table(ReadOptions.declared, has_flags=True)]
    if package == "results":
        parts += ["## Attributes of every fit", _meanings_table("Attribute", COMMON_ATTRIBUTES)]
    return "\n\n".join(parts) + "\n"


def _describe_function(function: Function) -> list[str]:
    has_command = bool(function.command and function.is_command)
    is_step_only = bool(function.command and not function.is_command)
    sentences = [function.purpose]
    if has_command:
        sentences.append(f"Its command is `hdscale {function.command}`.")
    if function.command and function.is_step:
        sentences.append(f"Its pipeline step is `{function.command}`.")
    if function.reading:
        sentences.append("It takes the [reading options](matrices.md#reading-options).")
    if function.uses_cluster:
        sentences.append("It can run on a [cluster](../clusters.md).")
    parts = [
        f"## {function.command if is_step_only else function.name}",
        " ".join(sentences),
        _options_table(function.options, has_flags=has_command),
    ]
    if function.command_options:
        parts += ["Its command also takes:", _options_table(function.command_options, has_flags=True)]
    if isinstance(function.returns, ResultKind):
        name = function.returns.name
        parts.append(
            f"It returns the [{name} result]({_page_of(function.returns)}#the-{name.replace(' ', '-')}-result)."
        )
    elif function.returns and not is_step_only:
        returned_type, _, meaning = function.returns.partition(": ")
        parts.append(f"It returns `{returned_type}`. {meaning}")
    return parts


def _page_of(kind: ResultKind) -> str:
    return next(f"{package}.md" for package in PACKAGES if kind.name in map(str, kinds_of(package)))


def _describe_kind(kind: ResultKind) -> list[str]:
    parts = [f"## The {kind.name} result", kind.meaning]
    if kind.variables:
        rows = [
            (f"`{name}`", ", ".join(one.dims.split()), one.meaning + (f" In {one.units}." if one.units else ""))
            for name, one in kind.variables.items()
        ]
        parts.append(_table(("Variable", "Dimensions", "Meaning"), rows))
    for title, meanings in {"Coordinate": kind.coordinates, "Attribute": kind.attributes}.items():
        if meanings:
            parts.append(_meanings_table(title, meanings))
    if kind.is_fit:
        parts.append("It also has the [attributes of every fit](results.md#attributes-of-every-fit).")
    return parts


def _options_table(options: Mapping[str, Option], has_flags: bool) -> str:
    rows = []
    for name, option in options.items():
        spellings = [option.argument] if option.argument else flags_of(name, option)
        flags = [" ".join(f"`{flag}`" for flag in spellings)] if has_flags else []
        default = "required" if option.is_required else f"`{option.default!r}`" if has_default_to_show(option) else ""
        rows.append((f"`{name}`", *flags, option.type.description, default, explain(option)))
    return _table(("Option", *(["Command line"] if has_flags else []), "Takes", "Default", "Meaning"), rows)


def _meanings_table(title: str, meanings: Mapping[str, str]) -> str:
    rows = [(", ".join(f"`{name}`" for name in names.split(", ")), meaning) for names, meaning in meanings.items()]
    return _table((title, "Meaning"), rows)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


if __name__ == "__main__":
    for name in PACKAGES:
        Path(sys.argv[1], f"{name}.md").write_text(write_page(name))
