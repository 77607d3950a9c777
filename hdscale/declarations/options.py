"""The declaration of one option, and groups of options that a solver takes as one object."""

from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field
from typing import Any, ClassVar, NamedTuple, Self, dataclass_transform

from hdscale.declarations.values import Value


class Option(NamedTuple):
    """A parameter of a public function, which is also a flag of its command and a key of its pipeline step."""

    type: Value
    meaning: str
    default: Any
    if_unset: str
    flags: tuple[str, ...] | None
    argument: str

    @property
    def is_required(self) -> bool:
        return self.default is MISSING

    def check(self, name: str, value: Any) -> Any:
        """Return the value in the form that the function uses, or raise an InputError that names the option."""
        return None if value is None and self.default is None else self.type.check(name, value)


def option(
    value_type: Value,
    meaning: str,
    *,
    default: Any = MISSING,
    if_unset: str = "",
    flags: tuple[str, ...] | None = None,
    argument: str = "",
) -> Any:
    """Declare an option. It is typed as `Any` so that it can stand as the default of a field of `Options`.

    Parameters
    ----------
    value_type
        What values it takes, and in what range.
    meaning
        One or two whole sentences, which must make sense in `help()`, in `--help` and in the manual.
    default
        Without one, the option is required.
    if_unset
        What a default of None stands for, as the end of a sentence that begins "By default,".
    flags
        Its spellings on a command line, where these are not just `--its-name`. With `()` it has no flag.
    argument
        Its name in the usage line, if it is a positional argument. A name that ends in `...` takes several values.
    """
    return Option(value_type, meaning, default, if_unset, flags, argument)


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Options:
    """A frozen dataclass whose fields are declared with `option`.

    A subclass may check in `__post_init__` that its options agree with each other. Each single value has been checked
    by then.
    """

    declared: ClassVar[dict[str, Option]] = {}

    def __init_subclass__(cls) -> None:
        own = {name: value for name, value in vars(cls).items() if isinstance(value, Option)}
        inherited = {name: one for base in cls.__bases__ for name, one in getattr(base, "declared", {}).items()}
        cls.declared = inherited | own
        for name, one in own.items():
            setattr(cls, name, field(default=one.default))
        dataclass(frozen=True, kw_only=True)(cls)

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Self:
        """Pick this group's options from a public function's arguments, usually its `locals()`."""
        return cls(**{name: arguments[name] for name in cls.declared if name in arguments})
