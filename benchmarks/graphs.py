"""select_graph beside its peers.

A one-threaded peer is timed on a sample of the nodes, scaled up, and halved for two cores.
"""

import numpy as np
from harness import DATA, best_time, compare, measured, peer, run, scratch

import hdscale

# Every module that the command loads, with the garbage collector set as the command sets it.
IMPORTS = "import gc; gc.set_threshold(1_000_000); import hdscale.cli, hdscale.graph.api, zarr, dask.array; gc.freeze()"


def sample_nodes(x, count):
    """Evenly spaced nodes, and the factor that turns their time into that of all the nodes on two cores."""
    nodes = np.linspace(0, x.shape[1] - 1, min(count, x.shape[1])).round()
    return nodes, x.shape[1] / len(nodes) / 2


def time_adelie(x, penalties, binary, count=40):
    """Its time at the loosest of its tolerances that brings the KKT residual under 1e-4, and that residual."""
    nodes, scale = sample_nodes(x, count)
    x64 = x.astype(float)
    for tol in 10.0 ** -np.arange(3, 11):
        out = peer("adelie", "with_adelie.py", "regress", x=x, penalties=penalties, nodes=nodes, binary=binary, tol=tol)
        coef = out["coef"].reshape(len(nodes), -1)
        eta = x64 @ coef.T + out["intercept"]
        gradient = ((np.tanh(eta) if binary else eta) - x64[:, nodes.astype(int)]).T @ x64 / len(x)
        violation = np.where(
            coef == 0, np.abs(gradient) - penalties[-1], np.abs(gradient + penalties[-1] * np.sign(coef))
        )
        violation[np.arange(len(nodes)), nodes.astype(int)] = 0
        if violation.max() <= 1e-4:
            break
    return out["seconds"][0] * scale, violation.max()


def compare_with_adelie(job, x, penalties, count=40, **other_peers):
    ours, fit = best_time(lambda: hdscale.select_graph(x, penalty=penalties))
    theirs, residual = time_adelie(x, penalties, fit.attrs["family"] == "ising", count)
    compare(
        job,
        ours,
        {"adelie": theirs, **other_peers},
        f"KKT {fit.attrs['kkt']:.0e} against adelie's {residual:.0e}; {fit.sizes['edge']} edges",
    )


def ising():
    x = hdscale.simulate.ising(5000, 2000, degree=4, weight=0.3).data.values
    nodes, scale = sample_nodes(x, 20)
    skglm = peer("peers", "with_python.py", "skglm_ising", x=x, penalties=0.06, nodes=nodes)["seconds"][0] * scale
    compare_with_adelie("Ising 5,000 x 2,000, one penalty", x, [0.06], skglm=skglm)
    compare_with_adelie("Ising 5,000 x 2,000, 20 penalties", x, np.geomspace(0.35, 0.05, 20))
    print(f"Ising 5,000 x 2,000, automatic penalties: {best_time(lambda: hdscale.select_graph(x), 1)[0]:.3g} s")


def other_shapes():
    compare_with_adelie("Ising 1,000 x 50", hdscale.simulate.ising(1000, 50).data.values, [0.08], 50)
    compare_with_adelie(
        "Ising 5,000 x 500, degree 30", hdscale.simulate.ising(5000, 500, degree=30, weight=0.1).data.values, [0.03]
    )
    compare_with_adelie("Ising 200,000 x 100", hdscale.simulate.ising(200_000, 100).data.values, [0.01], 10)


def gaussian():
    x = hdscale.simulate.gaussian(1000, 5000).data.values
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    nodes, scale = sample_nodes(x, 100)
    for job, penalties in (("one penalty", [0.13]), ("10 penalties", np.geomspace(0.35, 0.12, 10))):
        huge = peer("r", "with_r.R", "huge", threads=2, x=x, penalties=penalties)
        gram = peer("peers", "with_python.py", "sklearn_gaussian", x=x, penalties=penalties, nodes=nodes)
        others = {"huge": huge["seconds"][0], "scikit-learn": gram["seconds"][0] * scale + gram["shared"][0] / 2}
        compare_with_adelie(
            f"Gaussian 1,000 x 5,000, {job} (huge finds {huge['edges'][0]:.0f} edges)", x, penalties, 100, **others
        )


def senate():
    source = DATA / "votes" / "S109_votes.csv"
    with scratch() as folder:
        votes = hdscale.ingest(source, folder / "votes.zarr").values
        glmnet = (
            peer("r", "with_r.R", "glmnet_ebic", x=np.where(votes == 0, np.nan, votes), binary=True)["seconds"][0] / 2
        )
        compare(
            "109th Senate from its CSV, defaults",
            best_time(lambda: hdscale.select_graph(source))[0],
            {"glmnet": glmnet},
        )
        whole = min(measured("graph", source, "-o", folder / "senate.zarr")[0] for _ in range(5))
    imports = min(measured("-c", IMPORTS)[0] for _ in range(5))
    print(f"The whole command takes {whole:.2f} s, of which importing takes {imports:.2f} s")


if __name__ == "__main__":
    run(ising, other_shapes, gaussian, senate)
