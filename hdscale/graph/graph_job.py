"""The beginning and the end that `select_graph`, `graph_over_time` and `compare_graphs` share."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from hdscale.declarations.results import ResultKind
from hdscale.errors import quote_some, warn
from hdscale.execution.runtime import Runtime
from hdscale.graph.covariance_input import read_covariance
from hdscale.graph.nodes import make_node_coords
from hdscale.graph.normal_scores import to_normal_scores
from hdscale.graph.options import RegressionOptions
from hdscale.graph.parallel import ParallelFitter
from hdscale.graph.penalty_factors import PenaltyFactors
from hdscale.graph.resampling import choose_by_stars
from hdscale.graph.standardised_data import standardise_correlations, standardise_table
from hdscale.graph.weighting import RowMetadata
from hdscale.store.datasets import build_result
from hdscale.store.labels import hash_labels, to_plain_values
from hdscale.store.matrix import Matrix

_FAMILIES_OF_CORRELATIONS = ("auto", "gaussian", "mixed")


class GraphJob:
    """Standardises the data and sends them to the workers, and afterwards labels what was fitted.

    `covariate` is each row's time or group, and `n_samples` is for a matrix of correlations.

    Attributes
    ----------
    fitter
        What runs the regressions.
    solver_options
        The options to give it. A penalty that is chosen for all nodes together has become a number here.
    theory_rate
        `sqrt(log p / n)`, the order of the largest correlation that a node has by chance.
    notes
        The notes of the result, so far.
    """

    def __init__(
        self,
        matrix: Matrix,
        runtime: Runtime,
        options: RegressionOptions,
        *,
        penalty_factors: PenaltyFactors,
        weights: np.ndarray | None,
        covariate: np.ndarray | None = None,
        n_samples: int | None = None,
    ) -> None:
        will_weight_rows = options.reweights_rows or weights is not None
        needs_rows = will_weight_rows or options.transform != "none" or options.family not in _FAMILIES_OF_CORRELATIONS
        correlations = read_covariance(matrix, runtime, n_samples, needs_rows=needs_rows)
        if correlations is None:
            if options.transform == "rank":
                matrix = to_normal_scores(matrix, runtime)
            data = standardise_table(matrix, runtime, options.family, will_weight_rows=will_weight_rows)
        else:
            data = standardise_correlations(matrix, correlations)
        rows = RowMetadata(
            hash_labels(matrix.rows.index) if options.reweights_rows else None, weights, covariate, options.seed
        )
        self.fitter = ParallelFitter(runtime, data, rows, penalty_factors)
        self.labels = to_plain_values(matrix.columns.index)
        self.notes = [*matrix.notes, *data.coding.notes]
        self._matrix = matrix
        self._options = options
        self._n_samples = n_samples or matrix.shape[0]

        effective_n = self._n_samples if weights is None else weights.sum() ** 2 / np.square(weights).sum()
        self.theory_rate = float(np.sqrt(np.log(matrix.shape[1]) / effective_n))
        self._stars_arrays: dict[str, np.ndarray] = {}
        self.solver_options = replace(options, penalty=self._choose_common_penalty())

    def label_pairs(self, pairs: np.ndarray, prefix: str = "") -> dict[str, np.ndarray]:
        """Return the labels of each pair's two nodes, as the variables `source` and `target` after a prefix."""
        low, high = np.divmod(pairs, len(self.labels))
        return {f"{prefix}source": self.labels[low], f"{prefix}target": self.labels[high]}

    def warn_of_nodes(self, is_affected: np.ndarray, problem: str) -> None:
        """If any node has this problem, say which in a warning and in the result's notes."""
        if not is_affected.any():
            return
        columns = self._matrix.columns
        names = columns["name"].to_numpy() if "name" in columns else self.labels
        shown = (
            label if pd.isna(name) or not name else name
            for name, label in zip(names[is_affected], self.labels[is_affected], strict=True)
        )
        note = f"{is_affected.sum():,} node(s) {problem}: {quote_some(shown, 20)}"
        self.notes.append(note)
        warn(note)

    def build_result(
        self,
        kind: ResultKind,
        arrays: Mapping[str, np.ndarray],
        *,
        coords: Mapping[str, np.ndarray],
        attributes: Mapping[str, Any],
        has_converged: bool,
    ) -> xr.Dataset:
        """Add the nodes, the options and the notes to what was fitted."""
        data = self.fitter.data
        arrays = {**self._stars_arrays, **arrays}
        of_data = {"family": data.coding.family, "n_samples": self._n_samples, "missing": data.coding.n_missing}
        # A small KKT residual is itself the proof of optimality.
        convergence = {"converged": has_converged, "certified": has_converged}
        return build_result(
            kind,
            arrays,
            {**make_node_coords(self._matrix, [*arrays, *coords]), **coords},
            fingerprint=data.fingerprint,
            notes=self.notes,
            attributes={**self._options.as_attributes(), **of_data, **attributes, **convergence},
        )

    def _choose_common_penalty(self) -> str | tuple[float, ...]:
        options = self._options
        if options.penalty == "theory":
            return (options.theory_constant * self.theory_rate,)
        if options.penalty == "stars":
            stars = choose_by_stars(self.fitter, options)
            self._stars_arrays = {"stars_penalty": stars.penalties, "stars_instability": stars.instability}
            return (stars.chosen,)
        return options.penalty
