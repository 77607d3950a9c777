"""What the numbers in a matrix of evidence mean: each sensor turns some of its rows into log likelihoods."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from hdscale.errors import InputError
from hdscale.inference.kernels.messages import Cases


@dataclass(frozen=True)
class Sensor:
    """A row holds `per` numbers for each variable. With `ragged`, it ends at the last variable that it observes."""

    per: int
    ragged: bool

    def read(self, block: np.ndarray) -> tuple[np.ndarray | None, np.ndarray, np.ndarray | None]:
        """For each row and variable its line (None: each has its own), the lines, and which are unobserved, if any."""
        raise NotImplementedError

    def cases(self, block: np.ndarray) -> Cases:
        count, variables = len(block), block.shape[1] // self.per
        line, lookup, gaps = self.read(block)
        width = lookup.shape[1]
        index = np.arange(0, lookup.size, width) if line is None else np.multiply(line, width, dtype=np.int64).ravel()
        length = np.full(count, np.iinfo(np.int32).max)
        if self.ragged and gaps is not None:
            gaps = gaps.reshape(count, variables)
            length = np.where(gaps.all(axis=1), 0, variables - np.argmin(gaps[:, ::-1], axis=1))
        return Cases(count, index, np.ascontiguousarray(lookup, float).reshape(-1), length)


@dataclass(frozen=True)
class Symbols(Sensor):
    """Whole numbers from 0, under each variable's `limit`; NaN or -1 is unobserved. `table` is symbol by state."""

    table: np.ndarray
    limit: np.ndarray | int

    def read(self, block: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        symbols = as_symbols(block, self.limit)
        lookup = np.vstack([np.zeros_like(self.table[:1]), self.table])
        return symbols + 1, lookup, symbols < 0 if self.ragged and symbols.min() < 0 else None


@dataclass(frozen=True)
class Levels(Sensor):
    """The two values that each node of an Ising model had in its data."""

    negative: np.ndarray
    positive: np.ndarray

    def spins(self, block: np.ndarray) -> np.ndarray:
        """-1 and +1, and 0 where unobserved. Among votes of -1 and +1, a zero is unobserved too."""
        kind = block.dtype if block.dtype.kind == "f" else float
        up, down = block == self.positive.astype(kind), block == self.negative.astype(kind)
        strange = ~(up | down) & (block == block) & ~((block == 0) & (self.negative == -1) & (self.positive == 1))
        # A node that never varied has no second level to compare with.
        if (strange := strange & (self.negative < self.positive)).any():
            row, column = np.argwhere(strange)[0]
            raise InputError(
                f"the evidence holds {block[row, column]:g} for a node whose values are {self.negative[column]:g} and "
                f"{self.positive[column]:g}; use those, with NaN for unobserved, or map others with --recode"
            )
        return up.astype(np.int8) - down

    def read(self, block: np.ndarray) -> tuple[np.ndarray, np.ndarray, None]:
        return self.spins(block) + 1, np.array([[0, -np.inf], [0, 0], [-np.inf, 0]]), None


@dataclass(frozen=True)
class Features(Sensor):
    """Numbers that are independent given the state. NaN is unobserved.

    A line is `[1, y, y^2] @ weights` for `y = x - center`. Features of 0 or 1 have no square.
    """

    center: np.ndarray
    weights: np.ndarray

    def read(self, block: np.ndarray) -> tuple[None, np.ndarray, np.ndarray | None]:
        values = block.reshape(-1, self.per).T
        design = np.empty((len(self.weights) // self.per, *values.shape))
        np.subtract(values, self.center[:, None], out=design[1])
        design[0], gaps = 1, None
        if block.dtype.kind == "f" and not np.isfinite(design[1].sum()):
            if np.isinf(values).any():
                raise InputError("the evidence holds infinite values; use NaN for unobserved")
            unseen = np.isnan(design[1])
            design[0], design[1][unseen], gaps = ~unseen, 0, unseen.all(axis=0)
        if len(design) == 3:
            np.square(design[1], out=design[2])
        elif design[1].min() < 0 or design[1].max() > 1:
            raise InputError(f"the model's features are 0 or 1, but the evidence reaches {np.nanmax(abs(block)):g}")
        return None, design.reshape(len(self.weights), -1).T @ self.weights, gaps


@dataclass(frozen=True)
class Costs(Sensor):
    """Minus the log likelihood of each state; or, with one number a variable, what state 1 costs more than state 0."""

    states: int

    def read(self, block: np.ndarray) -> tuple[None, np.ndarray, np.ndarray | None]:
        lookup = np.negative(block.reshape(-1, self.per), dtype=float)
        highest, gaps = lookup.max(), None
        if np.isnan(highest):
            unseen = np.isnan(lookup)
            gaps = unseen.all(axis=1)
            if (unseen.any(axis=1) != gaps).any():
                raise InputError("some of a variable's costs are NaN; use infinity for a state that is impossible")
            lookup[gaps] = 0
            highest = lookup.max()
        if self.per < self.states:
            ratios, lookup = lookup[:, 0], np.empty((len(lookup), 2))
            np.minimum(-ratios, 0, out=lookup[:, 0])
            np.minimum(ratios, 0, out=lookup[:, 1])
        elif highest == np.inf:
            raise InputError(
                "a cost is minus infinity; a cost is minus a log likelihood, so it can only be plus infinity"
            )
        return None, lookup, gaps


def as_symbols(block: np.ndarray, limit: np.ndarray | int) -> np.ndarray:
    """Whole numbers under `limit`, with -1 for unobserved."""
    values = np.where(block == block, block, -1) if block.dtype.kind == "f" else block
    plain = block.dtype.kind != "f" and values.min() >= -1 and values.max() < np.min(limit)
    if not plain and (wrong := (values < -1) | (values >= limit) | (values != np.rint(values))).any():
        row, column = np.argwhere(wrong)[0]
        raise InputError(
            f"variable {column} is given the value {values[row, column]:g}, but its values are the whole numbers "
            f"from 0 to {np.broadcast_to(limit, block.shape[1:])[column] - 1}, or NaN or -1 for unobserved"
        )
    return values.astype(np.int64, copy=False)


def log_of(probabilities: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def sensor_of(model: xr.Dataset, states: np.ndarray | int, ragged: bool) -> Sensor:
    """By the model's emissions; without any, evidence gives the states themselves."""
    if "emission" in model:
        return Symbols(1, ragged, log_of(model["emission"].values.T), model.sizes["symbol"])
    if "positive_level" in model:
        return Levels(1, False, model["negative_level"].values, model["positive_level"].values)
    if "probabilities" in model:
        chance = model["probabilities"].values.T
        weights = np.vstack([np.log1p(-chance), np.log(chance) - np.log1p(-chance)])
        return Features(len(chance), ragged, np.zeros(len(chance)), weights)
    if "means" in model:
        center, variances = model["means"].values.mean(axis=0), model["variances"].values.T
        means = (model["means"].values - center).T
        terms = -(np.log(2 * np.pi * variances) + means**2 / variances) / 2, means / variances, -0.5 / variances
        return Features(len(center), ragged, center, np.vstack(terms))
    return Symbols(1, ragged, log_of(np.eye(np.max(states))), states)
