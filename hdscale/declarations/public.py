"""The decorator that ties a public function to its declaration."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from hdscale.declarations.docstrings import write_docstring
from hdscale.declarations.functions import Function

P = ParamSpec("P")
T = TypeVar("T")


def public(declared: Function) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Check the arguments of each call against the declaration, and complete the docstring from it.

    The function receives each value in its checked form: an int for a count, a float for a number, a tuple for a list.
    """

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        names = list(inspect.signature(function).parameters)

        def check(name: str, value: Any) -> Any:
            # A reading option is checked with the others, and Python itself refuses an unknown name.
            return declared.options[name].check(name, value) if name in declared.options else value

        @wraps(function)
        def checked(*arguments: Any, **options: Any) -> T:
            positional = [*map(check, names, arguments), *arguments[len(names) :]]
            return function(*positional, **{name: check(name, value) for name, value in options.items()})

        checked.__doc__ = write_docstring(declared, function.__doc__ or "", names)
        return checked

    return decorate
