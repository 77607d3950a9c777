"""The types of value that an option can have. Each checks a value, reads one from text, and describes itself."""

import math
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from numbers import Integral, Real
from typing import Any

from hdscale.errors import InputError

_TRUTH_OF_WORD = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)


class Value:
    """Any Python object, which the function checks itself.

    `description` gives the type in the docstring and in errors, and `metavar` stands for the value in `--help`.
    """

    # Whether the flag may be given several times, and how many words follow it.
    is_repeatable = False
    words_per_flag = 1

    def __init__(self, description: str, metavar: str = "TEXT") -> None:
        self.description = description
        self.metavar = metavar

    def convert(self, value: Any) -> Any:
        """Return the value in the form that the function uses, or raise ValueError if it is not of this type."""
        return value

    def parse(self, given: Any) -> Any:
        """Return the value that text in a pipeline or on a command line stands for. Anything else is left as it is."""
        return given

    def parse_flag(self, given: Any) -> Any:
        """Like `parse`, for a flag's text or tuple of texts. It may raise a ValueError that says how to write it."""
        return self.parse(given)

    def check(self, name: str, value: Any) -> Any:
        """Like `convert`, with an error that names the option."""
        try:
            return self.convert(value)
        except ValueError, TypeError:
            raise InputError(f"{name} must be {self.description}, not {value!r}") from None


class Number(Value):
    """A finite number. It must be above 0, unless another lower bound is given."""

    def __init__(self, *, above: float = 0, at_least: float | None = None, at_most: float = math.inf) -> None:
        self._least = math.nextafter(above, math.inf) if at_least is None else at_least
        self._most = at_most
        bounds = []
        if self._least > -math.inf:
            bounds.append(f" above {above:g}" if at_least is None else f" at least {at_least:g}")
        if at_most < math.inf:
            bounds.append(f" at most {at_most:g}")
        super().__init__("a number" + " and".join(bounds), "NUMBER")

    def convert(self, value: Any) -> float:
        is_number = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
        if not (is_number and self._least <= value <= self._most):
            raise ValueError
        return float(value)

    def parse(self, given: Any) -> Any:
        return _parse_number(given)


class Count(Value):
    """A whole number."""

    def __init__(self, *, at_least: int = 1) -> None:
        self._least = at_least
        super().__init__(f"a whole number, at least {at_least}", "COUNT")

    def convert(self, value: Any) -> int:
        if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < self._least:
            raise ValueError
        return int(value)

    def parse(self, given: Any) -> Any:
        number = _parse_number(given)
        return int(number) if isinstance(number, float) and number.is_integer() else number


class Flag(Value):
    """True or false."""

    def __init__(self) -> None:
        super().__init__("True or False")

    def convert(self, value: Any) -> bool:
        # Python would count the text "false" or the list [False] as true.
        if value not in (True, False, None):
            raise ValueError
        return bool(value)

    def parse(self, given: Any) -> Any:
        return _TRUTH_OF_WORD.get(given.lower(), given) if isinstance(given, str) else given


class Choice(Value):
    """One of a few words."""

    def __init__(self, *words: str) -> None:
        self.words = words
        listed = ", ".join(map(repr, words))
        super().__init__(f"one of {listed}" if len(words) > 1 else listed, "|".join(words))

    def convert(self, value: Any) -> str:
        if not isinstance(value, str) or value not in self.words:
            raise ValueError
        return value


class Either(Value):
    """A value of the first of several types that accepts it."""

    def __init__(self, *types: Value) -> None:
        self._types = types
        super().__init__(", or ".join(one.description for one in types), "|".join(one.metavar for one in types))

    def convert(self, value: Any) -> Any:
        for one in self._types:
            with suppress(ValueError, TypeError):
                return one.convert(value)
        raise ValueError

    def parse(self, given: Any) -> Any:
        return self._first_accepted((one.parse(given) for one in self._types), given)

    def parse_flag(self, given: Any) -> Any:
        return self._first_accepted((one.parse_flag(given) for one in self._types), given)

    def _first_accepted(self, readings: Iterable[Any], given: Any) -> Any:
        for one, reading in zip(self._types, readings, strict=True):
            with suppress(ValueError):
                one.convert(reading)
                return reading
        return given


class Several(Value):
    """One value or a list of them, which becomes a tuple.

    On a command line the values are separated by `commas`, or the flag is `repeatable`, or both.
    """

    def __init__(self, item: Value, *, commas: bool = False, repeatable: bool = False, at_least: int = 0) -> None:
        self._item = item
        self._has_commas = commas
        self._fewest = at_least
        self.is_repeatable = repeatable
        super().__init__(f"{item.description}, or a list of them", f"{item.metavar},..." if commas else item.metavar)

    def convert(self, value: Any) -> tuple[Any, ...]:
        if getattr(value, "ndim", None) == 0:
            value = value.item()
        is_list = isinstance(value, Iterable) and not isinstance(value, str)
        items = tuple(map(self._item.convert, value if is_list else [value]))
        if len(items) < self._fewest:
            raise ValueError
        return items

    def parse(self, given: Any) -> Any:
        return list(map(self._item.parse, given)) if isinstance(given, list) else self._item.parse(given)

    def parse_flag(self, given: Any) -> Any:
        texts = list(given) if self.is_repeatable else [given]
        return self.parse([part for text in texts for part in text.split(",")] if self._has_commas else texts)


class Pairs(Value):
    """A mapping. On a command line it is written `KEY=VALUE`, and the flag may be repeated."""

    is_repeatable = True

    def __init__(self, metavar: str, *, commas: bool = False) -> None:
        self._has_commas = commas
        super().__init__("a mapping", f"{metavar},..." if commas else metavar)

    def convert(self, value: Any) -> Mapping[Any, Any]:
        if not hasattr(value, "items"):
            raise ValueError
        return dict(value.items())

    def parse_flag(self, given: Any) -> dict[str, str]:
        if self._has_commas:
            # These keys come from a user's data, so they are likelier than the values to hold an equals sign.
            pairs = [part.rpartition("=") for text in given for part in text.split(",")]
        else:
            pairs = [text.partition("=") for text in given]
        if not all(sign for _, sign, _ in pairs):
            raise ValueError(f"write it as {self.metavar}")
        return {key: value for key, _, value in pairs}


class Name(Value):
    """One name or number, such as a column's label."""

    def convert(self, value: Any) -> Any:
        if not isinstance(value, Hashable):
            raise ValueError
        return value


class Input(Value):
    """Data in memory, or the path of something that must exist. A pipeline looks for it before the first step.

    A list holds values, unless the option `takes_several_paths`.
    """

    def __init__(self, description: str, metavar: str = "PATH", *, takes_several_paths: bool = False) -> None:
        super().__init__(description, metavar)
        self.takes_several_paths = takes_several_paths


class EarlierResult(Value):
    """A result that speeds a step up or is compared with it, and that a pipeline's first run may lack."""

    def __init__(self) -> None:
        super().__init__("a Dataset or its path", "PATH")


class Output(Name):
    """A path or URL that the function writes."""

    def __init__(self) -> None:
        super().__init__("a path or URL", "PATH")


def _parse_number(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    for number_type in (int, float):
        with suppress(ValueError):
            return number_type(given)
    return given
