"""DuckDB's side of external_sort.py. The arguments are the folder of the entries, the rows, and a limit in MiB."""

import sys
import time
from pathlib import Path

import duckdb
import numpy as np

folder, height, limit = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
start, cpu_start = time.perf_counter(), time.process_time()
settings = {"memory_limit": f"{limit}MiB", "temp_directory": str(folder / "spill")}
connection = duckdb.connect(config=settings | {"autoinstall_known_extensions": False})
connection.execute("SET enable_progress_bar = false")
# With each pair's entries in order of arrival, the last of them is the one to keep. Dropping the others as the sorted
# entries stream past is quicker than a GROUP BY or a window, and needs no more memory.
query = "SELECT i, j, value FROM read_parquet(?, file_row_number = true) ORDER BY i, j, file_row_number"
row_sizes = np.zeros(height, np.int64)
total = 0.0
with (folder / "indices").open("wb") as indices, (folder / "data").open("wb") as data:

    def write(rows, columns, values):
        np.add.at(row_sizes, rows, 1)
        columns.tofile(indices)
        values.tofile(data)
        return values.sum(dtype=float)

    # The last entry of a batch waits, since the next batch may repeat its pair.
    waiting = [np.zeros(0, dtype) for dtype in (np.int32, np.int32, np.float32)]
    for batch in connection.sql(query, params=[str(folder / "entries.parquet")]).to_arrow_reader(2**18):
        arrays = [np.concatenate([held, new.to_numpy()]) for held, new in zip(waiting, batch.columns, strict=True)]
        is_last = (np.diff(arrays[0]) != 0) | (np.diff(arrays[1]) != 0)
        total += write(*(array[:-1][is_last] for array in arrays))
        waiting = [array[-1:] for array in arrays]
    total += write(*waiting)
print(time.perf_counter() - start, time.process_time() - cpu_start, row_sizes.sum(), total)
