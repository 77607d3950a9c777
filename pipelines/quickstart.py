"""All three analyses on simulated data, each compared with the truth it was made from."""

import numpy as np

import hdscale


def show(title: str, fit: object, recovered: str) -> None:
    print(title, *(f"  {line}" for line in hdscale.summarise(fit)), f"  => {recovered}\n", sep="\n", flush=True)


print("The first run compiles kernels for this machine, which takes about half a minute.\n", flush=True)

votes = hdscale.simulate.ising(samples=3000, nodes=200, graph="random")
graph = hdscale.select_graph(votes.data)
found, true = (set(zip(edges["source"].values, edges["target"].values, strict=True)) for edges in (graph, votes.truth))
f1 = 2 * len(found & true) / (len(found) + len(true))
show(
    "1. Graph",
    graph,
    f"{len(found & true)} of {len(true)} true edges found, with {len(found - true)} false: F1 {f1:.3f}",
)

ratings = hdscale.simulate.ratings(rows=4000, columns=600, entries=300_000)
model = hdscale.complete(ratings.data)
rmse = hdscale.evaluate(model, ratings.held_out)["rmse"].sel(pairs="all").item()
show(
    "2. Completion",
    model,
    f"on new ratings: RMSE {rmse:.3f}; guessing their mean: {np.nanstd(ratings.held_out.values):.3f}",
)

corrupted = hdscale.simulate.low_rank_sparse(rows=2000, columns=400, rank=5, outliers=0.1)
split = hdscale.decompose(corrupted.data, exact=True)
truth = corrupted.truth["left"].values @ corrupted.truth["right"].values.T
error = np.linalg.norm(hdscale.low_rank(split).values - truth) / np.linalg.norm(truth)
show("3. Decomposition", split, f"the rank-5 part under 10% outliers recovered to relative error {error:.1e}")
