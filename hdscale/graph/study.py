"""What every graph job starts with: the design on the workers, and the options turned into solver settings."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from hdscale.errors import InputError, listing, warn
from hdscale.execution.executor import Runtime
from hdscale.graph.design import build_design
from hdscale.graph.factors import resolve_factors
from hdscale.graph.inputs import correlation_design, given_correlations, normal_scores
from hdscale.graph.neighborhoods import Settings
from hdscale.graph.resampling import stars
from hdscale.graph.tasks import Tasks
from hdscale.graph.weighting import Rows
from hdscale.store.labels import keys, plain_values
from hdscale.store.matrix import Matrix
from hdscale.store.results import axis_coords, make_result

PENALTIES = ("auto", "ebic", "cv", "stars", "theory")
# The families that a table of correlations can have.
_GAUSSIAN = ("auto", "gaussian", "mixed")


@dataclass(frozen=True)
class Options:
    """`penalty` is one of `PENALTIES`, or falling numbers."""

    family: str
    penalty: str | tuple[float, ...]
    rule: str
    gamma: float
    theory_constant: float
    refit: bool
    transform: str
    n_samples: int | None
    tol: float
    max_iter: int
    seed: int


class Study:
    """`covariate` is each row's time or group. With `reweighted`, fits will weight or draw the rows."""

    def __init__(
        self,
        matrix: Matrix,
        runtime: Runtime,
        options: Options,
        *,
        factors: pd.DataFrame | None,
        weights: np.ndarray | None,
        covariate: np.ndarray | None = None,
        reweighted: bool,
    ) -> None:
        self.options, self.matrix = options, matrix
        self.labels = plain_values(matrix.columns.index)
        self.settings = Settings(
            options.penalty,
            options.gamma,
            options.refit,
            resolve_factors(factors, matrix.columns.index),
            options.tol,
            options.max_iter,
        )
        drawn = reweighted or options.penalty in ("cv", "stars")
        given = given_correlations(matrix, runtime, options.n_samples)
        if given is not None and options.n_samples:
            if drawn or weights is not None or options.transform != "none" or options.family not in _GAUSSIAN:
                raise InputError(
                    f"a {given.kind} matrix has no rows to weight, resample, rank or code; give the samples themselves"
                )
            design = correlation_design(matrix, given, options.n_samples)
        else:
            self.matrix = normal_scores(matrix, runtime) if options.transform == "rank" else matrix
            design = build_design(self.matrix, runtime, options.family, condense=not drawn and weights is None)
        self.tasks = Tasks(
            runtime,
            design,
            Rows(keys(matrix.rows.index) if drawn else None, weights, covariate, options.seed),
        )
        self.notes = [*self.matrix.notes, *design.coding.notes]
        self.samples = options.n_samples or matrix.shape[0]
        self.variables: dict[str, Any] = {}
        effective = self.samples if weights is None else weights.sum() ** 2 / np.square(weights).sum()
        self.noise_level = float(np.sqrt(np.log(matrix.shape[1]) / effective))
        if options.penalty == "theory":
            self.settings = replace(self.settings, penalty=(options.theory_constant * self.noise_level,))
        elif options.penalty == "stars":
            chosen, tried, instability = stars(self.tasks, self.settings, options.rule)
            self.settings = replace(self.settings, penalty=(chosen,))
            self.variables |= {"stars_penalty": ("stars_step", tried), "stars_instability": ("stars_step", instability)}

    def ends(self, pairs: np.ndarray, dim: str = "edge", prefix: str = "") -> dict[str, Any]:
        low, high = np.divmod(pairs, len(self.labels))
        return {f"{prefix}source": (dim, self.labels[low]), f"{prefix}target": (dim, self.labels[high])}

    def warn_of(self, nodes: np.ndarray, what: str) -> None:
        if nodes.any():
            names = self.matrix.columns["name"].to_numpy() if "name" in self.matrix.columns else self.labels
            shown = (
                name if name == name and name else label
                for name, label in zip(names[nodes], self.labels[nodes], strict=True)
            )
            self.notes.append(f"{nodes.sum():,} node(s) {what}: {listing(shown, 20)}")
            warn(self.notes[-1])

    def result(
        self, kind: str, variables: dict[str, Any], coords: dict[str, Any], figures: dict[str, Any]
    ) -> xr.Dataset:
        design, penalty = self.tasks.design, self.options.penalty
        attributes = asdict(self.options) | {"family": design.coding.family, "n_samples": self.samples}
        attributes |= {
            "penalty": penalty if isinstance(penalty, str) else penalty[-1],
            "missing": design.coding.missing,
        }
        variables = self.variables | variables
        coords = node_coords(self.matrix, variables | coords) | coords
        return make_result(
            kind,
            variables,
            coords,
            design.fingerprint,
            self.notes,
            attributes | figures | {"certified": figures["converged"]},
        )


def node_coords(matrix: Matrix, variables: dict[str, Any]) -> dict[str, Any]:
    """The nodes' labels and attributes. An attribute gives way to a variable of the same name."""
    taken = {*variables, "node", "edge", "term", "factor"}
    return axis_coords(
        matrix.columns.rename(columns=lambda name: f"node_{name}" if name in taken else name), "node", ""
    )


def strongest_first(weight: np.ndarray) -> np.ndarray:
    return np.argsort(-np.abs(weight).round(5), kind="stable")
