"""The options that all neighbourhood regressions share, checked and turned into a study."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from hdscale.declarations.shared import Size
from hdscale.errors import InputError, check_choice, check_count, check_number
from hdscale.graph.edges import RULES
from hdscale.graph.inputs import TRANSFORMS
from hdscale.graph.kernels.losses import FAMILIES
from hdscale.graph.study import PENALTIES, Options, Study
from hdscale.jobs import start_job
from hdscale.readers.annotations import pair_table, row_values, with_attributes
from hdscale.readers.options import Purpose
from hdscale.store.matrix import Matrix

Penalty = str | float | Sequence[float]


@contextmanager
def opened(
    data: Any,
    out: Any,
    memory_limit: Size | None,
    covariate: Any,
    /,
    *,
    family: str = "auto",
    penalty: Penalty = "auto",
    rule: str = "and",
    gamma: float = 0.25,
    theory_constant: float = 2.0,
    refit: bool = False,
    weights: Any = None,
    required: Any = None,
    forbidden: Any = None,
    penalty_factors: Any = None,
    transform: str = "none",
    n_samples: int | None = None,
    nodes: Any = None,
    tol: float = 1e-5,
    max_iter: int = 100,
    seed: int = 0,
    **reading: Any,
) -> Iterator[tuple[Matrix, Any]]:
    """The matrix, and a function that begins its study."""
    for name, value, choices in (
        ("family", family, ("auto", *FAMILIES)),
        ("rule", rule, RULES),
        ("transform", transform, TRANSFORMS),
    ):
        check_choice(name, value, choices)
    penalties = _penalties(penalty)
    options = Options(
        family,
        penalties,
        rule,
        check_number("gamma", gamma, zero=True),
        check_number("theory_constant", theory_constant),
        bool(refit),
        transform,
        n_samples if n_samples is None else check_count("n_samples", n_samples, least=3),
        check_number("tol", tol),
        check_count("max_iter", max_iter),
        check_count("seed", seed, least=0),
    )
    if tol < 5e-7:
        raise InputError(f"tol must be at least 5e-7, which is what float32 products can prove, not {tol:g}")
    purpose = Purpose(optional_attributes=[name for name in (covariate, weights) if isinstance(name, str)])
    with start_job(data, out, memory_limit, reading, purpose) as (matrix, runtime):
        matrix = matrix if nodes is None else with_attributes(matrix, nodes, reading.get("encoding") or "utf-8")
        constraints = (
            ("required", required, 0.0),
            ("forbidden", forbidden, np.inf),
            ("penalty_factors", penalty_factors, None),
        )
        tables = [
            pair_table(given, name, matrix.columns.index, factor)
            for name, given, factor in constraints
            if given is not None
        ]
        tables = [table for table in tables if len(table)]
        study = partial(Study, matrix, runtime, options, factors=pd.concat(tables) if tables else None)

        def begin(single: bool = False, **arguments: Any) -> Study:
            if single and not isinstance(penalties, str) and len(penalties) > 1:
                raise InputError("give one penalty, not a path")
            return study(
                weights=None if weights is None else _weights(row_values(matrix, weights, "weights")), **arguments
            )

        yield matrix, begin


def _penalties(penalty: Penalty) -> str | tuple[float, ...]:
    if isinstance(penalty, str):
        check_choice("penalty, if not a number,", penalty, PENALTIES)
        return penalty
    values = np.ravel(penalty).tolist()
    if not values:
        raise InputError("penalty is an empty list")
    return tuple(sorted({check_number("penalty", value, zero=True) for value in values}, reverse=True))


def _weights(values: pd.Series) -> np.ndarray:
    weights = pd.to_numeric(values, errors="coerce").to_numpy(float)
    if (bad := ~(np.isfinite(weights) & (weights >= 0))).any() or not weights.any():
        raise InputError(
            f"weights must be finite, at least 0 and not all 0, but row {bad.argmax() + 1} has "
            f"{values.iloc[bad.argmax()]}"
        )
    return weights / weights.mean()
