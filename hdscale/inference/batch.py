"""The evidence as a batch of cases, where a case is one set of observations on all of the model's variables.

Most of the work here is to tell, from its shape or its labels, how a matrix lines up with the model's variables.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from hdscale.declarations.shared import Data, Location, Size
from hdscale.errors import InputError, quote_some, warn
from hdscale.execution.runtime import Runtime
from hdscale.inference.evidence import Evidence, NamedStates, locate_variables, to_matrix_input
from hdscale.inference.families import GRID, family_of
from hdscale.inference.likelihoods import CostLikelihood, Likelihood, SymbolLikelihood, likelihood_of, spins_of
from hdscale.inference.models import Shape, shape_of, states_of
from hdscale.inference.parameters import check_numbers
from hdscale.jobs import open_runtime, start_job
from hdscale.readers.options import ReadOptions
from hdscale.readers.source import as_matrix
from hdscale.store.labels import find_positions, make_axis
from hdscale.store.matrix import DenseMatrix, Matrix


@dataclass(frozen=True, kw_only=True)
class Batch:
    """A matrix of cases.

    Attributes
    ----------
    matrix
        It has a case in each row, unless `is_single`.
    is_single
        Whether the whole matrix is one case, whose result has no dimension `row`.
    shape
        How the variables of a case are arranged.
    likelihood
        What the matrix's numbers say about the states, if the model is discrete.
    columns
        Each variable's column in the matrix, or -1 if it has none. It is None if the columns are in order already.
    """

    matrix: Matrix
    is_single: bool
    shape: Shape
    likelihood: Likelihood | None = None
    columns: np.ndarray | None = None

    @property
    def count(self) -> int:
        return 1 if self.is_single else self.matrix.shape[0]

    def make_loader(self, cases: slice) -> Callable[[], np.ndarray]:
        """Return a function that loads these cases, one in each row, with the variables in the model's order."""
        load = self.matrix.dense_loader(slice(0, self.matrix.shape[0]) if self.is_single else cases)
        return partial(_load_cases, load, cases.stop - cases.start, self.columns)


def _load_cases(load: Callable[[], np.ndarray], count: int, columns: np.ndarray | None) -> np.ndarray:
    block = load().reshape(count, -1)
    if columns is None:
        return block
    return np.where(columns >= 0, block[:, columns].astype(np.result_type(block, np.float32)), np.nan)


@contextmanager
def open_batch(
    model: xr.Dataset,
    evidence: Evidence,
    out: Location | None,
    memory_limit: Size | None,
    reading: Mapping[str, object],
) -> Iterator[tuple[Batch, Runtime]]:
    """Start a job, and give its evidence as a batch with the runtime to solve it on."""
    family = family_of(model)
    if evidence.data is not None:
        rows, is_single = to_matrix_input(evidence.data, allow_ragged=family.is_sequence)
        with start_job(rows, out, memory_limit, reading) as (matrix, runtime):
            if family.has_couplings and not evidence.is_costs:
                yield match_by_column(model, matrix, is_single=is_single), runtime
            else:
                yield _match_by_shape(model, matrix, is_costs=evidence.is_costs, is_single=is_single), runtime
        return
    if reading:
        raise InputError(f"the option {quote_some(reading)} does not apply without a matrix of evidence")
    with open_runtime(out, memory_limit) as runtime:
        yield _make_blank_case(model) if family.is_discrete else _make_gaussian_case(model, evidence.named), runtime


def read_states(model: xr.Dataset, states: Data, runtime: Runtime) -> Matrix:
    """Read true states, which come in the same forms as the evidence but take no reading options."""
    return as_matrix(to_matrix_input(states, allow_ragged=family_of(model).is_sequence).rows, ReadOptions(), runtime)


def original_shape_of(matrix: Matrix) -> Shape:
    """The shape that the data had before each row was flattened."""
    return (matrix.shape[0], *(getattr(matrix, "row_shape", ()) or matrix.shape[1:]))


def _make_blank_case(model: xr.Dataset) -> Batch:
    """One case that observes nothing. States that are given by name go into the factor graph instead."""
    shape = shape_of(model)
    if shape is None:
        family = family_of(model)
        raise InputError(
            f"the {family.name} has no {family.size_option}; give it one, or give a matrix of evidence or costs"
        )
    variables = math.prod(shape)
    blank = DenseMatrix(array=np.full((1, variables), -1, np.int8), rows=make_axis(1), columns=make_axis(variables))
    uninformative = SymbolLikelihood(table=np.zeros((1, np.max(states_of(model)))), symbol_counts=1)
    return Batch(matrix=blank, is_single=True, shape=shape, likelihood=uninformative)


def _make_gaussian_case(model: xr.Dataset, named: NamedStates) -> Batch:
    labels = model.indexes["variable"]
    row = np.full((1, len(labels)), np.nan)
    if named:
        values = check_numbers(f"the values of {quote_some(named)}", np.array(list(named.values()), object), (None,))
        row[0, locate_variables(labels, named)] = values
    matrix = DenseMatrix(array=row, rows=make_axis(1), columns=make_axis(len(labels)))
    return Batch(matrix=matrix, is_single=True, shape=(len(labels),))


def match_by_column(model: xr.Dataset, matrix: Matrix, *, is_single: bool) -> Batch:
    """Find the column of each node of an Ising or Gaussian model: by label if it has one, and else by position."""
    nodes = model.sizes["variable"]
    columns = None
    if "variable" in model.indexes:
        columns = _find_columns(model.indexes["variable"], matrix.columns.index)
    elif matrix.shape[1] != nodes:
        raise InputError(f"the data have {matrix.shape[1]:,} columns, but the model has {nodes:,} variables")
    likelihood = spins_of(model) if family_of(model).is_discrete else None
    return Batch(matrix=matrix, is_single=is_single, shape=(nodes,), likelihood=likelihood, columns=columns)


def _find_columns(variables: pd.Index, columns: pd.Index) -> np.ndarray | None:
    positions = find_positions(columns, variables)
    if isinstance(columns, pd.RangeIndex) and len(columns) == len(variables):
        # Unlabelled columns are in the model's order, unless its own labels are those numbers.
        return None if positions.min() < 0 else positions
    if (positions >= 0).sum() < min(len(columns), len(variables)) / 2:
        raise InputError(
            f"the columns of the evidence ({quote_some(columns, 3)}) are not the model's variables "
            f"({quote_some(variables, 3)})"
        )
    unknown = columns.delete(positions[positions >= 0])
    if len(unknown):
        warn(f"left out {len(unknown):,} column(s) that are not among the model's variables: {quote_some(unknown)}")
    return positions


@dataclass(frozen=True, kw_only=True)
class _CaseFormat:
    """The shapes that one case may have. `shape` is the model's, if it has one."""

    axes: tuple[str, ...]
    shape: Shape | None
    values_per_variable: int
    has_value_axis: bool

    def find_shape(self, case_shape: Shape, *, may_be_flat: bool) -> Shape | None:
        """Return how the variables are arranged, or None if an array of `case_shape` cannot be a case."""
        rank = len(self.axes)
        if len(case_shape) == rank + 1 and case_shape[-1] == self.values_per_variable:
            found = case_shape[:-1]
        elif len(case_shape) == rank and not self.has_value_axis:
            found = case_shape
        elif may_be_flat and len(case_shape) == 1 and case_shape[0] % self.values_per_variable == 0:
            variables = case_shape[0] // self.values_per_variable
            found = self.shape if self.shape and math.prod(self.shape) == variables else (variables,)
        else:
            return None
        return found if len(found) == rank and self.shape in (None, found) else None

    def __str__(self) -> str:
        sides = list(self.shape or self.axes)
        if self.has_value_axis:
            sides.append(self.values_per_variable)
        return " x ".join(map(str, sides))


def _match_by_shape(model: xr.Dataset, matrix: Matrix, *, is_costs: bool, is_single: bool) -> Batch:
    """Take the matrix as one case if its shape allows, and else as a case in each row."""
    family = family_of(model)
    model_shape = shape_of(model)
    data_shape = original_shape_of(matrix)
    max_states = int(np.max(states_of(model)))
    if is_costs and max_states == 2 and model_shape == data_shape[1:] and data_shape != (*data_shape[1:], 2):
        log_ratios = CostLikelihood(values_per_variable=1, states=2)
        return Batch(matrix=matrix, is_single=is_single, shape=data_shape[1:], likelihood=log_ratios)

    is_ragged = family.is_sequence and model_shape is None
    likelihood: Likelihood
    if is_costs:
        likelihood = CostLikelihood(values_per_variable=max_states, states=max_states, is_ragged=is_ragged)
    else:
        likelihood = likelihood_of(model, states_of(model), is_ragged=is_ragged)
    case_format = _CaseFormat(
        axes=family.axes,
        shape=model_shape,
        values_per_variable=likelihood.values_per_variable,
        has_value_axis=is_costs or likelihood.values_per_variable > 1,
    )
    is_single = is_single or (family is GRID and _is_one_image(matrix))
    shape = None if is_single else case_format.find_shape(data_shape, may_be_flat=False)
    if shape:
        return Batch(matrix=matrix, is_single=True, shape=shape, likelihood=likelihood)

    shape = case_format.find_shape(data_shape[1:], may_be_flat=True)
    if not shape:
        subject = "the costs have" if is_costs else "the evidence has"
        raise InputError(
            f"{subject} the shape {data_shape[1:] if is_single else data_shape}, but this model takes {case_format} "
            f"for one case, or cases x {case_format}"
        )
    if family is GRID and not (model_shape or is_single or is_costs) and shape[0] > 4 and shape[1] in (3, 4):
        warn(f"read {data_shape[0]:,} grids of {shape[0]:,} x {shape[1]}; if this is a colour image, make it grey")
    return Batch(matrix=matrix, is_single=is_single, shape=shape, likelihood=likelihood)


def _is_one_image(matrix: Matrix) -> bool:
    """An image file is read as a video of one frame."""
    return isinstance(matrix, DenseMatrix) and matrix.dims[0] == "frame" and matrix.shape[0] == 1
