"""One fit of each kind, for tests of where and how a fit runs rather than of what it finds."""

import numpy as np

import hdscale
from hdscale.execution.progress import listen_to_progress
from tests.references import assert_same_graph, completed, product

simulate = hdscale.simulate
# For each kind: a function that simulates its data, the function that fits them, and the options of that.
FITS = {
    "graph": (lambda **k: simulate.ising(2000, 60, **k), hdscale.select_graph, {"bootstrap": 12, "penalty": 0.05}),
    "completion": (lambda **k: simulate.ratings(1500, 200, 70_000, **k), hdscale.complete, {"tol": 1e-4}),
    "decomposition": (lambda **k: simulate.low_rank_sparse(3000, 200, noise=0.1, **k), hdscale.decompose, {}),
}


def assert_same_fit(one, other):
    """Assert that two fits agree to within the solvers' tolerances."""
    assert one.attrs["converged"]
    assert one.attrs["fingerprint"] == other.attrs["fingerprint"]
    if "graph" in one.attrs["kind"]:
        return assert_same_graph(one, other)
    if "penalty" in one.attrs:
        np.testing.assert_allclose(one.attrs["penalty"], other.attrs["penalty"], rtol=1e-3)
    as_matrix = completed if one.attrs["kind"] == "completion" else product
    assert np.linalg.norm(as_matrix(one) - as_matrix(other)) <= 2e-3 * np.linalg.norm(as_matrix(other))


def at_event(number, action, stages=None):
    """Call `action` once, at the progress event with this number, counting only those of `stages` if given."""
    seen = []

    def listener(event):
        if event.stage != "waiting for workers" and (stages is None or event.stage in stages):
            seen.append(event)
            if len(seen) == number:
                action()

    return listen_to_progress(listener)


def interrupt():
    """Act as Ctrl-C does."""
    raise KeyboardInterrupt
