"""Reads the small inputs that go with a matrix: attributes of its columns, values for its rows, and ids or pairs."""

import reprlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hdscale.declarations.shared import Location
from hdscale.errors import InputError, quote_some
from hdscale.readers.dataframes import is_dataframe, to_pandas
from hdscale.readers.formats.text_stream import read_text
from hdscale.readers.layouts.row_labels import clean_attribute, clean_text
from hdscale.readers.options import ReadOptions
from hdscale.readers.source import open_table
from hdscale.readers.tables.table import normalize_name, open_dataframe
from hdscale.readers.tables.values import ValueParser
from hdscale.store.files.downloads import fetch_local_copy
from hdscale.store.files.locations import is_location
from hdscale.store.labels import as_labels, find_positions, to_attribute_name
from hdscale.store.matrix import Matrix


def _read_small_table(location: Location, encoding: str, header: bool) -> pd.DataFrame:
    path = fetch_local_copy(location)
    if not path.is_file():
        raise InputError(f"{location} does not exist")
    return open_table(path, ReadOptions(encoding=encoding, header=header)).to_pandas().apply(clean_text)


def _to_dataframe(given: Any, option: str, expected: str) -> pd.DataFrame:
    """Make a table of an option's value, or else say what was `expected`."""
    # pandas would take a Polars or Arrow table for bare rows, and lose its names.
    if is_dataframe(given) and not isinstance(given, pd.Series):
        return to_pandas(given)
    try:
        return pd.DataFrame(given)
    except ValueError, TypeError:
        raise InputError(f"{option} must be {expected}, not {reprlib.repr(given)}") from None


def _to_attribute_table(given: Any, option: str) -> pd.DataFrame:
    if isinstance(given, Mapping) and all(map(pd.api.types.is_scalar, given.values())):
        return pd.DataFrame({"name": list(given.values())}, index=pd.Index(list(given)))
    return _to_dataframe(given, option, "a table with columns of one length, its path, or a mapping of labels to names")


def _read_attribute_file(location: Location, encoding: str, labels: pd.Index) -> pd.DataFrame:
    """A file whose first cell is a label, as in MovieLens's movies.dat, has no header: a name follows each id."""
    table = _read_small_table(location, encoding, header=True)
    if find_positions(labels, table.columns[:1])[0] < 0 or (find_positions(labels, table.iloc[:, 0]) < 0).all():
        return table
    # What was taken for the header is the first row.
    first_row = pd.DataFrame([clean_text(pd.Series(table.columns)).tolist()], columns=table.columns)
    table = pd.concat([first_row, table.map(str, na_action="ignore")], ignore_index=True)
    return table.set_axis(["id", "name", *(f"field_{number}" for number in range(3, table.shape[1] + 1))], axis=1)


def add_column_attributes(matrix: Matrix, source: Any, encoding: str, option: str = "names") -> Matrix:
    """Join a table or its file to the matrix's columns, on whichever of its index and columns holds most labels.

    A mapping holds either the table's columns or the name of each label. Errors call the source by its `option`.
    """
    labels = matrix.columns.index
    table = (
        _read_attribute_file(source, encoding, labels) if is_location(source) else _to_attribute_table(source, option)
    )
    # The key None stands for the index.
    keys = {} if isinstance(table.index, pd.RangeIndex) else {None: table.index}
    keys |= {name: table[name] for name in table}
    rows_by_key = {name: find_positions(as_labels(values), labels) for name, values in keys.items()}
    key = max(rows_by_key, key=lambda name: (rows_by_key[name] >= 0).sum(), default=None)
    if not keys or (rows_by_key[key] < 0).all():
        raise InputError(f"no column of the node attributes holds the nodes' labels, such as {quote_some(labels, 3)}")
    rows = rows_by_key[key]
    columns = matrix.columns.copy()
    for name in table.columns if key is None else table.columns.drop(key):
        columns[to_attribute_name(name)] = clean_attribute(table[name]).reset_index(drop=True).reindex(rows).to_numpy()
    notes = matrix.notes
    unmatched = labels[rows < 0]
    if len(unmatched):
        notes = (*notes, f"{len(unmatched):,} nodes have no attributes: {quote_some(unmatched)}")
    return replace(matrix, columns=columns, notes=notes)


def read_row_values(matrix: Matrix, given: Any, option: str) -> pd.Series:
    """One value for each row: a row attribute by name, a Series matched by label, or a sequence in order."""
    if isinstance(given, str):
        names = {normalize_name(name): name for name in matrix.rows}
        if normalize_name(given) not in names:
            raise InputError(f"{option} names {given!r}, {_explain_missing_attribute(matrix, given)}")
        return matrix.rows[names[normalize_name(given)]]
    if isinstance(given, pd.Series) and given.index.is_unique:
        positions = find_positions(as_labels(given.index), matrix.rows.index)
        if positions.min() >= 0:
            return given.iloc[positions]
    if np.shape(given) != matrix.shape[:1]:
        raise InputError(
            f"{option} must have one value for each of the {matrix.shape[0]:,} rows, not the shape {np.shape(given)}"
        )
    return pd.Series(np.asarray(given))


def _explain_missing_attribute(matrix: Matrix, name: str) -> str:
    labels = matrix.columns.index
    if normalize_name(name) in (normalize_name(str(label)) for label in labels):
        return f"which is not an attribute of the rows but a column of values; ingest the table with --attribute {name}"
    available = f"the columns are {quote_some(labels)}"
    if len(matrix.rows.columns):
        available = f"the rows have {quote_some(matrix.rows)}, and {available}"
    return f"which is not an attribute of the rows or a column; {available}"


def read_pair_table(given: Any, option: str, labels: pd.Index, factor: float | None = None) -> pd.DataFrame:
    """Read pairs of labels with a number for each, as the columns `source`, `target` and `factor`.

    They may come as a file, a table, a list, a mapping from pairs to numbers, or a square array in which 1 marks no
    pair. With `factor`, every pair has that number. A file or a table may have further columns, which are ignored.
    """
    width = 3 if factor is None else 2
    needed = "two nodes and a factor" if factor is None else "two nodes"
    if is_location(given):
        table = _read_small_table(given, "utf-8", header=False)
        has_header = len(table) > 0 and (find_positions(labels, table.iloc[0, :2]) < 0).all()
        if has_header:
            table = table[1:]
    elif isinstance(given, Mapping):
        for pair in given:
            if not isinstance(pair, tuple | frozenset) or len(pair) != 2:
                raise InputError(f"each key of {option} must be a pair of nodes, not {pair!r}")
        table = pd.DataFrame([(*pair, number) for pair, number in given.items()])
    elif factor is None and _is_square(given, len(labels)):
        square = given if isinstance(given, pd.DataFrame) else pd.DataFrame(given, labels, labels)
        rows, columns = np.nonzero(square.to_numpy() != 1)
        numbers = square.to_numpy()[rows, columns]
        table = pd.DataFrame(list(zip(square.index[rows], square.index[columns], numbers, strict=True)))
    else:
        table = _to_dataframe(given, option, f"a list, a table or a file with {needed} in each row")
        is_bare_rows = not is_dataframe(given) and isinstance(table.columns, pd.RangeIndex)
        if is_bare_rows and table.shape[1] > width:
            raise InputError(f"{option} needs {needed} in each row, not {table.shape[1]} values")
    if table.empty:
        return pd.DataFrame({"source": [], "target": [], "factor": []})
    if table.shape[1] < width:
        raise InputError(f"{option} needs {needed} in each row")
    return pd.DataFrame(
        {
            "source": table.iloc[:, 0].to_numpy(object),
            "target": table.iloc[:, 1].to_numpy(object),
            "factor": _parse_factors(table) if factor is None else factor,
        }
    )


def _is_square(given: object, size: int) -> bool:
    if isinstance(given, pd.DataFrame):
        return given.shape == (size, size) and given.index.equals(given.columns)
    return isinstance(given, np.ndarray) and given.shape == (size, size)


def _parse_factors(table: pd.DataFrame) -> np.ndarray:
    parts = (load() for load in open_dataframe(table).loaders([2]))
    parser = ValueParser(ReadOptions(), ["factor"])
    return np.concatenate([parser.parse(part.columns, part.where)[:, 0] for part in parts])


def read_id_list(given: Any, known: pd.Index) -> pd.Index:
    """Read ids from a sequence, a table of one column or a file with one on each line, or as a single id.

    A text that names no file must be a `known` id.
    """
    if not is_location(given):
        return _to_ids(given)
    path = fetch_local_copy(given)
    if path.is_file():
        return as_labels([line.strip().strip('"') for line in read_text(path, "utf-8").splitlines() if line.strip()])
    if find_positions(known, [str(given)])[0] < 0:
        raise InputError(f"{given} is neither a file of ids nor an id in the model, such as {quote_some(known, 3)}")
    return as_labels([str(given)])


def _to_ids(given: Any) -> pd.Index:
    if is_dataframe(given) and not isinstance(given, pd.Series):
        given = to_pandas(given)
    shape: tuple[int, ...] = getattr(given, "shape", ())
    is_one_column = len(shape) == 2 and shape[1] == 1
    if isinstance(given, Mapping) or (len(shape) > 1 and not is_one_column):
        found = f"a table of the shape {shape}" if shape else f"the mapping {reprlib.repr(given)}"
        raise InputError(f"rows and blocked each take an id, or a list, a column or a file of ids, not {found}")
    if is_one_column:
        return as_labels(pd.DataFrame(given).iloc[:, 0])
    if pd.api.types.is_scalar(given) or getattr(given, "ndim", None) == 0:
        return as_labels(np.atleast_1d(given))
    return as_labels(list(given) if isinstance(given, set | frozenset) else given)
