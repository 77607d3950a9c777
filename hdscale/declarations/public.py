"""The decorator that ties a public function to its declaration."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from difflib import get_close_matches
from functools import wraps
from typing import Any

from hdscale.declarations.docstrings import write_docstring
from hdscale.declarations.functions import Function
from hdscale.errors import InputError


def public[**P, T](declared: Function) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Check the arguments of each call against the declaration, and complete the docstring from it.

    The function receives each value in its checked form: an int for a count, a float for a number, a tuple for a list.
    """

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        names = list(inspect.signature(function, annotation_format=Format.STRING).parameters)

        def check(name: str, value: Any) -> Any:
            if name in declared.options:
                return declared.options[name].check(name, value)
            # The reading options are checked together, later. Only here is it known what a misspelt name was meant for.
            if declared.reading and name not in declared.reading_options:
                closest = get_close_matches(name, [*declared.options, *declared.reading_options], cutoff=0.8)
                if closest:
                    raise InputError(f"unknown option {name!r}; did you mean {closest[0]!r}?")
            return value

        @wraps(function)
        def checked(*arguments: Any, **options: Any) -> T:
            positional = [*map(check, names, arguments, strict=False), *arguments[len(names) :]]
            return function(*positional, **{name: check(name, value) for name, value in options.items()})

        checked.__doc__ = write_docstring(declared, function.__doc__ or "", names)
        return checked

    return decorate
