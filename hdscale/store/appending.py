"""New entries for a stored sparse matrix. Ids keep their places, and new ones go after them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from hdscale.errors import InputError
from hdscale.runtime.executor import Runtime
from hdscale.store.entries import Entries, batches
from hdscale.store.labels import as_labels, axis, locate
from hdscale.store.matrix import Matrix, SparseMatrix


def appended(old: Matrix, new: Matrix, runtime: Runtime) -> SparseMatrix:
    if not (isinstance(old, SparseMatrix) and isinstance(new, SparseMatrix)):
        raise InputError("only a long table or a sparse array can be appended, and only to a sparse store")
    (rows, row_place), (columns, column_place) = _extended(old.rows, new.rows), _extended(old.columns, new.columns)
    entries = Entries(runtime)
    for batch in batches(old):
        entries.add(batch)
    for batch in batches(new):
        entries.add(batch._replace(rows=row_place[batch.rows], columns=column_place[batch.columns]))
    merged = entries.matrix(rows, columns, old.absent)
    note = (
        f"appended {new.entries:,} entries, with {len(rows) - len(old.rows):,} new rows and "
        f"{len(columns) - len(old.columns):,} new columns"
    )
    return replace(merged, notes=(*new.notes, note, *merged.notes))


def _extended(old: pd.DataFrame, new: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    place = locate(old.index, new.index)
    added = new.index[place < 0]
    place[place < 0] = len(old) + np.arange(len(added))
    return axis(as_labels(old.index.append(added)) if len(added) else old.index), place.astype(np.int32)
