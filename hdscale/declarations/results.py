"""The declaration of a kind of result: its variables, its coordinates and its attributes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Variable(NamedTuple):
    """An array of a result.

    `dims` names its dimensions, separated by spaces. One in brackets, as in `"[row] variable"`, is there only in
    results whose array has room for it. `meaning` is a whole sentence, and `units` is empty for a pure number.
    """

    dims: str
    meaning: str
    units: str = ""

    def dims_of(self, array: Any) -> tuple[str, ...]:
        dims = self.dims.split()
        if array.ndim < len(dims):
            return tuple(dim for dim in dims if not dim.startswith("["))
        return tuple(dim.strip("[]") for dim in dims)

    @property
    def attributes(self) -> dict[str, str]:
        """What xarray shows of the variable, under the names that the CF conventions use."""
        return {"long_name": self.meaning} | ({"units": self.units} if self.units else {})


@dataclass(frozen=True, eq=False)
class ResultKind:
    """`name` is stored in each result as the attribute `kind`. Every other text is a whole sentence."""

    name: str
    meaning: str
    variables: Mapping[str, Variable] = field(default_factory=dict)
    coordinates: Mapping[str, str] = field(default_factory=dict)
    attributes: Mapping[str, str] = field(default_factory=dict)
    # Whether it comes from a solver, and so also has the `COMMON_ATTRIBUTES`.
    is_fit: bool = False

    def __str__(self) -> str:
        return self.name

    def narrowed(self, meaning: str, *names: str) -> ResultKind:
        """The same kind with only the named variables, coordinates and attributes, for a function's `returns`."""
        if unknown := set(names).difference(self.variables, self.coordinates, self.attributes):
            raise KeyError(f"a {self.name} result has no {sorted(unknown)}")

        def keep(table: Mapping[str, Any]) -> dict[str, Any]:
            return {name: entry for name, entry in table.items() if name in names}

        return ResultKind(
            self.name, meaning, keep(self.variables), keep(self.coordinates), keep(self.attributes), self.is_fit
        )

    def label(self, arrays: Mapping[str, Any]) -> dict[str, tuple[tuple[str, ...], Any, dict[str, str]]]:
        """Give each array its declared dimensions and attributes, in the form that xarray takes.

        Where the data decide the dimensions, give a pair `(dims, array)` in place of the array.
        """
        labelled = {}
        for name, given in arrays.items():
            variable = self.variables[name]
            dims, array = given if isinstance(given, tuple) else (variable.dims_of(given), given)
            labelled[name] = (dims, array, variable.attributes)
        return labelled


# Every fitted result has these, besides its own.
COMMON_ATTRIBUTES = {
    "kind": "What sort of result it is.",
    "notes": "How the input was read, and anything that was left out or changed.",
    "fingerprint": "A hash of the labelled data, which does not depend on their order or their format.",
    "converged": "Whether the solver met its tolerance.",
    "certified": "Whether the answer is proved optimal, to within that tolerance.",
    "hdscale_version": "The release that made it.",
    "hdscale_format": "The version of the format in which it is stored.",
}
