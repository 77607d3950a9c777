"""What the numbers in a matrix of evidence say about the states.

Each class turns a block of cases into the log likelihoods that the kernels add to the variables' beliefs.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xarray as xr

from hdscale.errors import InputError
from hdscale.inference.kernels.messages import Cases


class LogLikelihoods(NamedTuple):
    """The log likelihoods of each variable of each case in a block.

    `table` has a column for each state, and `table_rows` gives each variable's row in it. Without `table_rows`, each
    variable of each case has a row of its own. `is_unobserved` may be None where no sequence can end early.
    """

    table: np.ndarray
    table_rows: np.ndarray | None = None
    is_unobserved: np.ndarray | None = None


@dataclass(frozen=True, kw_only=True)
class Likelihood(ABC):
    """A way to read evidence. If `is_ragged`, each case is a sequence that ends at its last observed variable."""

    values_per_variable: int = 1
    is_ragged: bool = False

    @abstractmethod
    def evaluate(self, block: np.ndarray) -> LogLikelihoods:
        """Check a block, which has a case in each row, and find its log likelihoods."""

    def make_cases(self, block: np.ndarray) -> Cases:
        """Return a block's log likelihoods in the flat form that the kernels read."""
        count = len(block)
        variables = block.shape[1] // self.values_per_variable
        table, table_rows, is_unobserved = self.evaluate(block)
        states = table.shape[1]
        if table_rows is None:
            row_starts = np.arange(0, table.size, states)
        else:
            row_starts = np.multiply(table_rows, states, dtype=np.int64).ravel()
        lengths = np.full(count, np.iinfo(np.int32).max)
        if self.is_ragged and is_unobserved is not None:
            is_unobserved = is_unobserved.reshape(count, variables)
            lengths = np.where(is_unobserved.all(axis=1), 0, variables - np.argmin(is_unobserved[:, ::-1], axis=1))
        return Cases(count, row_starts, np.ascontiguousarray(table, float).reshape(-1), lengths)


@dataclass(frozen=True, kw_only=True)
class SymbolLikelihood(Likelihood):
    """Whole numbers from 0, with NaN or -1 for unobserved. `table` holds the log likelihoods, as symbol by state."""

    table: np.ndarray
    symbol_counts: np.ndarray | int

    def evaluate(self, block: np.ndarray) -> LogLikelihoods:
        symbols = check_symbols(block, self.symbol_counts)
        # The added first row, of zeros, is for unobserved variables.
        table = np.vstack([np.zeros_like(self.table[:1]), self.table])
        return LogLikelihoods(table, symbols + 1, symbols < 0 if self.is_ragged and symbols.min() < 0 else None)


@dataclass(frozen=True, kw_only=True)
class SpinLikelihood(Likelihood):
    """The two values that stand for the spins -1 and +1 at each node of an Ising model."""

    negative: np.ndarray
    positive: np.ndarray

    def to_spins(self, block: np.ndarray) -> np.ndarray:
        """Return -1 and +1, and 0 where a node is unobserved. Among values of -1 and +1, a zero is unobserved too."""
        dtype = block.dtype if block.dtype.kind == "f" else float
        is_positive = block == self.positive.astype(dtype)
        is_negative = block == self.negative.astype(dtype)
        is_unobserved = np.isnan(block) | ((block == 0) & (self.negative == -1) & (self.positive == 1))
        # A node that never varied has no second value to compare with.
        is_invalid = ~(is_positive | is_negative | is_unobserved) & (self.negative < self.positive)
        if is_invalid.any():
            row, column = np.argwhere(is_invalid)[0]
            raise InputError(
                f"the evidence holds {block[row, column]:g} for a node whose values are {self.negative[column]:g} and "
                f"{self.positive[column]:g}; use those, with NaN for unobserved, or map others with --recode"
            )
        return is_positive.astype(np.int8) - is_negative

    def evaluate(self, block: np.ndarray) -> LogLikelihoods:
        # The rows are for the spin -1, for an unobserved node, and for the spin +1.
        return LogLikelihoods(np.array([[0, -np.inf], [0, 0], [-np.inf, 0]]), self.to_spins(block) + 1)


@dataclass(frozen=True, kw_only=True)
class FeatureLikelihood(Likelihood):
    """Gaussian or binary features that are independent given the state, with NaN for unobserved.

    The log likelihoods are `[1, y, y^2] @ weights`, where `y = x - center`. Binary features have no term in `y^2`.
    """

    center: np.ndarray
    weights: np.ndarray

    def evaluate(self, block: np.ndarray) -> LogLikelihoods:
        values = block.reshape(-1, self.values_per_variable).T
        powers = np.empty((len(self.weights) // self.values_per_variable, *values.shape))
        powers[0] = 1
        np.subtract(values, self.center[:, None], out=powers[1])
        is_unobserved = None
        if block.dtype.kind == "f" and not np.isfinite(powers[1].sum()):
            if np.isinf(values).any():
                raise InputError("the evidence holds infinite values; use NaN for unobserved")
            is_missing = np.isnan(powers[1])
            powers[0] = ~is_missing
            powers[1][is_missing] = 0
            is_unobserved = is_missing.all(axis=0)
        is_gaussian = len(powers) == 3
        if is_gaussian:
            np.square(powers[1], out=powers[2])
        elif powers[1].min() < 0 or powers[1].max() > 1:
            raise InputError(f"the model's features are 0 or 1, but the evidence reaches {np.nanmax(abs(block)):g}")
        return LogLikelihoods(powers.reshape(len(self.weights), -1).T @ self.weights, is_unobserved=is_unobserved)


@dataclass(frozen=True, kw_only=True)
class CostLikelihood(Likelihood):
    """Minus the log likelihood of each state. One value for two states is the ratio `log P(0) / P(1)`."""

    states: int

    def evaluate(self, block: np.ndarray) -> LogLikelihoods:
        table = np.negative(block.reshape(-1, self.values_per_variable), dtype=float)
        highest = table.max()
        is_unobserved = None
        if np.isnan(highest):
            is_missing = np.isnan(table)
            is_unobserved = is_missing.all(axis=1)
            if (is_missing.any(axis=1) != is_unobserved).any():
                raise InputError("some of a variable's costs are NaN; use infinity for a state that is impossible")
            table[is_unobserved] = 0
            highest = table.max()
        if self.values_per_variable < self.states:
            # The likelier state gets 0, so that an infinite ratio rules out the other state and makes no NaN.
            log_odds = table[:, 0]
            table = np.empty((len(log_odds), 2))
            np.minimum(-log_odds, 0, out=table[:, 0])
            np.minimum(log_odds, 0, out=table[:, 1])
        elif highest == np.inf:
            raise InputError(
                "a cost is minus infinity; a cost is minus a log likelihood, so it can only be plus infinity"
            )
        return LogLikelihoods(table, is_unobserved=is_unobserved)


def likelihood_of(model: xr.Dataset, states: np.ndarray | int, *, is_ragged: bool) -> Likelihood:
    """The likelihood that the model's emissions define. If it has none, the evidence is the states themselves."""
    if "emission" in model:
        table = log_of(model["emission"].values.T)
        return SymbolLikelihood(table=table, symbol_counts=model.sizes["symbol"], is_ragged=is_ragged)
    if "probabilities" in model:
        probability = model["probabilities"].values.T
        center = np.zeros(len(probability))
        terms = [np.log1p(-probability), np.log(probability) - np.log1p(-probability)]
    elif "means" in model:
        # Without centring, a large mean would swamp the squares.
        center = model["means"].values.mean(axis=0)
        means = (model["means"].values - center).T
        variances = model["variances"].values.T
        terms = [-(np.log(2 * np.pi * variances) + means**2 / variances) / 2, means / variances, -0.5 / variances]
    else:
        return SymbolLikelihood(table=log_of(np.eye(np.max(states))), symbol_counts=states, is_ragged=is_ragged)
    return FeatureLikelihood(
        values_per_variable=len(center), center=center, weights=np.vstack(terms), is_ragged=is_ragged
    )


def spins_of(model: xr.Dataset) -> SpinLikelihood:
    """The likelihood of an Ising model's evidence."""
    return SpinLikelihood(negative=model["negative_level"].values, positive=model["positive_level"].values)


def check_symbols(block: np.ndarray, symbol_counts: np.ndarray | int) -> np.ndarray:
    """Return the block as whole numbers under each column's count of symbols, with -1 for unobserved."""
    is_float = block.dtype.kind == "f"
    values = np.where(np.isnan(block), -1, block) if is_float else block
    # Integers that are in range for every column need no closer look.
    if is_float or values.min() < -1 or values.max() >= np.min(symbol_counts):
        is_invalid = (values < -1) | (values >= symbol_counts) | (values != np.rint(values))
        if is_invalid.any():
            row, column = np.argwhere(is_invalid)[0]
            highest = np.broadcast_to(symbol_counts, block.shape[1:])[column] - 1
            raise InputError(
                f"variable {column} is given the value {values[row, column]:g}, but its values are the whole numbers "
                f"from 0 to {highest}, or NaN or -1 for unobserved"
            )
    return values.astype(np.int64, copy=False)


def log_of(probabilities: np.ndarray) -> np.ndarray:
    """The logarithm, which is minus infinity at 0 without a warning."""
    with np.errstate(divide="ignore"):
        return np.log(probabilities)
