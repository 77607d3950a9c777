"""The closed list of steps, and the keys that each takes. Both come from the functions' declarations."""

from functools import cache
from typing import Any

from pydantic import create_model

from hdscale.catalogue import all_functions
from hdscale.declarations.options import Option
from hdscale.execution.documents import StrictModel
from hdscale.readers.options import ReadOptions

# The function behind each name that a step's `run` can have.
STEPS = {function.command: function for function in all_functions() if function.command and function.is_step}


def keys_of(command: str) -> dict[str, Option]:
    """Like its Python function, a step that reads data accepts any reading option, and refuses what cannot apply."""
    function = STEPS[command]
    reading = ReadOptions.declared if function.reading else {}
    return function.options | {name: option for name, option in reading.items() if name not in function.options}


@cache
def keys_model(command: str) -> type[StrictModel]:
    """A model that refuses an unknown key and a missing one. The values are checked by their declarations."""
    fields: dict[str, Any] = {name: (Any, ... if STEPS[command].requires(name) else None) for name in keys_of(command)}
    return create_model("Keys", __base__=StrictModel, **fields)
