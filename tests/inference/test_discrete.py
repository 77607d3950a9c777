"""Inference on discrete models, against enumeration and other exact answers."""

import numpy as np
import pytest
import scipy.sparse.csgraph
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from scipy.stats import bernoulli, norm

import hdscale
from hdscale import infer
from hdscale.inference import discrete
from tests import enumeration

seeds = st.integers(0, 10**6)
ignore_nonconvergence = pytest.mark.filterwarnings("ignore::hdscale.errors.ConvergenceWarning")


def draw_model(seed, is_tree):
    rng = np.random.default_rng(seed)
    states = rng.integers(1, 5, rng.integers(1, 8)).tolist()
    return rng, states, enumeration.random_factors(rng, states, rng.integers(10), rng.choice([0, 0.15]), is_tree)


@settings(max_examples=120)
@given(seeds, st.booleans())
def test_small_models_match_enumeration(seed, is_tree):
    rng, states, factors = draw_model(seed, is_tree)
    evidence = {v: int(rng.integers(count)) for v, count in enumerate(states) if rng.random() < 0.2}
    log_weights = enumeration.log_joint(
        states, factors + [([v], np.eye(states[v])[state]) for v, state in evidence.items()]
    )
    model = hdscale.table_model(states, factors)
    if log_weights.max() == -np.inf:
        for task in ("marginals", "map"):
            with pytest.raises(hdscale.InputError, match="impossible"):
                infer(model, evidence, task)
        return
    found, best = infer(model, evidence), infer(model, evidence, "map")
    assert found["marginal"].dims == ("variable", "state")
    assert all(fit.attrs[flag] for fit in (found, best) for flag in ("exact", "converged", "certified"))
    assert_allclose(found["marginal"], enumeration.marginals(log_weights), atol=1e-12)
    assert_allclose([found.attrs["log_partition"], best.attrs["log_partition"]], logsumexp(log_weights), atol=1e-11)
    assert_allclose(
        [log_weights[tuple(best["assignment"].values)], best.attrs["log_score"]], log_weights.max(), atol=1e-11
    )


@given(seeds, st.booleans(), st.sampled_from([2, 19]))
def test_batches_of_costs_match_enumeration(seed, is_tree, rows):
    rng, states, factors = draw_model(seed, is_tree)
    costs = rng.normal(size=(rows, len(states), max(states))) * rng.choice([1, 500])
    case_log_weights = [enumeration.log_joint(states, factors, case_costs) for case_costs in costs]
    if case_log_weights[0].max() > -np.inf:
        model = hdscale.table_model(states, factors)
        found, best = infer(model, costs=costs), infer(model, costs=costs, task="map")
        assert_allclose(found["marginal"], list(map(enumeration.marginals, case_log_weights)), atol=1e-7)
        assert_allclose(found["row_log_partition"], list(map(logsumexp, case_log_weights)), atol=1e-9)
        scores = [
            log_weights[tuple(row)]
            for log_weights, row in zip(case_log_weights, best["assignment"].values, strict=True)
        ]
        assert_allclose([scores, best["row_log_score"]], [list(map(np.max, case_log_weights))] * 2, atol=1e-9)


@ignore_nonconvergence
@settings(max_examples=60)
@given(seeds, st.booleans())
def test_loopy_messages_are_right_on_trees_and_their_bound_holds_anywhere(seed, is_tree):
    _, states, factors = draw_model(seed, is_tree)
    if (log_weights := enumeration.log_joint(states, factors)).max() == -np.inf:
        return
    model = hdscale.table_model(states, factors)
    best = infer(model, task="map", method="loopy")
    score = log_weights[tuple(best["assignment"].values)]
    assert not best.attrs["exact"]
    assert_allclose(best.attrs.get("log_score", -np.inf), score, atol=1e-9)
    ideal = sum(np.log(table.max()) for _, table in factors)
    assert score == -np.inf or log_weights.max() - score <= best.attrs["gap"] * (ideal - score) + 1e-7
    if is_tree:
        found = infer(model, method="loopy", tol=1e-10)
        assert best.attrs["certified"] and found.attrs["converged"] and not found.attrs["certified"]
        assert_allclose(found["marginal"], enumeration.marginals(log_weights), atol=1e-8)
        assert_allclose(found.attrs["log_partition"], logsumexp(log_weights), atol=1e-7)


@ignore_nonconvergence
@pytest.mark.parametrize("task", ["marginals", "map"])
def test_a_loopy_answer_does_not_depend_on_the_rest_of_its_batch(task):
    model = hdscale.grid_model(4, smoothness=0.8, truncation=2)
    costs = np.random.default_rng(0).normal(size=(18, 5, 6, 4)) * np.geomspace(0.1, 3, 18)[:, None, None, None]
    together = infer(model, costs=costs, task=task, method="loopy")
    assert len(set(together["row_iterations"].values)) > 1
    for row in (0, 7, 17):
        alone = infer(model, costs=costs[row], task=task, method="loopy")
        assert alone.attrs["iterations"] == together["row_iterations"][row]
        for name in alone:
            assert_allclose(alone[name], together[name][row], atol=1e-6)


def test_an_iteration_cap_is_reported():
    with pytest.warns(hdscale.ConvergenceWarning, match="Did not converge after 2"):
        found = infer(hdscale.grid_model(), costs=np.random.default_rng(0).normal(size=(30, 30, 2)), max_iter=2)
    assert not (found.attrs["converged"] or found.attrs["exact"])


def draw_chain_parameters(rng, states, symbols):
    return (
        rng.dirichlet(np.ones(states)),
        rng.dirichlet(np.ones(states), states),
        rng.dirichlet(np.ones(symbols), states),
    )


def chain_log_joint(start, transition, likelihoods):
    factors = [([0], start)] + [([t - 1, t], transition) for t in range(1, len(likelihoods))]
    return enumeration.log_joint(
        [len(start)] * len(likelihoods), factors + [([t], row) for t, row in enumerate(likelihoods)]
    )


@given(seeds)
def test_sequences_with_gaps_end_at_their_last_observation(seed):
    rng = np.random.default_rng(seed)
    start, transition, emission = draw_chain_parameters(rng, rng.integers(2, 6), 3)
    symbols = np.where(rng.random((7, 5)) < 0.3, -1, rng.integers(3, size=(7, 5)))
    symbols[:, 0] = 1
    model = hdscale.chain_model(transition, start=start, emission=emission)
    found, best = infer(model, symbols), infer(model, np.where(symbols < 0, np.nan, symbols), "map")
    for row, seen in enumerate(symbols):
        length = np.flatnonzero(seen >= 0)[-1] + 1
        log_weights = chain_log_joint(
            start, transition, [emission[:, s] if s >= 0 else 1 + 0 * start for s in seen[:length]]
        )
        assert_allclose(
            found["marginal"][row], np.pad(enumeration.marginals(log_weights), [(0, 5 - length), (0, 0)]), atol=1e-7
        )
        assert_allclose(found["row_log_partition"][row], logsumexp(log_weights))
        assert_allclose(
            [log_weights[tuple(best["assignment"].values[row, :length])], best["row_log_score"][row]], log_weights.max()
        )
        assert (best["assignment"][row, length:] == -1).all()


def test_gaussian_and_binary_features_give_their_likelihoods():
    rng = np.random.default_rng(1)
    start, transition, probabilities = draw_chain_parameters(rng, 3, 2)
    means = 1e9 + rng.normal(size=(3, 2))
    variances = rng.uniform(0.5, 2, (3, 2))
    bits = rng.integers(2, size=(4, 2))
    values = 1e9 + rng.normal(size=(4, 2))
    values[1, 0] = np.nan
    for emissions, seen, likelihoods in (
        ({"means": means, "variances": variances}, values, norm.pdf(values[:, None], means, variances**0.5)),
        ({"probabilities": probabilities}, bits, bernoulli.pmf(bits[:, None], probabilities)),
    ):
        found = infer(hdscale.chain_model(transition, start=start, **emissions), seen)
        log_weights = chain_log_joint(start, transition, np.nanprod(likelihoods, axis=2))
        assert_allclose(found["marginal"], enumeration.marginals(log_weights), atol=1e-9)
        assert_allclose(found.attrs["log_partition"], logsumexp(log_weights))


@pytest.mark.parametrize("rows", [1, 6])
def test_a_state_that_falls_far_below_any_float_can_still_come_back(rows):
    """The chain never changes state. For 20,000 steps state 0 looks nine times likelier, and then it is ruled out."""
    model = hdscale.chain_model(np.eye(2), emission=[[0.9, 0.1, 0], [0.1, 0.8, 0.1]])
    for symbols in (np.append(np.zeros(20_000), 2), np.append(2, np.zeros(20_000))):
        found, best = (infer(model, np.tile(symbols, (rows, 1)), task) for task in ("marginals", "map"))
        assert (found["marginal"][..., 1] == 1).all() and (best["assignment"] == 1).all()
        assert_allclose([found["row_log_partition"], best["row_log_score"]], np.log(0.5) + 20_001 * np.log(0.1))


def test_impossible_rows_are_named():
    model = hdscale.chain_model(np.eye(2))
    with pytest.raises(hdscale.InputError, match=r"impossible in 1 row.*'2'"):
        infer(model, [[0, 0], [1, -1], [0, 1]])
    for task in ("marginals", "map"):
        with pytest.raises(hdscale.InputError, match="impossible"):
            infer(hdscale.grid_model(pairwise=[[0, np.inf], [np.inf, 0]], shape=(30, 30)), {0: 0, 899: 1}, task)


@given(seeds, st.sampled_from([1, 2, 9]))
def test_grids_match_enumeration(seed, truncation):
    rng = np.random.default_rng(seed)
    costs = rng.normal(size=(2, 3, 4))
    any_costs = rng.random((4, 4))
    steps = np.arange(4)
    truncated_linear = 0.7 * np.minimum(abs(steps[:, None] - steps), truncation)
    for model, pairwise in (
        (hdscale.grid_model(4, smoothness=0.7, truncation=truncation), truncated_linear),
        (hdscale.grid_model(pairwise=any_costs), any_costs),
    ):
        log_weights = enumeration.log_joint([4] * 6, enumeration.grid_factors(2, 3, pairwise), costs.reshape(6, 4))
        assert_allclose(infer(model, costs=costs)["marginal"], enumeration.marginals(log_weights), atol=1e-12)
        best = infer(model, costs=costs, task="map", method="loopy")
        assert_allclose(best.attrs["log_score"], log_weights[tuple(best["assignment"].values)])
        assert not best.attrs["certified"] or best.attrs["log_score"] > log_weights.max() - 1e-3


def test_binary_denoising_reaches_the_minimum_cut():
    rng = np.random.default_rng(0)
    side = 48
    noisy = (np.hypot(*np.indices((side, side)) - 20) < 14) ^ (rng.random((side, side)) < 0.2)
    costs = 5 * (noisy[..., None] != [0, 1])
    best = infer(hdscale.grid_model(smoothness=4), costs=costs, task="map")
    capacity = scipy.sparse.lil_array((side**2 + 2,) * 2, dtype=np.int32)
    for (a, b), _ in enumeration.grid_factors(side, side, 0):
        capacity[a, b] = capacity[b, a] = 4
    capacity[-2, :-2], capacity[:-2, [-1]] = costs[..., 0].ravel(), costs[..., 1].reshape(-1, 1)
    least = scipy.sparse.csgraph.maximum_flow(capacity.tocsr(), side**2, side**2 + 1).flow_value
    x = best["assignment"].values.reshape(side, side)
    assert 5 * (x != noisy).sum() + 4 * (abs(np.diff(x)).sum() + abs(np.diff(x.T)).sum()) == least
    assert best.attrs["certified"] and not best.attrs["exact"]


@ignore_nonconvergence
@given(seeds)
def test_small_codes_match_enumeration(seed):
    rng = np.random.default_rng(seed)
    checks = (rng.random((4, 9)) < 0.5).astype(int)
    ratios = 2 * rng.normal(size=9)
    log_weights = enumeration.log_joint(
        [2] * 9, enumeration.parity_factors(checks), np.maximum(np.outer(ratios, [-1, 1]), 0)
    )
    found, best = (infer(hdscale.code_model(checks), costs=ratios, task=task) for task in ("marginals", "map"))
    assert_allclose(found["marginal"], enumeration.marginals(log_weights), atol=1e-12)
    assert_allclose(log_weights[tuple(best["assignment"].values)], log_weights.max())


@pytest.mark.parametrize("damping", [0, 0.5])
def test_flooding_is_exact_on_a_code_without_cycles(damping):
    checks = np.array([[1, 1, 1, 1, 1, 0, 0, 0], [0, 0, 0, 0, 1, 1, 1, 0], [1, 0, 0, 0, 0, 0, 0, 1]])
    ratios = 3 * np.random.default_rng(0).normal(size=(40, 8))
    ratios[:10, 5] = np.inf
    ratios[5:15, 6] = -np.inf
    ratios[10:20, 1] = 0
    costs = np.maximum(ratios[..., None] * [-1, 1], 0)
    case_log_weights = [
        enumeration.log_joint([2] * 8, enumeration.parity_factors(checks), case_costs) for case_costs in costs
    ]
    found = infer(hdscale.code_model(checks), costs=ratios, method="loopy", damping=damping, tol=1e-5)
    assert_allclose(found["marginal"], list(map(enumeration.marginals, case_log_weights)), atol=1e-5)
    assert_allclose(found["row_log_partition"], list(map(logsumexp, case_log_weights)), atol=1e-4)
    with pytest.raises(hdscale.InputError, match="impossible"):
        infer(hdscale.code_model(checks), {0: 0, 7: 1}, method="loopy")


@pytest.mark.parametrize("task", ["marginals", "map"])
def test_blocks_on_disk_give_the_answer_in_memory(task, tmp_path, starved):
    rng = np.random.default_rng(0)
    start, transition, emission = draw_chain_parameters(rng, 3, 4)
    model = hdscale.chain_model(transition, start=start, emission=emission)
    symbols = rng.integers(4, size=(1500, 30))
    np.save(tmp_path / "symbols.npy", symbols.astype(np.uint8))
    whole = infer(model, symbols, task, truth=symbols % 3)
    starved()
    assert all(variable.chunks for name, variable in infer(model, symbols, task).items() if variable.ndim > 1)
    infer(model, tmp_path / "symbols.npy", task, truth=symbols % 3, out=tmp_path / "out.zarr")
    stored = hdscale.open_result(tmp_path / "out.zarr")
    assert stored.equals(whole) and stored.attrs["fingerprint"] == whole.attrs["fingerprint"]
    answer = whole["assignment"] if task == "map" else whole["marginal"].argmax("state")
    assert stored.attrs["error_rate"] == (answer != symbols % 3).mean()


def test_an_interrupted_batch_resumes(tmp_path, starved, monkeypatch):
    model = hdscale.chain_model([[0.9, 0.1], [0.3, 0.7]])
    costs = np.random.default_rng(0).normal(size=(600, 20, 2))
    whole = infer(model, costs=costs)
    solve_cases = discrete._solve_cases
    solved = []

    def solve_until(max_cases, plan, likelihood, evidence, *outputs):
        if sum(solved) > max_cases:
            raise KeyboardInterrupt
        solved.append(len(evidence))
        solve_cases(plan, likelihood, evidence, *outputs)

    starved()
    monkeypatch.setattr(discrete, "_solve_cases", lambda *given: solve_until(300, *given))
    with pytest.raises(KeyboardInterrupt):
        infer(model, costs=costs, out=tmp_path / "out.zarr")
    solved.clear()
    monkeypatch.setattr(discrete, "_solve_cases", lambda *given: solve_until(600, *given))
    assert_allclose(infer(model, costs=costs, out=tmp_path / "out.zarr")["marginal"], whole["marginal"], atol=1e-7)
    assert 0 < sum(solved) < 400


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda chain: infer(chain), "has no length"),
        (lambda chain: infer(chain, [[0, 2]]), "value 2.*from 0 to 1"),
        (lambda chain: infer(chain, [[0, 0.5]]), "value 0.5"),
        (lambda chain: infer(chain, costs=np.zeros((4, 5, 3))), "takes steps x 2 for one case"),
        (lambda chain: infer(chain, costs=[[0, np.nan], [0, 0]]), "NaN"),
        (lambda chain: infer(chain, costs=[[0, -np.inf], [0, 0]]), "minus infinity"),
        (lambda chain: infer(chain, [[0, 1]], costs=np.zeros((2, 2))), "not both"),
        (lambda chain: infer(chain, [[0, 1]], task="mean"), "task must be"),
        (lambda chain: infer(chain, [[0, 1]], truth=[[0, 1, 1]]), "the truth has the shape"),
        (lambda _: infer(hdscale.grid_model(shape=(2, 2)), {4: 0}), "names 4"),
        (lambda _: infer(hdscale.grid_model(shape=(2, 2)), {3: -1}), "states are 0 to 1"),
        (lambda _: infer(hdscale.grid_model(shape=(60, 60)), method="exact"), "too wide"),
        (lambda _: hdscale.chain_model([[0.9, 0.2], [0.1, 0.8]]), "row 0 of transition adds up to 1.1"),
        (lambda _: hdscale.table_model([2, 2], [((0, 0), np.ones((2, 2)))]), "twice"),
        (lambda _: hdscale.table_model([2, 3], [((0, 1), np.ones((3, 2)))]), "shape 2 x 3"),
        (lambda _: hdscale.table_model([2], [((0,), [-1, 0])]), "not their logarithms"),
        (lambda _: hdscale.ising_model([[0, 1], [0, 0]]), "symmetric"),
        (lambda _: hdscale.code_model([[1, 2]]), "only 0 and 1"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(hdscale.InputError, match=message):
        call(hdscale.chain_model([[0.5, 0.5], [0.5, 0.5]]))
