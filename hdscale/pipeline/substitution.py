"""Filling in the `${...}` references of a pipeline file."""

import datetime
import re
from pathlib import Path
from typing import Any

from hdscale.errors import quote_some
from hdscale.execution.documents import Document, Keys
from hdscale.pipeline.dated_paths import date_marker

_REFERENCE = re.compile(r"\$\$|\$\{([^{}]*)\}|\$\{")
_DATE = re.compile(r"date([-+]\d{1,5})?(?::(.+))?")
_PADDED = re.compile(r"(.+):0([1-9])")
_NAME = re.compile(r"[A-Za-z_][\w-]*")
_LONGEST_VALUE = 2**16


class Substitutions:
    """What `${...}` can stand for: the date, the file's folder, parameters, and the options of earlier steps.

    With no `date`, dates are left open, as in the template of a `DatedPath`. Each method takes the `keys` under which
    the value stands in the file, so that an error can name its line.
    """

    def __init__(self, document: Document, date: datetime.date | None) -> None:
        self._document = document
        self._date = date
        self.values: dict[str, Any] = {"here": str(Path(document.name).parent)}

    def define(self, keys: Keys, name: str, value: Any) -> None:
        if name in self.values or _DATE.fullmatch(name) or not _NAME.fullmatch(name):
            self._document.fail(keys, f"{name!r} is taken, or is not a name of letters, digits, - and _")
        self.values[name] = value

    def fill(self, keys: Keys, value: Any) -> Any:
        """Replace every reference. An empty text becomes None, so that an empty parameter leaves its option out."""
        if isinstance(value, dict):
            return {key: self.fill((*keys, key), item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.fill((*keys, position), item) for position, item in enumerate(value)]
        if not isinstance(value, str):
            return value
        whole = _REFERENCE.fullmatch(value)
        if whole and whole[1] in self.values:
            # A reference that stands alone keeps its value's type, which may be a list.
            value = self._look_up(keys, whole[1])
        else:
            value = _REFERENCE.sub(lambda match: "$" if match[0] == "$$" else self._as_text(keys, match[1]), value)
        if len(str(value)) > _LONGEST_VALUE:
            self._document.fail(keys, f"a value may be up to {_LONGEST_VALUE:,} characters long")
        return None if isinstance(value, str) and not value else value

    def _as_text(self, keys: Keys, name: str | None) -> str:
        if name is None:
            self._document.fail(keys, "a ${ is never closed; write $$ for a plain $")
        if dated := _DATE.fullmatch(name):
            shift = int(dated[1] or 0)
            date_format = dated[2] or "%Y-%m-%d"
            if self._date is None:
                return date_marker(shift, date_format)
            return (self._date + datetime.timedelta(shift)).strftime(date_format)
        if padded := _PADDED.fullmatch(name):
            return self._as_text(keys, padded[1]).zfill(int(padded[2]))
        value = self._look_up(keys, name)
        if isinstance(value, list | dict):
            self._document.fail(keys, f"{name} holds several values, so it cannot be part of a text")
        return str(value)

    def _look_up(self, keys: Keys, name: str) -> Any:
        if name not in self.values:
            known = quote_some(["date", *(key for key in self.values if "." not in key)], 30)
            self._document.fail(keys, f"${{{name}}} is neither a parameter nor an earlier step; there are {known}")
        if self.values[name] is None:
            self._document.fail(keys, f"the step {name} has no out")
        return self.values[name]
