"""Time every feature through its function, its command, a pipeline and a two-process cluster.

python -m width [NAME ...] [--sizes small,medium,10x] [--seed N] [--functions-only] [--out table.csv]
"""

import argparse
import json
import os
import subprocess
import time
import warnings
from functools import partial
from pathlib import Path

import pandas as pd
from harness import best_time, measured, scratch, workers

from hdscale.pipeline.steps import STEPS
from width.features import FEATURES
from width.inputs import Inputs

SCALES = {"small": 0.05, "medium": 1, "10x": 10}
# A code leaves a few frames undecoded, and says so.
FINISHED = (0, 3)


class Job:
    """One feature on one size of input."""

    def __init__(self, feature, inputs):
        self.feature, self.folder, self.kind = feature, inputs.folder, STEPS[feature.command]
        self.arguments, self.options = (
            {key: getattr(inputs, value[1:]) if str(value).startswith("@") else value for key, value in given.items()}
            for given in (feature.arguments, feature.options)
        )
        self.paths = [value for value in (self.arguments | self.options).values() if isinstance(value, Path)]
        self.options["out"] = self.folder / f"{feature.command}{feature.suffix}"
        self.options |= {} if feature.suffix == ".zarr" and feature.command != "ingest" else {"overwrite": True}

    def function(self):
        return _steady(partial(self.kind.load(), **self.arguments, **self.options))

    def yardstick(self):
        work = self.feature.yardstick(*self.paths, self.folder / f"theirs{self.feature.suffix}")
        return _steady(work) * self.feature.repeats

    def command(self):
        flags = [
            word
            for key, value in self.options.items()
            for word in (f"--{key.replace('_', '-')}", value)[: 1 if value is True else 2]
        ]
        return measured(self.feature.command, *self.arguments.values(), *flags, "-q", statuses=FINISHED)[:2]

    def pipeline(self):
        step = {"run": self.feature.command} | self.arguments | self.options
        text = json.dumps({"state": self.folder / "state", "steps": {"only": step}}, default=str)
        (path := self.folder / "pipeline.yaml").write_text(text)
        return measured("run", path, "--force", "-q", statuses=FINISHED)[0]


def _steady(work):
    """The best of four calls if they are short, and else of two."""
    first = best_time(work, 0)[0]
    return min(first, *(best_time(work, 0)[0] for _ in range(3 if first < 1 else 1)))


def newcomer():
    """Seconds for the help, and what compiling adds to the first run of each method."""
    print(f"hdscale --help: {min(measured('--help')[0] for _ in range(5)):.2f} s")
    for name in ("ingest long CSV", "Ising, automatic", "complete, automatic", "decompose, automatic", "infer chain"):
        with scratch() as folder:
            job = Job(FEATURES[name], Inputs(folder, SCALES["small"], 0))
            os.environ["NUMBA_CACHE_DIR"] = str(folder / "kernels")
            first, second = (job.command()[0] for _ in range(2))
            del os.environ["NUMBA_CACHE_DIR"]
        print(f"{name}: first run {first:.1f} s, then {second:.1f} s", flush=True)


def one_size(size, names, seed, functions_only):
    with scratch() as folder:
        inputs, rows = Inputs(folder, SCALES[size], seed), {}
        jobs = {name: Job(FEATURES[name], inputs) for name in names}
        subprocess.run("sync", check=True)
        for name, job in jobs.items():
            row = rows[name] = {"size": size, "function": job.function(), "yardstick": job.yardstick()}
            row |= {"ratio": row["function"] / row["yardstick"], "against": job.feature.yardstick.__doc__}
            if not functions_only:
                row |= dict(zip(("command", "peak MiB"), job.command(), strict=True)) | {"pipeline": job.pipeline()}
            print(f"{name}, {size}: {row['function']:.3f} s beside {row['yardstick']:.3f} s", flush=True)
        if clustered := [name for name, job in jobs.items() if job.kind.uses_cluster and not functions_only]:
            start = time.perf_counter()
            with workers(2):
                print(f"Starting the cluster: {time.perf_counter() - start:.1f} s")
                for name in clustered:
                    rows[name]["cluster"] = jobs[name].function()
    return pd.DataFrame.from_dict(rows, orient="index")


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("names", nargs="*", help="parts of the features' names, or newcomer; by default all")
    parser.add_argument("--sizes", default=",".join(SCALES))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--functions-only", action="store_true")
    parser.add_argument("--out")
    asked = parser.parse_args()
    if not asked.names or "newcomer" in asked.names:
        newcomer()
    if names := [name for name in FEATURES if any(part in name for part in asked.names or [""])]:
        table = pd.concat([one_size(size, names, asked.seed, asked.functions_only) for size in asked.sizes.split(",")])
        table = table.loc[names]
        table["against"] = table.pop("against")
        print(table.to_string(float_format="{:.3g}".format, na_rep=""))
        if asked.out:
            table.to_csv(asked.out, index_label="feature", float_format="%.3g")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
