"""The time and peak memory of numbering a long table's ids, by hdscale's `Vocabulary` and by pyarrow and pandas.

The job is the reader's: take text ids a part at a time, give each line a code, and end with the sorted distinct ids and
the position among them of each code. Every run has a process of its own. Making the ids is not timed.
"""

import json
import resource
import time

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from harness import HERE, measured

from hdscale.readers.layouts.vocabulary import Vocabulary

# The distinct ids and the lines: Netflix's users with a tenth of their ratings, and a log of mostly rare visitors.
SIZES = [(500_000, 10_000_000), (10_000_000, 20_000_000)]
# About the lines in one piece of a CSV file of ratings.
PART_LINES = 2**17


def make_parts(distinct, lines):
    """Every id occurs equally often, in a scrambled order."""
    for start in range(0, lines, PART_LINES):
        numbers = np.arange(start, min(start + PART_LINES, lines)) * 2_654_435_761 % distinct
        yield pc.utf8_lpad(pa.array(numbers).cast(pa.large_string()), 12, "u")


def with_hdscale(parts):
    vocabulary = Vocabulary()
    codes = [vocabulary.encode(part) for part in parts]
    ids = vocabulary.finish()
    return len(ids.labels), codes, ids.positions


def with_arrow_at_the_end(parts):
    """Hold every line's id, and encode them in one call. This is Arrow's quickest way, but it does not stream."""
    encoded = pc.dictionary_encode(pa.chunked_array(list(parts)))
    return sort_ids(encoded.chunk(0).dictionary, [chunk.indices.to_numpy() for chunk in encoded.chunks])


def with_arrow_in_batches(parts):
    """Look ids up among those known, and add the new ones.

    Arrow builds its hash table again for every call, so parts wait until they are twice the known ids.
    """
    known = pa.array([], pa.large_string())
    codes = []
    waiting = []

    def encode_waiting():
        nonlocal known
        # The known ids come first, and so keep their codes.
        encoded = pc.dictionary_encode(pa.chunked_array([known, *waiting]))
        codes.extend(chunk.indices.to_numpy() for chunk in encoded.chunks[-len(waiting) :])
        known = encoded.chunk(0).dictionary
        waiting.clear()

    for part in parts:
        waiting.append(part)
        if len(waiting) * PART_LINES >= 2 * len(known):
            encode_waiting()
    if waiting:
        encode_waiting()
    return sort_ids(known, codes)


def with_pandas_at_the_end(parts):
    codes, ids = pd.factorize(pd.arrays.ArrowExtensionArray(pa.chunked_array(list(parts))))
    return sort_ids(pa.array(ids), [codes])


def sort_ids(ids, codes):
    order = pc.sort_indices(ids).to_numpy()
    positions = np.empty(len(ids), np.int32)
    positions[order] = np.arange(len(ids), dtype=np.int32)
    return len(ids.take(order)), codes, positions


METHODS = {
    "hdscale": with_hdscale,
    "pyarrow, in batches": with_arrow_in_batches,
    "pyarrow, at the end": with_arrow_at_the_end,
    "pandas, at the end": with_pandas_at_the_end,
}


def measure(name, distinct, lines):
    """Print the seconds that one method takes, and the MiB that it adds to the peak of this process."""
    making = 0.0

    def timed_parts():
        nonlocal making
        start = time.perf_counter()
        for part in make_parts(distinct, lines):
            making += time.perf_counter() - start
            yield part
            start = time.perf_counter()

    METHODS[name](make_parts(1000, 2000))
    memory_before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    start = time.perf_counter()
    count, _, _ = METHODS[name](timed_parts())
    seconds = time.perf_counter() - start - making
    assert count == distinct
    print(json.dumps([seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - memory_before) / 1024]))


def main():
    for distinct, lines in SIZES:
        print(f"{distinct:,} distinct ids of 12 bytes on {lines:,} lines")
        for name in METHODS:
            program = (
                f"import sys; sys.path.insert(0, {str(HERE)!r}); import vocabulary; "
                f"vocabulary.measure({name!r}, {distinct}, {lines})"
            )
            seconds, mebibytes = json.loads(measured("-c", program)[2])
            print(f"  {name:22}{seconds:6.1f} s{mebibytes:8,.0f} MiB", flush=True)


if __name__ == "__main__":
    main()
