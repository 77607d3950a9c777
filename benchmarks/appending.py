"""The time of an append, which should not depend on what the store already holds."""

import os
import shutil
import time

import numpy as np
import pyarrow as pa
import pyarrow.csv
from harness import measured, run, scratch

import hdscale

RATINGS_PER_NIGHT = 10**6


def write_ratings(path, count, users, seed):
    """Write ratings of 17,770 films in random order, each with a time."""
    random = np.random.default_rng(seed)
    schema = pa.schema(dict.fromkeys(("user", "item", "rating", "time"), pa.int64()))
    lowest = [[1], [1], [1], [1_700_000_000]]
    highest = [[users + 1], [17_771], [6], [1_800_000_000]]
    with pyarrow.csv.CSVWriter(path, schema) as writer:
        for _ in range(count // RATINGS_PER_NIGHT):
            writer.write(pa.table(list(random.integers(lowest, highest, (4, RATINGS_PER_NIGHT))), schema))
    return path


def seconds_to_append(path, store):
    start = time.perf_counter()
    hdscale.ingest(path, store, append=True)
    return time.perf_counter() - start


def history():
    """Append the same three files to one small store and two large ones, with Netflix's users and ten times as many."""
    with scratch() as folder:
        nights = [write_ratings(folder / f"{night}.csv", RATINGS_PER_NIGHT, 480_189, night) for night in range(1, 4)]
        for count, users in (
            (RATINGS_PER_NIGHT, 4_802),
            (100 * RATINGS_PER_NIGHT, 480_189),
            (100 * RATINGS_PER_NIGHT, 4_801_890),
        ):
            name = f"{count // RATINGS_PER_NIGHT}M by {users:,} users"
            store = folder / f"{name}.zarr"
            copy = folder / "copy.zarr"
            measured("ingest", write_ratings(folder / "history.csv", count, users, 0), "-o", store, "-q")
            times = []
            for _ in range(4):
                shutil.copytree(store, copy)
                os.sync()
                times.append([seconds_to_append(night, copy) for night in nights])
                shutil.rmtree(copy)
            first, *later = np.min(times[1:], axis=0)
            command, peak, _ = measured("ingest", nights[0], "-o", store, "--append", "-q")
            print(
                f"1M ratings onto {name}: the first append {first:.2f} s, a later one {min(later):.2f} s; "
                f"as a command {command:.2f} s, peak {peak:.0f} MiB",
                flush=True,
            )


def many_nights():
    """Append 1M ratings a hundred times, and then merge all the parts, as a fit does first."""
    with scratch() as folder:
        store = folder / "r.zarr"
        times = []
        for night in range(100):
            times.append(
                seconds_to_append(write_ratings(folder / "night.csv", RATINGS_PER_NIGHT, 480_189, night), store)
            )
        early = np.median(times[2:12])
        late = np.median(times[-10:])
        joining, peak, _ = measured("ingest", store, "-o", folder / "whole.zarr", "--memory-limit", "1GiB", "-q")
        print(
            f"Appends 3 to 12 take {early:.2f} s and 91 to 100 take {late:.2f} s; "
            f"merging all 100 into a new store takes {joining:.1f} s, peak {peak:.0f} MiB under 1 GiB"
        )


if __name__ == "__main__":
    run(history, many_nights)
