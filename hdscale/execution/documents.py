"""Reads the YAML files of pipelines and clusters, and checks them against pydantic models. Errors name the line."""

import os
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import pydantic
import yaml

from hdscale.errors import InputError, quote_some, redact_urls

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

# Limits on a file. Through YAML's aliases, even a short one can expand without end.
_MAX_BYTES = 2**20
_MAX_VALUES = 50_000
_MAX_DEPTH = 16
# The mapping keys and list positions that lead from the top of a document to one of its values.
type Keys = tuple[str | int, ...]


class StrictModel(pydantic.BaseModel):
    """A frozen model that refuses unknown keys, infinity and NaN."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


@dataclass(frozen=True)
class Document:
    """The content of a YAML file, and the line on which each value begins.

    Every value is a mapping, a list, None or text. Text becomes a number or a boolean only when a model asks for one,
    so `007` and `no` can be names.
    """

    name: str
    content: dict[str, Any]
    lines: dict[Keys, int]

    def fail(self, keys: Keys, message: object) -> NoReturn:
        """Raise InputError with the line of the value at `keys`, or else of the nearest value that encloses it."""
        line = next((self.lines[keys[:stop]] for stop in range(len(keys), 0, -1) if keys[:stop] in self.lines), 1)
        raise InputError(redact_urls(f"{self.name}, line {line}: {message}")) from None

    def validate[Model: StrictModel](self, model: type[Model], keys: Keys, values: object) -> Model:
        """Validate the `values` found at `keys`, and return them as a model. A key with no value counts as absent."""
        if not isinstance(values, dict):
            self.fail(keys, f"{keys[-1]} must hold keys and values")
        fields = model.model_fields
        present = {key: value for key, value in values.items() if value is not None or key not in fields}
        try:
            return model.model_validate(present)
        except pydantic.ValidationError as invalid:
            # An unknown key is reported first, because a misspelt key also causes a missing one.
            error = min(invalid.errors(), key=lambda error: error["type"] != "extra_forbidden")
        self.fail((*keys, *error["loc"]), _describe_error(error, list(fields)))


def _describe_error(error: ErrorDetails, known_keys: list[str]) -> str:
    location = error["loc"]
    if error["type"] == "extra_forbidden":
        message = f"unknown key {location[-1]!r}"
        if len(location) > 1:
            # The key belongs to a nested model, which has other keys than those known here.
            return message
        similar = get_close_matches(str(location[-1]), known_keys, 1)
        if similar:
            return f"{message}; did you mean {similar[0]!r}?"
        return f"{message}; the keys here are {quote_some(known_keys, 60)}"
    if error["type"] == "missing":
        return f"the key {location[-1]!r} is missing"
    cause = error["msg"].removeprefix("Value error, ")
    return f"{location[0]} cannot be {error['input']!r}: {cause}" if location else cause


def read_document(path: str | os.PathLike[str]) -> Document:
    """Read a local YAML file whose top level is a mapping."""
    try:
        with Path(path).open("rb") as file:
            text = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    if len(text) > _MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {_MAX_BYTES >> 20} MiB")
    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except RecursionError:
        raise InputError(f"{path} is nested more than {_MAX_DEPTH} deep") from None
    except yaml.MarkedYAMLError as error:
        # The library's own message quotes the line, which may hold a secret.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line} is not valid YAML: {error.problem}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not UTF-8 text: {error}") from None
    if not isinstance(root, yaml.MappingNode):
        raise InputError(f"{path} must hold keys and values")
    document = Document(str(path), {}, {})
    document.content.update(_convert_node(root, (), document))
    return document


def _convert_node(node: yaml.Node, keys: Keys, document: Document) -> Any:
    """Convert a YAML node to mappings, lists and text, and record in `document` the line of each value."""
    document.lines.setdefault(keys, node.start_mark.line + 1)
    if len(keys) > _MAX_DEPTH or len(document.lines) > _MAX_VALUES:
        document.fail(keys, f"the file may hold up to {_MAX_VALUES:,} values, nested up to {_MAX_DEPTH} deep")
    if isinstance(node, yaml.ScalarNode):
        return None if node.tag.endswith(":null") else node.value
    if isinstance(node, yaml.SequenceNode):
        return [_convert_node(item, (*keys, index), document) for index, item in enumerate(node.value)]
    mapping = {}
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode):
            document.fail(keys, "a key must be plain text; quote a value that begins with a bracket")
        document.lines[(*keys, key.value)] = key.start_mark.line + 1
        if key.value in mapping:
            document.fail((*keys, key.value), f"the key {key.value!r} is given twice")
        mapping[key.value] = _convert_node(value, (*keys, key.value), document)
    return mapping
