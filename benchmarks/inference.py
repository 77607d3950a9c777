"""Inference beside other libraries and against published answers. `chains` and `decoding` are the timings."""

import re
import runpy
import warnings
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr
from harness import DATA, HERE, best_time, compare, measured, peer, run, scratch

import hdscale
from hdscale import infer, simulate

run_peer = partial(peer, "peers", "with_messages.py")


def _build_and_infer(build_model, evidence, task, **options):
    """The peers' times include building their models, so ours do too."""
    return infer(build_model(), evidence, task, **options)


def chains():
    """Forward-backward and Viterbi, beside hmmlearn."""
    for count, length, states in ((1000, 1000, 26), (1000, 1000, 4), (50_000, 10, 26), (64, 500, 128)):
        _time_chains(count, length, states)


def _time_chains(count, length, states):
    rng = np.random.default_rng(0)
    start = rng.dirichlet(np.ones(states))
    transition = rng.dirichlet(np.ones(states), states)
    emission = rng.dirichlet(np.ones(30), states)
    build_model = partial(hdscale.chain_model, transition, start=start, emission=emission)
    symbols = simulate.sequences(build_model(), count, length).data.values
    marginals_seconds, marginals = best_time(partial(_build_and_infer, build_model, symbols, "marginals"))
    map_seconds, best = best_time(partial(_build_and_infer, build_model, symbols, "map"))
    theirs = run_peer("hmmlearn", start=start, transition=transition, emission=emission, symbols=symbols)
    log_seconds, scaling_seconds, viterbi_seconds = theirs["seconds"]
    name = f"{count:,} chains x {length:,} steps x {states} states"

    error = abs(marginals["marginal"].values[..., 0].ravel() - theirs["first_state"]).max()
    peers = {"hmmlearn with scaling": scaling_seconds, "with logarithms, its default": log_seconds}
    compare(f"Forward-backward, {name}", marginals_seconds, peers, f"Marginals differ by {error:.0e}")

    def log_scores(paths):
        steps = np.log(transition[paths[:, :-1], paths[:, 1:]]).sum(axis=1)
        return np.log(start[paths[:, 0]]) + steps + np.log(emission[paths, symbols]).sum(axis=1)

    their_paths = theirs["path"].astype(int).reshape(count, length)
    error = abs(log_scores(best["assignment"].values) - log_scores(their_paths)).max()
    compare(f"Viterbi, {name}", map_seconds, {"hmmlearn": viterbi_seconds}, f"Scores differ by {error:.0e}")


def out_of_core():
    """The peak memory of a batch whose marginals are far larger than the limit."""
    rng = np.random.default_rng(0)
    transition = rng.dirichlet(np.ones(26), 26)
    emission = rng.dirichlet(np.ones(30), 26)
    with scratch() as folder:
        model, symbols, out = (folder / f"{name}.zarr" for name in ("model", "symbols", "marginals"))
        simulate.sequences(hdscale.chain_model(transition, emission=emission, out=model), 20_000, 1000, out=symbols)
        peak = measured("infer", model, "--evidence", symbols, "-o", out, "--memory-limit", "600MiB", "-q")[1]
        gigabytes = hdscale.open_result(out)["marginal"].nbytes / 1e9
        print(f"{gigabytes:.1f} GB of marginals in 600 MiB: peak {peak:.0f} MiB")


def decoding():
    """Decoding after a channel that flips bits, beside the ldpc package."""
    for name, frames, flip in (
        ("MACKAY_504_1008", 1000, 0.06),
        ("MACKAY_504_1008", 4000, 0.02),
        ("MACKAY_4000_8000", 200, 0.075),
        ("WIMAX_288_576", 2000, 0.06),
    ):
        build_model = partial(hdscale.code_model, DATA / "ldpc" / f"{name}.alist", flip=flip)
        code = build_model()
        transmission = simulate.transmission(code, frames)
        received = transmission.data.values
        sent = transmission.truth["states"].values
        seconds, ours = best_time(partial(_build_and_infer, build_model, received, "map", max_iter=50))
        theirs = run_peer(
            "ldpc", degrees=code["degree"], bits=code["scope"], received=received, flip=flip, iterations=50
        )
        our_errors = (ours["assignment"].values != sent).any(axis=1).sum()
        their_errors = (theirs["decoded"].reshape(sent.shape) != sent).any(axis=1).sum()
        compare(
            f"Decoding {name}, {frames:,} frames, {flip:.1%} flips",
            seconds,
            {"ldpc": theirs["seconds"][0]},
            f"Frame errors: ours {our_errors}, theirs {their_errors}",
        )


def _read_published_errors(table, min_rate):
    """Yield Eb/N0 in dB, the frames and the frame errors of each row of an AFF3CT table with at least this rate."""
    for line in (DATA / "ldpc" / table).read_text().splitlines():
        if "||" in line and not line.startswith("#"):
            numbers = re.findall(r"[-+.\de]+", line)
            frames, errors = int(numbers[2]), int(numbers[4])
            if errors >= min_rate * frames:
                yield float(numbers[1]), frames, errors


def error_rates(min_rate=4e-3):
    """Frame error rates beside the published ones. Return each code's points as (dB, published, ours).

    The tables count errors in the message, which is half of the bits. The channel treats every half alike.
    """
    curves = defaultdict(list)
    for name, table, iterations in (
        ("MACKAY_4000_8000", "LDPC_N8000_K4000_flooding_SPA_i20_MacKay.txt", 20),
        ("WIMAX_288_576", "LDPC_N576_K288_flooding_SPA_i100_WiMAX.txt", 100),
    ):
        for seed, (decibels, their_frames, their_errors) in enumerate(_read_published_errors(table, min_rate)):
            code = hdscale.code_model(DATA / "ldpc" / f"{name}.alist", noise=10 ** (-decibels / 20))
            frames = max(2000, their_frames)
            transmission = simulate.transmission(code, frames, seed=seed)
            decoded = infer(code, transmission.data, "map", max_iter=iterations)["assignment"].values
            is_wrong = decoded != transmission.truth["states"].values
            over_all_bits = is_wrong.any(axis=1).mean()
            ours = is_wrong[:, : is_wrong.shape[1] // 2].any(axis=1).mean()
            published = their_errors / their_frames
            pooled = (their_errors + ours * frames) / (their_frames + frames)
            standard_error = np.sqrt(pooled * (1 - pooled) * (1 / their_frames + 1 / frames)) or 1
            print(
                f"{name} at {decibels} dB, {frames:,} frames: {ours:.3g} ({over_all_bits:.3g} over all bits), "
                f"published {published:.3g}, {(ours - published) / standard_error:+.1f} standard errors",
                flush=True,
            )
            curves[name].append((decibels, published, ours))
    return curves


def uai():
    """Each method's marginals against those published for the UAI 2014 competition."""
    for path in sorted((DATA / "uai").glob("*.uai")):
        model = hdscale.read_model(path, evidence=f"{path}.evid")
        states = model["states"].values
        # In the file, each variable's probabilities follow its number of states.
        numbers = np.array(Path(f"{path}.MAR").read_text().split()[2:], float)
        published = np.delete(numbers, np.cumsum(states + 1) - states - 1)
        for method in ("auto", "exact", "loopy"):
            found = infer(model, task="marginals", method=method)
            best = infer(model, task="map", method=method)
            error = abs(found["marginal"].values[np.arange(states.max()) < states[:, None]] - published)
            print(
                f"{path.stem}, {method}: {found.attrs['method']}, treewidth {found.attrs.get('treewidth')}, converged "
                f"{found.attrs['converged']}, error at most {error.max():.2g} and on average {error.mean():.2g}, log Z "
                f"{found.attrs['log_partition']:.2f}; best score {best.attrs['log_score']:.2f}, certified "
                f"{best.attrs['certified']}"
            )


def _compute_energy(costs, pairwise, assignment):
    states = assignment.reshape(costs.shape[:2])
    return (
        np.take_along_axis(costs, states[..., None], 2).sum()
        + pairwise[states[:, :-1], states[:, 1:]].sum()
        + pairwise[states[:-1], states[1:]].sum()
    )


def _shift_to_zero(costs):
    return costs - costs.min(axis=2, keepdims=True)


def denoising():
    """The energies reached on grids, beside PyMaxflow's minimum cut and its alpha-expansion."""
    _compare_with_minimum_cut(smoothness=1, flip=0.1)
    _compare_with_minimum_cut(smoothness=1.2, flip=0.2)
    _compare_with_minimum_cut(smoothness=1.2, flip=0.35)
    _compare_with_minimum_cut(smoothness=1, noise=1.0)
    _compare_with_minimum_cut(smoothness=3, noise=2.0)
    for name, scene in make_scenes().items():
        if scene.model.attrs["states"] > 2:
            _compare_with_expansion(name, scene)


def _compare_with_minimum_cut(smoothness, **channel):
    model = hdscale.grid_model(2, smoothness=smoothness, **channel)
    picture = simulate.picture(model, 256, 256)
    observed = picture.data.values[..., None]
    if "flip" in channel:
        costs = (observed != [0, 1]) * np.log(1 / channel["flip"] - 1)
    else:
        costs = _shift_to_zero((observed.astype(float) - [0, 1]) ** 2 / (2 * channel["noise"] ** 2))
    best = infer(model, picture.data, "map", truth=picture.truth["states"])
    energy = _compute_energy(costs, model["pairwise"].values, best["assignment"].values)
    minimum = run_peer("minimum_cut", costs=costs, smoothness=smoothness)["energy"][0]
    print(
        f"Binary, {channel}, smoothness {smoothness}: energy {energy:.1f}, minimum {minimum:.1f} "
        f"({energy / minimum - 1:.4%} above), certified {best.attrs['certified']} in {best.attrs['iterations']} "
        f"iterations, {best.attrs['error_rate']:.2%} wrong"
    )


def _compare_with_expansion(name, scene):
    pairwise = scene.model["pairwise"].values
    best = infer(scene.model, costs=scene.costs, task="map", truth=scene.truth)
    expanded = run_peer("expansion", costs=scene.costs, pairwise=pairwise)["states"].astype(int)
    ours = _compute_energy(scene.costs, pairwise, best["assignment"].values)
    theirs = _compute_energy(scene.costs, pairwise, expanded)
    pixel_by_pixel = (scene.costs.argmin(axis=2) != scene.truth)[scene.truth >= 0].mean()
    print(
        f"{name}: energy {ours:.1f}, alpha-expansion {theirs:.1f}, gap {best.attrs['gap']:.1e}; "
        f"{best.attrs['error_rate']:.2%} wrong, against {pixel_by_pixel:.0%} pixel by pixel"
    )


class Scene(NamedTuple):
    """A grid model, the picture that is observed, its costs, and the true states."""

    model: xr.Dataset
    observed: np.ndarray
    costs: np.ndarray
    truth: np.ndarray


def make_scenes():
    """The three scenes of pipelines/grid.yaml, by name."""
    binary_model = hdscale.grid_model(2, smoothness=1.2, flip=0.2)
    binary = simulate.picture(binary_model, 120, 160)
    binary_costs = np.log(4) * (binary.data.values[..., None] != [0, 1])

    grey_model = hdscale.grid_model(16, smoothness=0.7, truncation=3, noise=2)
    grey = simulate.picture(grey_model, 120, 160, seed=1)
    grey_costs = _shift_to_zero((grey.data.values[..., None] - np.arange(16.0)) ** 2 / 8)

    stereo_model = hdscale.grid_model(16, smoothness=12, truncation=2)
    stereo = simulate.stereo(seed=2)
    stereo_costs = _shift_to_zero(hdscale.stereo_costs(stereo.data.values).values.astype(float))
    return {
        "Binary": Scene(binary_model, binary.data.values, binary_costs, binary.truth["states"].values),
        "16 grey levels": Scene(grey_model, grey.data.values, grey_costs, grey.truth["states"].values),
        "Stereo": Scene(stereo_model, stereo.data.values[0], stereo_costs, stereo.truth["states"].values),
    }


def load_words():
    """The handwritten words' pixels, letters and folds."""
    return runpy.run_path(HERE.parent / "pipelines" / "handwriting_words.py")["words"](DATA / "ocr" / "letters.npz")


def learn_recognisers(pixels, letters):
    """Return the chain, and a model with the same emissions in which the letters are independent."""
    chain = hdscale.learn_chain(pixels, letters)
    frequency = np.bincount(letters[letters >= 0], minlength=26) + 1.0
    frequency /= frequency.sum()
    independent = hdscale.chain_model(
        np.tile(frequency, (26, 1)), start=frequency, probabilities=chain["probabilities"]
    )
    return chain, independent


def handwriting():
    """Cross-validated errors in reading words, with and without the chain."""
    pixels, letters, given_folds = load_words()
    spelling = np.unique(letters, axis=0, return_inverse=True)[1]
    for name, folds in (("The data's ten folds", given_folds), ("Ten folds that share no spelling", spelling % 10)):
        errors = np.zeros((10, 3))
        for fold in range(10):
            is_test = folds == fold
            chain, independent = learn_recognisers(pixels[~is_test], letters[~is_test])
            errors[fold] = [
                infer(model, pixels[is_test], task, truth=letters[is_test])["row_errors"].sum().item()
                for model, task in ((independent, "map"), (chain, "map"), (chain, "marginals"))
            ]
        one_by_one, viterbi, marginals = errors.sum(axis=0) / (letters >= 0).sum()
        print(
            f"{name}: letters wrong one by one {one_by_one:.1%}, by Viterbi {viterbi:.1%}, by marginals "
            f"{marginals:.1%}; Viterbi is ahead in {(errors[:, 1] < errors[:, 0]).sum()} folds"
        )


def senate():
    """Predicting hidden votes, in five folds of roll calls. In the held-out fold, a fifth of the votes are hidden."""
    with scratch() as folder:
        table = hdscale.ingest(DATA / "votes" / "S109_votes.csv", folder / "votes").compute()
    votes = np.where(table.values, table.values, np.nan)
    party = table["party"].values
    is_hidden = (np.random.default_rng(0).random(votes.shape) < 0.2) & ~np.isnan(votes)
    visible = np.where(is_hidden, np.nan, votes)
    hidden = np.where(is_hidden, votes, np.nan)
    # A tie, or a party of one, follows the chamber.
    majority = np.nan_to_num(visible) @ ((party[:, None] == party) + 1e-3)
    errors = Counter({"the party's majority": (np.sign(majority) != votes)[is_hidden].sum()})
    scores = defaultdict(list)
    for fold in range(5):
        is_test = np.arange(len(votes)) % 5 == fold
        for name, model in _fit_vote_models(votes[~is_test]):
            errors[name] += infer(model, visible[is_test], truth=hidden[is_test])["row_errors"].sum().item()
            scores[name].append(hdscale.pseudo_likelihood(model, votes[is_test]).attrs["pseudo_likelihood"])
    for name, count in errors.items():
        score = f", pseudo-likelihood {np.mean(scores[name]):.3f}" if name in scores else ""
        print(f"Of {is_hidden.sum():,} hidden votes, {count / is_hidden.sum():.2%} wrong by {name}{score}")


def _fit_vote_models(votes):
    for name, options in (("the default graph", {}), ("the OR rule, refitted", {"rule": "or", "refit": True})):
        fit = hdscale.select_graph(votes, **options)
        yield f"{name}, fields by means", hdscale.joint_model(fit)
        yield f"{name}, fields by data", hdscale.joint_model(fit, votes)


if __name__ == "__main__":
    warnings.simplefilter("ignore", hdscale.HdscaleWarning)
    run(chains, decoding, out_of_core, error_rates, uai, denoising, handwriting, senate)
