"""The files that the manual's examples name, as small simulated stand-ins."""

from functools import cache
from pathlib import Path

import av
import numpy as np
import pandas as pd
from PIL import Image

from hdscale import simulate


def table(name, frame):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    (frame.to_parquet if name.endswith(".parquet") else frame.to_csv)(name, index=False)


@cache
def spins():
    return simulate.ising(samples=300, nodes=8, graph="chain", weight=0.7, mixed_signs=False).data.to_pandas()


@cache
def measurements():
    return simulate.gaussian(samples=200, nodes=8, graph="chain", weight=0.4).data.to_pandas().add_prefix("v")


@cache
def ratings():
    made = simulate.ratings(rows=200, columns=60, entries=5000, rank=2, noise=0.4).data.to_series().dropna()
    frame = made.rename_axis(["userId", "movieId"]).rename("rating").reset_index()
    return frame.sample(frac=1, random_state=0).assign(timestamp=1_700_000_000 + 60 * np.arange(len(frame)))


def votes(name):
    """Roll calls as Voteview publishes them, with the members and the dates beside them."""
    cast = spins().stack().rename_axis(["rollnumber", "icpsr"]).map({1: 1, -1: 6}).rename("cast_code").reset_index()
    senate = {"congress": 109, "chamber": "Senate"}
    table(name, cast.assign(rollnumber=cast["rollnumber"] + 1, icpsr=cast["icpsr"] + 100, **senate))
    members = {"icpsr": range(100, 108), "bioname": list("ABCDEFGH"), "party_code": [100] * 4 + [200] * 4}
    table(name.replace("votes", "members"), pd.DataFrame(members | senate | {"state_abbrev": "ME"}))
    dates = {"rollnumber": range(1, 301), "date": pd.date_range("2005-01-04", periods=300)}
    table(name.replace("votes", "rollcalls"), pd.DataFrame(dates | senate))


def survey(name):
    answers = spins().add_prefix("q").map({1: "yes", -1: "no"}.get)
    answers.iloc[::25, 3] = "refused"
    table(name, answers.assign(arm=["treated", "control"] * 150).rename_axis("id").reset_index())


def verses(name):
    named = spins().stack().rename_axis(["reference_id", "person_id"])
    table(name, named[named > 0].index.to_frame().map("n{}".format))


def frames(seed=0):
    """A bright square that crosses a still, noisy scene."""
    scene = np.random.default_rng(0).uniform(40, 160, (24, 32))
    clip = scene + np.random.default_rng(seed + 1).normal(0, 2, (48, 24, 32))
    for at, frame in enumerate(clip):
        frame[at % 20 : at % 20 + 4, at % 28 : at % 28 + 4] = 250
    return clip.astype(np.uint8)


def video(name, seed=0):
    with av.open(name, "w") as container:
        stream = container.add_stream("ffv1", rate=25, width=32, height=24, pix_fmt="gray")
        for frame in frames(seed):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="gray")))
        container.mux(stream.encode())


def images(name):
    Path(name).mkdir()
    for at, frame in enumerate(frames()):
        Image.fromarray(frame.astype(np.uint16) * 200).save(f"{name}/frame{at}.tif")


def corrupted(name):
    made = simulate.low_rank_sparse(rows=120, columns=20, rank=2, noise=0.1, outliers=0.05, sparsity="rows")
    table(name, made.data.to_pandas().add_prefix("v"))


def history(name):
    table(name, ratings()[:4400])


SIMULATED = {
    "S109_votes.csv": votes,
    "survey.csv": survey,
    "verses.csv": verses,
    "genes.csv": lambda name: table(name, measurements().add_prefix("s", axis=0).T.reset_index(names="gene")),
    "samples.csv": corrupted,
    "ratings.csv": history,
    "history.csv": history,
    "today.csv": lambda name: table(name, ratings()[4400:4500]),
    "logs/2027-01-*.parquet": lambda name: table(name.replace("*", "01"), ratings()[4400:4500]),
    "pipelines/nightly.yaml": lambda _: table("incoming/ratings-2027-01-30.csv", ratings()[4400:4420]),
    "test.csv": lambda name: table(name, ratings()[4500:]),
    "pairs.csv": lambda name: table(name, ratings()[4500:][["userId", "movieId"]]),
    "signups.csv": lambda name: table(name, ratings()[:20].assign(userId=[900, 901] * 10)),
    "movies.csv": lambda name: table(
        name, pd.DataFrame({"movieId": range(60)}).assign(title=lambda f: f.map("Film {}".format))
    ),
    "withdrawn.txt": lambda name: Path(name).write_text("3\n7\n"),
    "escalator.avi": video,
    "later.avi": lambda name: video(name, seed=1),
    "recording/": images,
}
