"""Kill a nightly pipeline at random moments, and fill its disk.

After each fault, whatever opens must be whole and be yesterday's or today's, and what is published must be all of one
day. Run again until it ends, the pipeline must give the answer of a run that was left alone.
"""

import os
import random
import resource
import shutil
import signal
import subprocess
import time
from collections import Counter
from contextlib import contextmanager

import numpy as np
import pandas as pd
import services
from harness import run, scratch

import hdscale

PIPELINE = """\
parameters: {day: , folder: }
state: ${folder}/state
steps:
  store: {run: ingest, source: "${here}/ratings-${day}.csv", append: true, out: "${folder}/ratings.zarr"}
  frames: {run: ingest, source: "${here}/frames-${day}.npy", out: "${folder}/frames.zarr"}
  model: {run: complete, data: "${store}", tol: 0.001, out: "${folder}/model.zarr"}
  split: {run: decompose, data: "${frames}", out: "${folder}/split.zarr"}
  graph: {run: graph, data: "${here}/votes-${day}.zarr", bootstrap: 12, penalty: 0.05, out: "${folder}/graph.zarr"}
  top: {run: recommend, fit: "${model}", out: "${folder}/top.parquet", overwrite: true}
  release: {run: publish, outputs: ["${model}", "${split}", "${graph}", "${top}"], to: "${folder}", keep: 1}
"""
PUBLISHED = ("model.zarr", "split.zarr", "graph.zarr", "top.parquet")
# The files whose presence shows each phase, the more specific first.
PHASES = {
    "publishing": ("hdscale.lock",),
    "checkpointing": ("*.partial/checkpoint-*.draft",),
    "ingest": ("ratings.zarr.partial/hdscale.lock", "frames.zarr.partial/hdscale.lock"),
    "writing a result": ("*.partial/hdscale-new",),
    "solving": ("*.partial/hdscale.lock",),
}


def make_inputs(folder, scale):
    (folder / "nightly.yaml").write_text(PIPELINE)
    cells = hdscale.simulate.ratings(1500 * scale, 200, 70_000 * scale, rank=3).data.to_pandas().stack().dropna()
    table = cells.rename_axis(["user", "item"]).rename("rating").reset_index().sample(frac=1, random_state=0)
    for day in (0, 1):
        table[day::2].to_csv(folder / f"ratings-{day}.csv", index=False)
        frames = hdscale.simulate.low_rank_sparse(3000 * scale, 200, rank=3, noise=0.1, seed=day).data
        np.save(folder / f"frames-{day}.npy", frames.values)
        hdscale.simulate.ising(1000 * scale, 40, sweeps=10, seed=day, out=folder / f"votes-{day}.zarr")


def content(path):
    """A file or store, read to its last byte, as one array; None if it is refused."""
    if path.suffix == ".parquet":
        return pd.read_parquet(path).groupby("row")["prediction"].mean().to_numpy() if path.exists() else None
    try:
        item = hdscale.info(path)
    except hdscale.StoreError:
        return None
    # Damage shows here, and is not caught.
    item = item.load()
    if "kind" not in item.attrs:
        return np.nan_to_num(item.values)
    return item["weight"].values if "weight" in item else (item["u"] * item["s"]).values @ item["v"].values.T


class Campaign:
    def __init__(self, folder, seed, scale):
        self.folder, self.random, self.tally = folder, random.Random(seed), Counter()
        self.days = []
        make_inputs(folder, scale)
        for day in (0, 1):
            hdscale.run_pipeline(folder / "nightly.yaml", parameters={"day": day, "folder": folder / "alone"})
            names = ("ratings.zarr", "frames.zarr", *PUBLISHED)
            self.days.append({name: content(folder / "alone" / name) for name in names})
            if day == 0:
                shutil.copytree(folder / "alone", folder / "yesterday", symlinks=True)

    def begin(self, place):
        self.place = place
        shutil.rmtree(place, ignore_errors=True)
        shutil.copytree(self.folder / "yesterday", place, symlinks=True)

    def start(self, *more, **options):
        sets = ("--set", "day=1", "--set", f"folder={self.place}")
        environment = os.environ | {"DASK_HDSCALE__CHECKPOINT_INTERVAL": "0", "TMPDIR": str(self.folder)}
        command = ("hdscale", "run", "-q", self.folder / "nightly.yaml", *sets, *more)
        return services.process(*command, env=environment, stderr=subprocess.PIPE, text=True, **options)

    def day_of(self, path):
        """Whose answer a path holds, or None if it does not open."""
        if (found := content(path)) is None:
            return None
        for day, answers in enumerate(self.days):
            wanted = answers[path.name]
            if found.shape == wanted.shape and np.linalg.norm(found - wanted) <= 5e-3 * np.linalg.norm(wanted):
                return day
        raise AssertionError(f"{path} opens, but holds neither day's answer")

    def check(self, finished):
        days = {self.day_of(self.place / "current" / name) for name in PUBLISHED}
        assert days == {1} or (days == {0} and not finished), f"the published days are {days}"
        assert {self.day_of(self.place / name) for name in self.days[0]} <= ({1} if finished else {0, 1})
        for path in self.place.glob("releases/*/[!.]*.[zp]*"):
            self.day_of(path)
        for draft in self.place.glob("*.zarr.partial/hdscale-new"):
            content(draft)
        assert not (finished and list(self.place.glob("*.partial")))

    def phase(self, since):
        def shown(pattern):
            try:
                return any(path.stat().st_ctime >= since for path in self.place.glob(pattern))
            except OSError:
                return False

        return next((name for name, patterns in PHASES.items() if any(map(shown, patterns))), "between steps")

    def await_moment(self, driver, wanted, longest):
        """The phase at a random time after the wanted one begins, or None if the run ends first."""
        since = time.time()
        while driver.poll() is None and self.phase(since) != wanted:
            time.sleep(0.0005)
        time.sleep(self.random.uniform(0, longest))
        if driver.poll() is not None:
            return None
        driver.send_signal(signal.SIGSTOP)
        return self.phase(since)

    def moments(self):
        """Phases in the order in which a run meets them, each with how long it may last."""
        return [
            ("ingest", 0.3),
            *self.random.sample([("solving", 0.4), ("checkpointing", 0), ("writing a result", 0.05)], 3),
            ("publishing", 0.03),
        ]

    def kill_drivers(self, moments, *more):
        """One night, whose driver is killed at each moment and started again."""
        self.begin(self.folder / "night")
        for wanted, longest in moments:
            with self.start(*more) as driver:
                if (phase := self.await_moment(driver, wanted, longest)) is None:
                    assert driver.returncode == 0, driver.stderr.read()
                    break
                kind = self.random.choices([signal.SIGKILL, signal.SIGTERM], [3, 1])[0]
                driver.send_signal(kind)
                driver.send_signal(signal.SIGCONT)
                said = driver.communicate(timeout=120)[1]
                assert driver.returncode in (0, -kind, 143), said
                assert "Traceback" not in said, said
            self.tally[f"driver, {kind.name}", phase] += 1
            self.check(False)
        self.finish(*more)

    def kill_workers(self, address, running, moments):
        """One night, which must go on by itself."""
        self.begin(self.folder / "night")
        with self.start("--cluster", address) as driver:
            for wanted, longest in moments:
                if (phase := self.await_moment(driver, wanted, longest)) is None:
                    break
                alive = running()
                victims = self.random.sample(alive, min(len(alive), self.random.choice([1, 2])))
                for victim in victims:
                    victim.kill()
                driver.send_signal(signal.SIGCONT)
                self.tally["all workers" if len(victims) == len(alive) else "a worker", phase] += bool(victims)
                time.sleep(self.random.uniform(2, 6))
            said = driver.communicate(timeout=600)[1]
            assert driver.returncode == 0, said
        self.check(True)

    def finish(self, *more):
        with self.start(*more) as driver:
            said = driver.communicate(timeout=600)[1]
            assert driver.returncode == 0, said
        self.check(True)

    def run_short_of_space(self, **options):
        with self.start(**options) as driver:
            said = driver.communicate(timeout=600)[1]
        clear = driver.returncode == 1 and ("No space left" in said or "too large" in said) and "Traceback" not in said
        assert clear or driver.returncode == 0, said
        self.tally["full disk", "clear error" if clear else "finished"] += 1
        self.check(not clear)

    def limit_files(self, size):
        """A disk that takes no file past `size`, which needs no privilege."""
        self.begin(self.folder / "night")
        self.run_short_of_space(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)))
        self.finish()

    def fill_disk(self, share):
        """A real file system, with this share of the space that yesterday's files take left free."""
        size = sum(4096 + path.lstat().st_size for path in (self.folder / "yesterday").rglob("*"))
        with small_disk(self.folder / "disk", 8 * size) as disk:
            self.begin(disk / "night")
            (disk / "ballast").write_bytes(bytes(max(shutil.disk_usage(disk).free - int(share * size), 0)))
            self.run_short_of_space()
            (disk / "ballast").unlink()
            self.finish()

    def show(self):
        counts = pd.Series(self.tally).unstack(fill_value=0)
        print(counts.to_string(), f"{counts.to_numpy().sum()} faults, each followed by the right answer", sep="\n")


@contextmanager
def small_disk(path, size):
    path.mkdir(exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", path], check=True)
    try:
        yield path
    finally:
        subprocess.run(["umount", "-l", path], check=True)


def kills(seed=0):
    with scratch() as folder:
        campaign = Campaign(folder, seed, 4)
        while campaign.tally.total() < 70:
            campaign.kill_drivers(campaign.moments())
        with services.scheduler() as address, services.workers(address, 2) as running:
            while campaign.tally.total() < 85:
                campaign.kill_drivers(campaign.moments(), "--cluster", address)
            while campaign.tally.total() < 115:
                campaign.kill_workers(address, running, campaign.moments())
        campaign.show()


def full_disk(seed=0):
    """Needs root, to mount a small file system."""
    with scratch() as folder:
        campaign = Campaign(folder, seed, 4)
        for share in np.linspace(0, 1.4, 12):
            campaign.fill_disk(share)
        campaign.show()


if __name__ == "__main__":
    run(kills, full_disk)
