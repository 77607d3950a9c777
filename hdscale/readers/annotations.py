"""Small inputs that go with a matrix: attributes of its columns, values for its rows, lists of ids and of pairs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hdscale.errors import InputError, listing
from hdscale.readers.frames import as_pandas, is_frame
from hdscale.readers.options import ReadOptions
from hdscale.readers.row_labels import tidy_attribute
from hdscale.readers.source import open_table
from hdscale.readers.table import frame_table, plain_name
from hdscale.readers.text import pieces
from hdscale.readers.values import Values
from hdscale.store.labels import as_labels, attribute_name, locate
from hdscale.store.locations import is_place
from hdscale.store.matrix import Matrix
from hdscale.store.remote import local_copy


def _read_small(given: Any, encoding: str, header: bool | None) -> pd.DataFrame:
    if not (path := local_copy(given)).is_file():
        raise InputError(f"{given} does not exist")
    frame = open_table(path, ReadOptions(encoding=encoding, header=header)).frame()
    return frame.apply(
        lambda cells: (
            cells if cells.dtype.kind in "biufM" else cells.str.strip().str.replace(r"^(\d+)\.0+$", r"\1", regex=True)
        )
    )


def _frame(given: Any) -> pd.DataFrame:
    """pandas would take a Polars or Arrow table for bare rows, and lose its names."""
    if is_frame(given) and not isinstance(given, pd.Series):
        return as_pandas(given)
    return pd.DataFrame(given)


def _attribute_file(source: Any, encoding: str, labels: pd.Index) -> pd.DataFrame:
    """A file whose first cell is a label, as in MovieLens's movies.dat, has no header: a name follows each id."""
    table = _read_small(source, encoding, True)
    if locate(labels, table.columns[:1])[0] < 0 or (locate(labels, table.iloc[:, 0]) < 0).all():
        return table
    table = _read_small(source, encoding, False)
    return table.set_axis(["id", "name", *(f"field_{at + 1}" for at in range(2, table.shape[1]))], axis=1)


def with_attributes(matrix: Matrix, source: Any, encoding: str) -> Matrix:
    """Join a table to the columns, by whichever of its index and its columns holds the most of their labels."""
    table = _attribute_file(source, encoding, matrix.columns.index) if is_place(source) else _frame(source)
    keys = {None: table.index} if not isinstance(table.index, pd.RangeIndex) else {}
    keys |= {name: table[name] for name in table}
    matches = {name: locate(as_labels(values), matrix.columns.index) for name, values in keys.items()}
    key = max(matches, key=lambda name: (matches[name] >= 0).sum(), default=None)
    if not matches or not (known := matches[key] >= 0).any():
        raise InputError(
            f"no column of the node attributes holds the nodes' labels, such as {listing(matrix.columns.index, 3)}"
        )
    columns = matrix.columns.copy()
    for name in table.columns.drop(key) if key is not None else table.columns:
        columns[attribute_name(name)] = (
            tidy_attribute(table[name]).reset_index(drop=True).reindex(matches[key]).to_numpy()
        )
    notes = (f"{(~known).sum():,} nodes have no attributes: {listing(matrix.columns.index[~known])}",) * (
        not known.all()
    )
    return replace(matrix, columns=columns, notes=(*matrix.notes, *notes))


def row_values(matrix: Matrix, given: Any, option: str) -> pd.Series:
    """One value for each row: a row attribute by name, a Series matched by label, or a sequence in order."""
    if isinstance(given, str):
        names = {plain_name(name): name for name in matrix.rows}
        if plain_name(given) not in names:
            known = (
                f"the rows have {listing(matrix.rows)}" if len(names) else f"ingest the table with --attribute {given}"
            )
            raise InputError(f"{option} names {given!r}, which is not an attribute of the rows; {known}")
        return matrix.rows[names[plain_name(given)]]
    if (
        isinstance(given, pd.Series)
        and given.index.is_unique
        and (at := locate(as_labels(given.index), matrix.rows.index)).min() >= 0
    ):
        return given.iloc[at]
    if np.shape(given) != matrix.shape[:1]:
        raise InputError(
            f"{option} must have one value for each of the {matrix.shape[0]:,} rows, not the shape {np.shape(given)}"
        )
    return pd.Series(np.asarray(given))


def pair_table(given: Any, option: str, labels: pd.Index, factor: Any = None) -> pd.DataFrame:
    """`source`, `target` and `factor` from a file, a table, a list, a dict of pairs or a square array."""
    if isinstance(given, Mapping):
        given = [(*pair, value) for pair, value in given.items()]
    elif factor is None and isinstance(given, np.ndarray | pd.DataFrame) and given.shape == (len(labels), len(labels)):
        square = given if isinstance(given, pd.DataFrame) else pd.DataFrame(given, labels, labels)
        if square.index.equals(square.columns):
            row, column = np.nonzero(square.to_numpy() != 1)
            given = list(zip(square.index[row], square.index[column], square.to_numpy()[row, column], strict=True))
    table, needed = _read_small(given, "utf-8", False) if is_place(given) else _frame(given), 2 + (factor is None)
    if is_place(given) and len(table) and (locate(labels, table.iloc[0, :2]) < 0).all():
        table = table[1:]
    if table.empty:
        return pd.DataFrame({"source": [], "target": [], "factor": []})
    if table.shape[1] < needed:
        raise InputError(f"{option} needs two nodes{' and a factor' * (factor is None)} in each row")
    if factor is None:
        parts = [load() for load in frame_table(table).parts([2])]
        factor = np.concatenate(
            [Values(ReadOptions(), ["factor"]).read(part.columns, part.where)[:, 0] for part in parts]
        )
    return pd.DataFrame(
        {"source": table.iloc[:, 0].to_numpy(object), "target": table.iloc[:, 1].to_numpy(object), "factor": factor}
    )


def id_list(given: Any, known: pd.Index) -> pd.Index:
    """Ids from a sequence or from a file with one on each line; or a single number, or one of those `known`."""
    if is_place(given) and not (path := local_copy(given)).is_file():
        if locate(known, [str(given)])[0] < 0:
            raise InputError(f"{given} is neither a file of ids nor an id in the model, such as {listing(known, 3)}")
        given = [str(given)]
    elif isinstance(given, int | np.integer):
        given = [given]
    elif is_place(given):
        lines = b"".join(piece for _, piece in pieces(path, "utf-8")).decode().splitlines()
        given = [line.strip().strip('"') for line in lines if line.strip()]
    return as_labels(list(given) if isinstance(given, set | frozenset) else given)
