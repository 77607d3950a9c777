"""How well graphs are recovered: against glmnet with EBIC, under stability selection, and on real data."""

import itertools
import re
import warnings

import numpy as np
import pandas as pd
from harness import DATA, peer, run

import hdscale

DEGREE_OF_GRAPH = {"chain": 2, "grid": 4, "star": 7, "random": 3}


def edge_set(fit):
    return set(zip(fit["source"].values.tolist(), fit["target"].values.tolist(), strict=True))


def f1(found, true):
    return 2 * len(found & true) / (len(found) + len(true))


def simulate_cases():
    """Yield three data sets, with their true edges, for each family, graph, number of nodes and sample size."""
    for family, graph, nodes, samples in itertools.product(
        ("ising", "gaussian"), DEGREE_OF_GRAPH, (36, 100), (200, 700, 3000)
    ):
        weight = 0.35 if family == "ising" else {"chain": 0.3, "grid": 0.22, "star": 0.25, "random": 0.2}[graph]
        options = {"graph": graph, "degree": DEGREE_OF_GRAPH[graph], "weight": weight}
        simulate = getattr(hdscale.simulate, family)
        draws = [simulate(samples, nodes, mixed_signs=seed > 0, seed=seed, **options) for seed in range(3)]
        yield (family, graph, nodes, samples), [(draw.data.values, edge_set(draw.truth)) for draw in draws]


def glmnet_edges(x, binary):
    x = x if binary else (x - x.mean(axis=0)) / x.std(axis=0)
    chosen = peer("r", "with_r.R", "glmnet_ebic", x=x, binary=binary)["coef"].reshape(x.shape[1], -1) != 0
    return set(map(tuple, np.argwhere(np.triu(chosen & chosen.T)).tolist()))


def against_glmnet():
    rows = []
    for setting, data_sets in simulate_cases():
        scores = [
            (f1(edge_set(hdscale.select_graph(x)), true), f1(glmnet_edges(x, setting[0] == "ising"), true))
            for x, true in data_sets
        ]
        rows.append((*setting, *np.mean(scores, axis=0)))
    table = pd.DataFrame(rows, columns=["family", "graph", "nodes", "samples", "hdscale", "glmnet"])
    print(table.groupby(["family", "graph"])[["hdscale", "glmnet"]].mean().round(3))
    lead = table["hdscale"] - table["glmnet"]
    print(f"mean F1 {table['hdscale'].mean():.3f} against {table['glmnet'].mean():.3f}; the worst setting:")
    print(table.loc[[lead.idxmin()]].round(3).to_string(index=False))


def stability():
    for family, penalty in itertools.product(("ising", "gaussian"), ("auto", 0.06)):
        false, bounds = [], []
        for seed in range(20):
            simulated = getattr(hdscale.simulate, family)(1000, 60, seed=seed)
            fit = hdscale.select_graph(simulated.data, penalty=penalty, stability=50)
            false.append(len(edge_set(fit) - edge_set(simulated.truth)))
            bounds.append(fit.attrs["false_edge_bound"])
        print(
            f"{family}, penalty {penalty}: {np.mean(false):.2f} false edges on average; stated bound "
            f"{np.mean(bounds):.2f}"
        )


def share_inside(fit, attribute):
    """The share of the edges whose two nodes have the same value of this attribute."""
    ends = [fit[attribute].sel(node=fit[end]).values for end in ("source", "target")]
    return (ends[0] == ends[1]).mean()


def real_data():
    warnings.simplefilter("ignore", hdscale.HdscaleWarning)
    for congress in ("S109", "S116"):
        fit = hdscale.select_graph(DATA / "votes" / f"{congress}_votes.csv")
        for count in (None, 2):
            nodes = hdscale.describe_nodes(fit, communities=count).to_dataframe()
            placed = nodes[nodes["community"] >= 0]
            matched = pd.crosstab(placed["community"], placed["party"]).max(axis=1).sum()
            print(
                f"{congress}: {placed['community'].nunique()} communities, {matched} of {len(nodes)} senators "
                "with their community's party"
            )
        print(f"{congress}: {fit.sizes['edge']} edges, {share_inside(fit, 'party'):.1%} inside a party")
    networks = DATA / "networks"
    returns = np.log(pd.read_csv(networks / "stock_prices.csv.gz")).diff()[1:]
    reference = re.findall(r"(\w+) --> (\w+)", (networks / "sachs.2005.ground.truth.graph.txt").read_text())
    for transform in ("none", "rank"):
        fit = hdscale.select_graph(returns, transform=transform, nodes=networks / "stock_sectors.csv")
        print(
            f"stocks, transform {transform}: {fit.sizes['edge']} edges, {share_inside(fit, 'sector'):.1%} "
            "inside a sector"
        )
        found = set(
            map(frozenset, edge_set(hdscale.select_graph(networks / "sachs.2005.continuous.txt", transform=transform)))
        )
        hits = len(found & set(map(frozenset, reference)))
        print(
            f"Sachs, transform {transform}: {len(found)} edges, precision {hits / len(found):.2f}, recall "
            f"{hits / len(reference):.2f}"
        )
    bible = {"row": "reference_id", "column": "person_id", "absent": "zero", "recode": {"NA": "missing"}}
    for name, options in (
        ("drosophila.csv.gz", {"transpose": True}),
        ("motivation_survey.csv", {}),
        ("BibleData-PersonVerse.csv", bible),
    ):
        print(*hdscale.summarise(hdscale.select_graph(networks / name, **options)), sep="\n")


if __name__ == "__main__":
    run(against_glmnet, stability, real_data)
