"""Reading an input without writing a store, for the tests on input."""

import numpy as np
import pandas as pd

from hdscale.execution.runtime import Runtime
from hdscale.readers.options import ANY_MATRIX, ReadOptions
from hdscale.readers.source import as_matrix


def matrix_of(data, purpose=ANY_MATRIX, **options):
    """Read data as a public function would."""
    return as_matrix(data, ReadOptions.parse(options, purpose), Runtime())


def table_of(data, **options):
    """Read data as a float64 DataFrame, with its labels as text and its notes joined in `attrs`."""
    matrix = matrix_of(data, **options)
    values = np.asarray(matrix.dense_loader(slice(0, matrix.shape[0]))(), float)
    table = pd.DataFrame(values, *([str(label) for label in side.index] for side in (matrix.rows, matrix.columns)))
    table.attrs["notes"] = "; ".join(matrix.notes)
    return table


def saved(path, content):
    """Write text or bytes to a file, and return its path."""
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def csv_table(folder, content, **options):
    """Save text or a frame as a CSV file, and read it back."""
    content = content if isinstance(content, str) else content.to_csv(index=False)
    return table_of(saved(folder / "t.csv", content), **options)


def assert_same(table, expected):
    pd.testing.assert_frame_equal(table, expected, check_exact=True)
