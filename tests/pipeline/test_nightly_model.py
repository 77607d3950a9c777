"""Random sequences of nights, checked against a dictionary of what should be published.

HDSCALE_NIGHTS sets how many sequences are run.
"""

import datetime
import os
import random
from pathlib import Path

import pandas as pd
import pytest

import hdscale
from tests.kills import killed_at

PIPELINE = """\
state: site/state
steps:
  store: {run: ingest, source: "incoming/${date-1}.csv", append: true, out: site/work/ratings.zarr}
  model: {run: complete, data: "${store}", penalty: 50, out: site/work/model.zarr}
  check: {run: gate, fit: "${model}", at_most: {high: 5}}
  release: {run: publish, outputs: ["${model}", "${store}"], to: site, keep: 50}
"""
FIRST_DAY = datetime.date(2029, 12, 25)


def ratings_in(store):
    opened = hdscale.open_matrix(store)
    ratings = opened.to_series().dropna().to_dict()
    # An id leaves with its last rating.
    assert opened.shape == tuple(len(set(ids)) for ids in zip(*ratings, strict=True))
    return ratings


class World:
    """A pipeline, and beside it the plain account of its files and releases."""

    def __init__(self, seed):
        self.random, self.today = random.Random(seed), 0
        # The ratings of each good file by its day, and the days whose files are bad, are late or were rolled back.
        self.good, self.bad, self.late, self.rolled_back = {}, set(), [], set()
        # The days in each release that led to the current one.
        self.releases = []
        Path("incoming").mkdir()
        Path("p.yaml").write_text(PIPELINE)

    def path(self, day):
        return Path(f"incoming/{FIRST_DAY + datetime.timedelta(day)}.csv")

    def write(self, day, kind="good"):
        """Few pairs, so that many are corrected; and a user of the day's own."""
        pairs = [(f"u{self.random.randrange(5)}", f"i{self.random.randrange(4 + day)}") for _ in range(8)]
        ratings = {pair: self.random.randint(2, 5) for pair in [*pairs, (f"new{day}", "i0")]}
        ratings[f"new{day}", "i1"] = {"good": 1, "spoilt": 50, "garbled": "five"}[kind]
        table = pd.Series(ratings).rename_axis(["user", "item"]).rename("rating")
        table.to_csv(self.path(day))
        if kind == "good":
            self.good[day] = ratings
        else:
            self.bad.add(day)

    def expected(self, days):
        return {pair: rating for day in sorted(days) for pair, rating in self.good[day].items()}

    def published(self):
        if not Path("site/current").exists():
            return {}
        ratings = ratings_in("site/current/ratings.zarr")
        assert hdscale.open_result("site/current/model.zarr").sizes["entry"] == len(ratings)
        return ratings

    def current(self):
        return self.releases[-1] if self.releases else set()

    def run(self, day=None, kill=0):
        day = self.today if day is None else day
        due = self.current() | {one for one in self.good if one <= day} - self.rolled_back
        failure = None
        with killed_at(kill, "site") as killed:
            try:
                hdscale.run_pipeline("p.yaml", date=FIRST_DAY + datetime.timedelta(day + 1))
            except (hdscale.GateFailed, hdscale.InputError) as error:
                failure = error
        if due != self.current() and (not killed or self.published() != self.expected(self.current())):
            self.releases.append(due)
        if not killed and self.releases:
            assert ratings_in("site/work/ratings.zarr") == self.expected(self.current()), failure
        return failure

    def night(self, kind="good", kill=0):
        self.today += 1
        self.write(self.today, kind)
        return self.run(kill=kill)

    def good_night(self):
        self.night()

    def bad_night(self):
        failure = self.night(kind := self.random.choice(["spoilt", "garbled"]))
        assert self.path(self.today).name in str(failure)
        assert kind == "garbled" or isinstance(failure, hdscale.GateFailed)

    def missed_night(self):
        self.today += 1
        self.late.append(self.today)

    def late_file(self):
        if self.late:
            self.write(self.late.pop(self.random.randrange(len(self.late))), self.random.choice(["good", "spoilt"]))
        self.night()

    def killed_night(self):
        self.night(self.random.choice(["good", "good", "spoilt"]), kill=self.random.randrange(1, 170))
        assert self.published() == self.expected(self.current())
        self.night(kill=self.random.choice([0, self.random.randrange(1, 300)]))
        self.run()

    def rerun(self):
        day = self.random.choice(sorted(self.good))
        self.path(day).chmod(0o640)
        self.run(day)

    def rollback(self):
        if len(self.releases) < 2:
            with pytest.raises(hdscale.InputError, match="no release before"):
                hdscale.rollback("site")
            return
        before = Path("site/current").readlink()
        with killed_at(self.random.choice([0, self.random.randrange(1, 60)]), "site"):
            hdscale.rollback("site")
        if Path("site/current").readlink() == before:
            hdscale.rollback("site")
        self.rolled_back |= self.releases.pop() - self.current()


@pytest.mark.parametrize("seed", range(int(os.environ.get("HDSCALE_NIGHTS", 3))))
def test_what_is_published_is_what_a_dictionary_says(seed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    world = World(seed)
    world.good_night()
    actions = ["good_night", "bad_night", "missed_night", "late_file", "killed_night", "rerun", "rollback"] * 2
    world.random.shuffle(actions)
    for action in actions:
        getattr(world, action)()
        assert world.published() == world.expected(world.current()), action
    world.good_night()
    # Whatever went before, a good night passes.
    assert world.night() is None
    assert world.published() == world.expected(set(world.good) - world.rolled_back)
