import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp

import hdscale
from hdscale import infer
from tests import enumeration

close = np.testing.assert_allclose
seeds = st.integers(0, 10**6)
quietly = pytest.mark.filterwarnings("ignore::hdscale.errors.ConvergenceWarning")


def drawn(seed, tree):
    rng = np.random.default_rng(seed)
    states = rng.integers(1, 5, rng.integers(1, 8)).tolist()
    return rng, states, enumeration.random_factors(rng, states, rng.integers(10), rng.choice([0, 0.15]), tree)


@settings(max_examples=120)
@given(seeds, st.booleans())
def test_small_models_match_enumeration(seed, tree):
    rng, states, factors = drawn(seed, tree)
    evidence = {v: int(rng.integers(count)) for v, count in enumerate(states) if rng.random() < 0.2}
    total = enumeration.joint(states, factors + [([v], np.eye(states[v])[state]) for v, state in evidence.items()])
    model = hdscale.table_model(states, factors)
    if total.max() == -np.inf:
        for task in ("marginals", "map"):
            with pytest.raises(hdscale.InputError, match="impossible"):
                infer(model, evidence, task)
        return
    found, best = infer(model, evidence), infer(model, evidence, "map")
    assert found["marginal"].dims == ("variable", "state")
    assert all(fit.attrs[flag] for fit in (found, best) for flag in ("exact", "converged", "certified"))
    close(found["marginal"], enumeration.marginals(total), atol=1e-12)
    close([found.attrs["log_partition"], best.attrs["log_partition"]], logsumexp(total), atol=1e-11)
    close([total[tuple(best["assignment"].values)], best.attrs["log_score"]], total.max(), atol=1e-11)


@given(seeds, st.booleans(), st.sampled_from([2, 19]))
def test_batches_of_costs_match_enumeration(seed, tree, rows):
    rng, states, factors = drawn(seed, tree)
    costs = rng.normal(size=(rows, len(states), max(states))) * rng.choice([1, 500])
    totals = [enumeration.joint(states, factors, own) for own in costs]
    if totals[0].max() > -np.inf:
        model = hdscale.table_model(states, factors)
        found, best = infer(model, costs=costs), infer(model, costs=costs, task="map")
        close(found["marginal"], list(map(enumeration.marginals, totals)), atol=1e-7)
        close(found["row_log_partition"], list(map(logsumexp, totals)), atol=1e-9)
        scores = [total[tuple(row)] for total, row in zip(totals, best["assignment"].values, strict=True)]
        close([scores, best["row_log_score"]], [list(map(np.max, totals))] * 2, atol=1e-9)


@quietly
@settings(max_examples=60)
@given(seeds, st.booleans())
def test_loopy_messages_are_right_on_trees_and_their_bound_holds_anywhere(seed, tree):
    _, states, factors = drawn(seed, tree)
    if (total := enumeration.joint(states, factors)).max() == -np.inf:
        return
    model = hdscale.table_model(states, factors)
    best = infer(model, task="map", method="loopy")
    score = total[tuple(best["assignment"].values)]
    assert not best.attrs["exact"]
    close(best.attrs.get("log_score", -np.inf), score, atol=1e-9)
    ideal = sum(np.log(table.max()) for _, table in factors)
    assert score == -np.inf or total.max() - score <= best.attrs["gap"] * (ideal - score) + 1e-7
    if tree:
        found = infer(model, method="loopy", tol=1e-10)
        assert best.attrs["certified"] and found.attrs["converged"] and not found.attrs["certified"]
        close(found["marginal"], enumeration.marginals(total), atol=1e-8)
        close(found.attrs["log_partition"], logsumexp(total), atol=1e-7)


@quietly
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
            close(alone[name], together[name][row], atol=1e-6)


def test_an_iteration_cap_is_reported():
    with pytest.warns(hdscale.ConvergenceWarning, match="Did not converge after 2"):
        found = infer(hdscale.grid_model(), costs=np.random.default_rng(0).normal(size=(30, 30, 2)), max_iter=2)
    assert not (found.attrs["converged"] or found.attrs["exact"])


def hidden_markov(rng, states, symbols):
    return (
        rng.dirichlet(np.ones(states)),
        rng.dirichlet(np.ones(states), states),
        rng.dirichlet(np.ones(symbols), states),
    )


def chain_joint(start, transition, likelihoods):
    factors = [([0], start)] + [([t - 1, t], transition) for t in range(1, len(likelihoods))]
    return enumeration.joint(
        [len(start)] * len(likelihoods), factors + [([t], row) for t, row in enumerate(likelihoods)]
    )


@given(seeds)
def test_sequences_with_gaps_end_at_their_last_observation(seed):
    rng = np.random.default_rng(seed)
    start, transition, emission = hidden_markov(rng, rng.integers(2, 6), 3)
    symbols = np.where(rng.random((7, 5)) < 0.3, -1, rng.integers(3, size=(7, 5)))
    symbols[:, 0] = 1
    model = hdscale.chain_model(transition, start=start, emission=emission)
    found, best = infer(model, symbols), infer(model, np.where(symbols < 0, np.nan, symbols), "map")
    for row, seen in enumerate(symbols):
        length = np.flatnonzero(seen >= 0)[-1] + 1
        total = chain_joint(start, transition, [emission[:, s] if s >= 0 else 1 + 0 * start for s in seen[:length]])
        close(found["marginal"][row], np.pad(enumeration.marginals(total), [(0, 5 - length), (0, 0)]), atol=1e-7)
        close(found["row_log_partition"][row], logsumexp(total))
        close([total[tuple(best["assignment"].values[row, :length])], best["row_log_score"][row]], total.max())
        assert (best["assignment"][row, length:] == -1).all()


def test_gaussian_and_binary_features_give_their_likelihoods():
    from scipy.stats import bernoulli, norm

    rng = np.random.default_rng(1)
    start, transition, chance = hidden_markov(rng, 3, 2)
    means, variances, bits = 1e9 + rng.normal(size=(3, 2)), rng.uniform(0.5, 2, (3, 2)), rng.integers(2, size=(4, 2))
    values = 1e9 + rng.normal(size=(4, 2))
    values[1, 0] = np.nan
    for shown, seen, each in (
        ({"means": means, "variances": variances}, values, norm.pdf(values[:, None], means, variances**0.5)),
        ({"probabilities": chance}, bits, bernoulli.pmf(bits[:, None], chance)),
    ):
        found = infer(hdscale.chain_model(transition, start=start, **shown), seen)
        total = chain_joint(start, transition, np.nanprod(each, axis=2))
        close(found["marginal"], enumeration.marginals(total), atol=1e-9)
        close(found.attrs["log_partition"], logsumexp(total))


@pytest.mark.parametrize("rows", [1, 6])
def test_a_state_that_falls_far_below_any_float_can_still_come_back(rows):
    """The chain never changes state. For 20,000 steps state 0 looks nine times likelier, and then it is ruled out."""
    model = hdscale.chain_model(np.eye(2), emission=[[0.9, 0.1, 0], [0.1, 0.8, 0.1]])
    for symbols in (np.append(np.zeros(20_000), 2), np.append(2, np.zeros(20_000))):
        found, best = (infer(model, np.tile(symbols, (rows, 1)), task) for task in ("marginals", "map"))
        assert (found["marginal"][..., 1] == 1).all() and (best["assignment"] == 1).all()
        close([found["row_log_partition"], best["row_log_score"]], np.log(0.5) + 20_001 * np.log(0.1))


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
    costs, steps = rng.normal(size=(2, 3, 4)), np.arange(4)
    ramp = 0.7 * np.minimum(abs(steps[:, None] - steps), truncation)
    for model, pairwise in (
        (hdscale.grid_model(4, smoothness=0.7, truncation=truncation), ramp),
        (hdscale.grid_model(pairwise=(any_costs := rng.random((4, 4)))), any_costs),
    ):
        total = enumeration.joint([4] * 6, enumeration.grid_factors(2, 3, pairwise), costs.reshape(6, 4))
        close(infer(model, costs=costs)["marginal"], enumeration.marginals(total), atol=1e-12)
        best = infer(model, costs=costs, task="map", method="loopy")
        close(best.attrs["log_score"], total[tuple(best["assignment"].values)])
        assert not best.attrs["certified"] or best.attrs["log_score"] > total.max() - 1e-3


def test_binary_denoising_reaches_the_minimum_cut():
    import scipy.sparse.csgraph

    rng, side = np.random.default_rng(0), 48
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


@quietly
@given(seeds)
def test_small_codes_match_enumeration(seed):
    rng = np.random.default_rng(seed)
    checks, ratios = (rng.random((4, 9)) < 0.5).astype(int), 2 * rng.normal(size=9)
    total = enumeration.joint([2] * 9, enumeration.parity_factors(checks), np.maximum(np.outer(ratios, [-1, 1]), 0))
    found, best = (infer(hdscale.code_model(checks), costs=ratios, task=task) for task in ("marginals", "map"))
    close(found["marginal"], enumeration.marginals(total), atol=1e-12)
    close(total[tuple(best["assignment"].values)], total.max())


@pytest.mark.parametrize("damping", [0, 0.5])
def test_flooding_is_exact_on_a_code_without_cycles(damping):
    checks = np.array([[1, 1, 1, 1, 1, 0, 0, 0], [0, 0, 0, 0, 1, 1, 1, 0], [1, 0, 0, 0, 0, 0, 0, 1]])
    ratios = 3 * np.random.default_rng(0).normal(size=(40, 8))
    ratios[:10, 5], ratios[5:15, 6], ratios[10:20, 1] = np.inf, -np.inf, 0
    costs = np.maximum(ratios[..., None] * [-1, 1], 0)
    totals = [enumeration.joint([2] * 8, enumeration.parity_factors(checks), own) for own in costs]
    found = infer(hdscale.code_model(checks), costs=ratios, method="loopy", damping=damping, tol=1e-5)
    close(found["marginal"], list(map(enumeration.marginals, totals)), atol=1e-5)
    close(found["row_log_partition"], list(map(logsumexp, totals)), atol=1e-4)
    with pytest.raises(hdscale.InputError, match="impossible"):
        infer(hdscale.code_model(checks), {0: 0, 7: 1}, method="loopy")


@pytest.mark.parametrize("task", ["marginals", "map"])
def test_blocks_on_disk_give_the_answer_in_memory(task, tmp_path, starved):
    rng = np.random.default_rng(0)
    start, transition, emission = hidden_markov(rng, 3, 4)
    model, symbols = hdscale.chain_model(transition, start=start, emission=emission), rng.integers(4, size=(1500, 30))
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
    from hdscale.inference import discrete

    model, costs = hdscale.chain_model([[0.9, 0.1], [0.3, 0.7]]), np.random.default_rng(0).normal(size=(600, 20, 2))
    whole, run, solved = infer(model, costs=costs), discrete._solve_cases, []

    def counted(most, plan, likelihood, evidence, *outputs):
        if sum(solved) > most:
            raise KeyboardInterrupt
        solved.append(len(evidence))
        run(plan, likelihood, evidence, *outputs)

    starved()
    monkeypatch.setattr(discrete, "_solve_cases", lambda *given: counted(300, *given))
    with pytest.raises(KeyboardInterrupt):
        infer(model, costs=costs, out=tmp_path / "out.zarr")
    solved.clear()
    monkeypatch.setattr(discrete, "_solve_cases", lambda *given: counted(600, *given))
    close(infer(model, costs=costs, out=tmp_path / "out.zarr")["marginal"], whole["marginal"], atol=1e-7)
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
