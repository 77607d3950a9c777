"""YAML files that people write, checked against typed models, with errors that name the line."""

from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import pydantic
import yaml

from hdscale.errors import InputError, listing, redacted

MOST_BYTES, MOST_VALUES, DEEPEST = 2**20, 50_000, 16
Keys = tuple[str | int, ...]


class Strict(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


Model = TypeVar("Model", bound=Strict)


@dataclass(frozen=True)
class Document:
    """Every value is a mapping, a list, None or text. Only a model makes numbers, so `007` and `no` can be names."""

    name: str
    content: dict[str, Any]
    lines: dict[Keys, int]

    def fail(self, keys: Keys, message: object) -> NoReturn:
        line = next((self.lines[keys[:stop]] for stop in range(len(keys), 0, -1) if keys[:stop] in self.lines), 1)
        raise InputError(redacted(f"{self.name}, line {line}: {message}")) from None

    def typed(self, model: type[Model], keys: Keys, values: Any) -> Model:
        """`values`, which stand at `keys`, as a model. A key with no value counts as absent."""
        if not isinstance(values, dict):
            self.fail(keys, f"{keys[-1]} must hold keys and values")
        fields = model.model_fields
        try:
            return model.model_validate({key: v for key, v in values.items() if v is not None or key not in fields})
        except pydantic.ValidationError as invalid:
            error = min(invalid.errors(), key=lambda error: error["type"] != "extra_forbidden")
        place = error["loc"]
        if error["type"] == "extra_forbidden":
            near = get_close_matches(str(place[-1]), fields, 1) if len(place) == 1 else None
            hint = f"; did you mean {near[0]!r}?" if near else f"; the keys here are {listing(fields, 60)}"
            self.fail((*keys, *place), f"unknown key {place[-1]!r}{hint * (len(place) == 1)}")
        if error["type"] == "missing":
            self.fail((*keys, *place), f"the key {place[-1]!r} is missing")
        cause = error["msg"].removeprefix("Value error, ")
        self.fail((*keys, *place), f"{place[0]} cannot be {error['input']!r}: {cause}" if place else cause)


def read_document(path: Any) -> Document:
    try:
        with Path(path).open("rb") as file:
            text = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    if len(text) > MOST_BYTES:
        raise InputError(f"{path} is larger than the limit of {MOST_BYTES >> 20} MiB")
    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except RecursionError:
        raise InputError(f"{path} is nested more than {DEEPEST} deep") from None
    except yaml.MarkedYAMLError as error:
        # The library's own message quotes the line, which may hold a secret.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line} is not valid YAML: {error.problem}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not UTF-8 text: {error}") from None
    if not isinstance(root, yaml.MappingNode):
        raise InputError(f"{path} must hold keys and values")
    document = Document(str(path), {}, {})
    document.content.update(_plain(root, (), document))
    return document


def _plain(node: Any, keys: Keys, document: Document) -> Any:
    document.lines.setdefault(keys, node.start_mark.line + 1)
    if len(keys) > DEEPEST or len(document.lines) > MOST_VALUES:
        document.fail(keys, f"the file may hold up to {MOST_VALUES:,} values, nested up to {DEEPEST} deep")
    if isinstance(node, yaml.ScalarNode):
        return None if node.tag.endswith(":null") else node.value
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, (*keys, at), document) for at, item in enumerate(node.value)]
    mapping = {}
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode):
            document.fail(keys, "a key must be plain text; quote a value that begins with a bracket")
        document.lines[(*keys, key.value)] = key.start_mark.line + 1
        if key.value in mapping:
            document.fail((*keys, key.value), f"the key {key.value!r} is given twice")
        mapping[key.value] = _plain(value, (*keys, key.value), document)
    return mapping
