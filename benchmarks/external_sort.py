"""hdscale's external sort beside DuckDB's, under a memory limit.

Each side reads entries in random order from one uncompressed Parquet file, sorts them by row and column, keeps the last
entry of each pair, and writes the columns and values to files. The times leave out imports. DuckDB's own limit covers
only its buffers, so it is given what is left after the interpreter. Its environment, `$HDSCALE_PEERS/peers`, needs
duckdb, numpy and pyarrow.
"""

import os
import sys
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import HERE, measured, run, scratch

ROWS, COLUMNS = 480_189, 17_770
ENTRIES, BATCH = 50 * 10**6, 10**6
LIMIT_MIB = 512
# About what Python holds once it has imported DuckDB, NumPy and Arrow.
INTERPRETER_MIB = 128


def write_entries(path, count):
    random = np.random.default_rng(0)
    schema = pa.schema({"i": pa.int32(), "j": pa.int32(), "value": pa.float32()})
    with pq.ParquetWriter(path, schema, compression="none", use_dictionary=False) as writer:
        for _ in range(count // BATCH):
            rows, columns, values = (random.integers(0, end, BATCH, np.int32) for end in (ROWS, COLUMNS, 5))
            writer.write(pa.table([rows, columns, values.astype(np.float32)], schema))


def sort_with_hdscale(folder):
    """This runs in a process of its own, and prints what DuckDB's script prints."""
    from hdscale.execution.running import choose_runtime
    from hdscale.store.external_sort import EntryBatch, EntrySorter
    from hdscale.store.labels import make_axis

    with choose_runtime(memory_limit=f"{LIMIT_MIB}MiB") as runtime:
        start, cpu_start = time.perf_counter(), time.process_time()
        entries = EntrySorter(runtime)
        file = pq.ParquetFile(f"{folder}/entries.parquet")
        for group in range(file.num_row_groups):
            entries.add(EntryBatch(*(column.to_numpy() for column in file.read_row_group(group).columns)))
        matrix = entries.sort_into_matrix(make_axis(ROWS), make_axis(COLUMNS), "missing")
        total = sum(matrix.data[first : first + BATCH].sum(dtype=float) for first in range(0, matrix.entries, BATCH))
        print(time.perf_counter() - start, time.process_time() - cpu_start, matrix.entries, total)


def measure_ours(folder):
    script = (
        f"import sys; sys.path.insert(0, {str(HERE)!r}); import external_sort as e; e.sort_with_hdscale(sys.argv[1])"
    )
    return measured("-c", script, folder)


def measure_duckdb(folder):
    python = f"{os.environ['HDSCALE_PEERS']}/peers/bin/python"
    arguments = HERE / "peers" / "sort_with_duckdb.py", folder, ROWS, LIMIT_MIB - INTERPRETER_MIB
    return measured("-c", "import os, sys; os.execv(sys.argv[1], sys.argv[1:])", python, *arguments)


def race():
    with scratch() as folder:
        # A small sort first compiles the kernels.
        write_entries(folder / "entries.parquet", BATCH)
        measure_ours(folder)
        write_entries(folder / "entries.parquet", ENTRIES)
        answers = set()
        for name, measure in (("hdscale", measure_ours), ("DuckDB", measure_duckdb)):
            _, peak, printed = measure(folder)
            seconds, cpu_seconds, kept, total = map(float, printed.split())
            answers.add((kept, total))
            print(
                f"{name} sorts {ENTRIES:,} entries in {seconds:.1f} s ({cpu_seconds:.1f} s of CPU), "
                f"with a peak of {peak:.0f} MiB under a limit of {LIMIT_MIB} MiB",
                flush=True,
            )
        if len(answers) > 1:
            sys.exit(f"the two sides kept different entries: {answers}")


if __name__ == "__main__":
    run(race)
