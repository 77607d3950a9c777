"""The declarations of this package's public functions and of their options."""

from dataclasses import asdict
from typing import Any

from hdscale.declarations.options import Options, option
from hdscale.declarations.shared import SEED
from hdscale.declarations.values import Choice, Count, Either, Flag, Number, Several

# `LOSSES_OF_FAMILY` in kernels/losses.py gives each family's losses.
FAMILIES = ("ising", "gaussian", "mixed")
PENALTY_METHODS = ("auto", "ebic", "cv", "stars", "theory")


class _Penalties(Several):
    """One penalty or several, which become a tuple in decreasing order."""

    def __init__(self) -> None:
        super().__init__(Number(at_least=0), commas=True, at_least=1)

    def convert(self, value: Any) -> tuple[float, ...]:
        numbers = value.__array__().ravel().tolist() if hasattr(value, "__array__") else value
        return tuple(sorted(set(super().convert(numbers)), reverse=True))


class _OnePenalty(_Penalties):
    """A single penalty. It becomes a tuple too, since the solver takes it as a path of one step."""

    def __init__(self) -> None:
        super().__init__()
        self.description = "a number at least 0"
        self.metavar = "NUMBER"

    def convert(self, value: Any) -> tuple[float, ...]:
        penalties = super().convert(value)
        if len(penalties) > 1:
            raise ValueError
        return penalties


_PENALTY_MEANING = (
    "The weight of the l1 norm, or how to choose it. For each node, 'ebic' minimises the extended BIC of the lasso, "
    "'auto' that of the lasso averaged with its unpenalised refit, and 'cv' cross-validates. For all nodes together, "
    "'stars' is the least penalty at which subsamples agree, and 'theory' is `theory_constant * sqrt(log p / n)`."
)
_TRANSFORM = option(
    Choice("none", "rank"),
    "With 'rank', each column of more than two values is first replaced by the normal scores of its ranks.",
    default="none",
)


class RegressionOptions(Options):
    """How each node is regressed on the others, and how the regressions become edges."""

    family: str = option(
        Choice("auto", *FAMILIES),
        "The loss of the regressions: logistic for 'ising', squared error for 'gaussian', and for 'mixed' logistic "
        "where a column has two values. 'auto' chooses by the columns' values.",
        default="auto",
    )
    penalty: str | tuple[float, ...] = option(
        Either(Choice(*PENALTY_METHODS), _OnePenalty()), _PENALTY_MEANING, default="auto"
    )
    rule: str = option(
        Choice("and", "or"),
        "Whether an edge needs each node to choose the other ('and'), or just one of them to ('or').",
        default="and",
    )
    gamma: float = option(
        Number(at_least=0),
        "The extended BIC's weight on the number of nodes. A larger one gives fewer edges.",
        default=0.25,
    )
    theory_constant: float = option(Number(), "The constant of the penalty 'theory'.", default=2.0)
    refit: bool = option(Flag(), "Fit each node on its chosen neighbours again, with no l1 penalty.", default=False)
    transform: str = _TRANSFORM
    tol: float = option(
        Number(at_least=5e-7),
        "The KKT residual that every regression must reach. Products are in float32, which cannot prove less "
        "than 5e-7.",
        default=1e-5,
    )
    max_iter: int = option(Count(), "The most Newton steps at each penalty.", default=100)
    seed: int = SEED

    def as_attributes(self) -> dict[str, Any]:
        """The options as a result records them. Of several penalties it records the least, which gives the graph."""
        return asdict(self) | {"penalty": self.penalty if isinstance(self.penalty, str) else self.penalty[-1]}


FUNCTIONS = ()
