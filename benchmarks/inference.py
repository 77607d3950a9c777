"""infer beside its peers and against published answers. `chains` and `decoding` are the timings."""

import re
import runpy
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from harness import DATA, HERE, best_time, compare, measured, peer, run, scratch

import hdscale
from hdscale import infer, simulate

theirs = partial(peer, "peers", "with_messages.py")


def chains():
    for count, length, states in ((1000, 1000, 26), (1000, 1000, 4), (50_000, 10, 26), (64, 500, 128)):
        rng = np.random.default_rng(0)
        start, transition, emission = (
            rng.dirichlet(np.ones(n), m) for n, m in ((states, None), (states, states), (30, states))
        )
        build = partial(hdscale.chain_model, transition, start=start, emission=emission)
        symbols = simulate.sequences(build(), count, length).data.values
        (summing, found), (maximising, best) = (
            best_time(partial(_solved, build, symbols, task)) for task in ("marginals", "map")
        )
        other = theirs("hmmlearn", start=start, transition=transition, emission=emission, symbols=symbols)
        (logs, scaling, viterbi), name = other["seconds"], f"{count:,} chains x {length:,} steps x {states} states"
        error = abs(found["marginal"].values[..., 0].ravel() - other["first_state"]).max()
        peers = {"hmmlearn with scaling": scaling, "with logarithms, its default": logs}
        compare(f"Forward-backward, {name}", summing, peers, f"Marginals differ by {error:.0e}")
        paths = best["assignment"].values, other["path"].astype(int).reshape(count, length)
        scores = [
            np.log(start[x[:, 0]])
            + np.log(transition[x[:, :-1], x[:, 1:]]).sum(1)
            + np.log(emission[x, symbols]).sum(1)
            for x in paths
        ]
        compare(
            f"Viterbi, {name}", maximising, {"hmmlearn": viterbi}, f"Scores differ by {np.ptp(scores, 0).max():.0e}"
        )


def out_of_core():
    rng = np.random.default_rng(0)
    transition, emission = (rng.dirichlet(np.ones(count), 26) for count in (26, 30))
    with scratch() as folder:
        model, symbols, out = (folder / f"{name}.zarr" for name in ("model", "symbols", "marginals"))
        simulate.sequences(hdscale.chain_model(transition, emission=emission, out=model), 20_000, 1000, out=symbols)
        peak = measured("infer", model, "--evidence", symbols, "-o", out, "--memory-limit", "600MiB", "-q")[1]
        print(
            f"{hdscale.open_result(out)['marginal'].nbytes / 1e9:.1f} GB of marginals in 600 MiB: peak {peak:.0f} MiB"
        )


def _solved(build, evidence, task, **options):
    return infer(build(), evidence, task, **options)


def decoding():
    for name, frames, flip in (
        ("MACKAY_504_1008", 1000, 0.06),
        ("MACKAY_504_1008", 4000, 0.02),
        ("MACKAY_4000_8000", 200, 0.075),
        ("WIMAX_288_576", 2000, 0.06),
    ):
        build = partial(hdscale.code_model, DATA / "ldpc" / f"{name}.alist", flip=flip)
        made = simulate.transmission(code := build(), frames)
        received, sent = made.data.values, made.truth["states"].values
        ours, found = best_time(partial(_solved, build, received, "map", max_iter=50))
        other = theirs("ldpc", degrees=code["degree"], bits=code["scope"], received=received, flip=flip, iterations=50)
        errors = [
            (x.reshape(sent.shape) != sent).any(axis=1).sum() for x in (found["assignment"].values, other["decoded"])
        ]
        remark = "Frame errors: ours {}, theirs {}".format(*errors)
        compare(f"Decoding {name}, {frames:,} frames, {flip:.1%} flips", ours, {"ldpc": other["seconds"][0]}, remark)


def _published(table):
    """Eb/N0 in dB, frames and frame errors."""
    rows = (
        re.findall(r"[-+.\de]+", line)
        for line in (DATA / "ldpc" / table).read_text().splitlines()
        if "||" in line and line[0] != "#"
    )
    return [(float(row[1]), int(row[2]), int(row[4])) for row in rows]


def error_rates(least=4e-3):
    """The tables count errors in the message, half of the bits. Any half will do, as the channel treats all alike."""
    curves = {}
    for name, table, iterations in (
        ("MACKAY_4000_8000", "LDPC_N8000_K4000_flooding_SPA_i20_MacKay.txt", 20),
        ("WIMAX_288_576", "LDPC_N576_K288_flooding_SPA_i100_WiMAX.txt", 100),
    ):
        for seed, (decibels, tried, failed) in enumerate(row for row in _published(table) if row[2] >= least * row[1]):
            code = hdscale.code_model(DATA / "ldpc" / f"{name}.alist", noise=10 ** (-decibels / 20))
            made = simulate.transmission(code, frames := max(2000, tried), seed=seed)
            wrong = (
                infer(code, made.data, "map", max_iter=iterations)["assignment"].values != made.truth["states"].values
            )
            whole, ours = (part.any(axis=1).mean() for part in (wrong, wrong[:, : wrong.shape[1] // 2]))
            pooled = (failed + ours * frames) / (tried + frames)
            apart = (ours - failed / tried) / (np.sqrt(pooled * (1 - pooled) * (1 / tried + 1 / frames)) or 1)
            print(
                f"{name} at {decibels} dB, {frames:,} frames: {ours:.3g} ({whole:.3g} over all bits), published "
                f"{failed / tried:.3g}, {apart:+.1f} standard errors",
                flush=True,
            )
            curves.setdefault(name, []).append((decibels, failed / tried, ours))
    return curves


def uai():
    for path in sorted((DATA / "uai").glob("*.uai")):
        model = hdscale.read_model(path, evidence=f"{path}.evid")
        numbers = np.array(Path(f"{path}.MAR").read_text().split()[2:], float)
        states = model["states"].values
        published = np.delete(numbers, np.cumsum(states + 1) - states - 1)
        for method in ("auto", "exact", "loopy"):
            found, best = (infer(model, task=task, method=method) for task in ("marginals", "map"))
            error = abs(found["marginal"].values[np.arange(states.max()) < states[:, None]] - published)
            print(
                f"{path.stem}, {method}: {found.attrs['method']}, treewidth {found.attrs.get('treewidth')}, converged "
                f"{found.attrs['converged']}, error at most {error.max():.2g} and on average {error.mean():.2g}, log Z "
                f"{found.attrs['log_partition']:.2f}; best score {best.attrs['log_score']:.2f}, certified "
                f"{best.attrs['certified']}"
            )


def _energy(costs, pairwise, x):
    return (
        np.take_along_axis(costs, x[..., None], 2).sum()
        + pairwise[x[:, :-1], x[:, 1:]].sum()
        + pairwise[x[:-1], x[1:]].sum()
    )


def _shifted(costs):
    return costs - costs.min(axis=2, keepdims=True)


def denoising():
    for channel, smoothness in (
        ({"flip": 0.1}, 1),
        ({"flip": 0.2}, 1.2),
        ({"flip": 0.35}, 1.2),
        ({"noise": 1.0}, 1),
        ({"noise": 2.0}, 3),
    ):
        model = hdscale.grid_model(2, smoothness=smoothness, **channel)
        made = simulate.picture(model, 256, 256)
        y = made.data.values[..., None]
        if "flip" in channel:
            costs = (y != [0, 1]) * np.log(1 / channel["flip"] - 1)
        else:
            costs = _shifted((y.astype(float) - [0, 1]) ** 2 / (2 * channel["noise"] ** 2))
        best = infer(model, made.data, "map", truth=made.truth["states"])
        ours = _energy(costs, model["pairwise"].values, best["assignment"].values.reshape(256, 256))
        least = theirs("minimum_cut", costs=costs, smoothness=smoothness)["energy"][0]
        print(
            f"Binary, {channel}, smoothness {smoothness}: energy {ours:.1f}, minimum {least:.1f} "
            f"({ours / least - 1:.4%} above), certified {best.attrs['certified']} in {best.attrs['iterations']} "
            f"iterations, {best.attrs['error_rate']:.2%} wrong"
        )
    for name, (model, _, costs, truth) in list(scenes().items())[1:]:
        best, pairwise = infer(model, costs=costs, task="map", truth=truth), model["pairwise"].values
        other = theirs("expansion", costs=costs, pairwise=pairwise)["states"].astype(int)
        ours, expanded = (_energy(costs, pairwise, x.reshape(truth.shape)) for x in (best["assignment"].values, other))
        print(
            f"{name}: energy {ours:.1f}, alpha-expansion {expanded:.1f}, gap {best.attrs['gap']:.1e}; "
            f"{best.attrs['error_rate']:.2%} wrong, against "
            f"{(costs.argmin(2) != truth)[truth >= 0].mean():.0%} pixel by pixel"
        )


def scenes():
    """Those of pipelines/grid.yaml: each one's model, what is seen, its costs and the truth."""
    binary, grey = (
        hdscale.grid_model(2, smoothness=1.2, flip=0.2),
        hdscale.grid_model(16, smoothness=0.7, truncation=3, noise=2),
    )
    (flipped, bits), (noisy, levels), (pair, depth) = (
        (made.data.values, made.truth["states"].values)
        for made in (
            simulate.picture(binary, 120, 160),
            simulate.picture(grey, 120, 160, seed=1),
            simulate.stereo(seed=2),
        )
    )
    matching = _shifted(hdscale.stereo_costs(pair).values.astype(float))
    return {
        "Binary": (binary, flipped, np.log(4) * (flipped[..., None] != [0, 1]), bits),
        "16 grey levels": (grey, noisy, _shifted((noisy[..., None] - np.arange(16.0)) ** 2 / 8), levels),
        "Stereo": (hdscale.grid_model(16, smoothness=12, truncation=2), pair[0], matching, depth),
    }


def words():
    return runpy.run_path(HERE.parent / "pipelines" / "handwriting_words.py")["words"](DATA / "ocr" / "letters.npz")


def recognisers(pixels, letters):
    """The chain, and the same emissions with every letter drawn afresh by its frequency."""
    chain, frequency = hdscale.learn_chain(pixels, letters), np.bincount(letters[letters >= 0], minlength=26) + 1.0
    frequency /= frequency.sum()
    return chain, hdscale.chain_model(
        np.tile(frequency, (26, 1)), start=frequency, probabilities=chain["probabilities"]
    )


def handwriting():
    pixels, letters, fold = words()
    spelling = np.unique(letters, axis=0, return_inverse=True)[1]
    for name, folds in (("The data's ten folds", fold), ("Ten folds that share no spelling", spelling % 10)):
        errors = np.zeros((10, 3))
        for at in range(10):
            (chain, alone), test = recognisers(pixels[folds != at], letters[folds != at]), folds == at
            for way, (model, task) in enumerate(((alone, "map"), (chain, "map"), (chain, "marginals"))):
                errors[at, way] = infer(model, pixels[test], task, truth=letters[test])["row_errors"].sum()
        rates = errors.sum(axis=0) / (letters >= 0).sum()
        print(
            "{}: letters wrong one by one {:.1%}, by Viterbi {:.1%}, by marginals {:.1%};".format(name, *rates),
            f"Viterbi is ahead in {(errors[:, 1] < errors[:, 0]).sum()} folds",
        )


def senate():
    """Five folds of roll calls; in the held-out ones, a fifth of the votes are hidden."""
    with scratch() as folder:
        table = hdscale.ingest(DATA / "votes" / "S109_votes.csv", folder / "votes").compute()
    votes, party = np.where(table.values, table.values, np.nan), table["party"].values
    hidden = (np.random.default_rng(0).random(votes.shape) < 0.2) & (votes == votes)
    shown, wrong, scores = np.where(hidden, np.nan, votes), {}, {}
    # A tie, or a party of one, follows the chamber.
    majority = np.nan_to_num(shown) @ ((party[:, None] == party) + 1e-3)
    wrong["the party's majority"] = (np.sign(majority) != votes)[hidden].sum()
    for test in (np.arange(len(votes)) % 5 == at for at in range(5)):
        for name, options in (("the default graph", {}), ("the OR rule, refitted", {"rule": "or", "refit": True})):
            fit = hdscale.select_graph(votes[~test], **options)
            for fields, model in (
                ("means", hdscale.joint_model(fit)),
                ("data", hdscale.joint_model(fit, votes[~test])),
            ):
                found, key = (
                    infer(model, shown[test], truth=np.where(hidden, votes, np.nan)[test]),
                    f"{name}, fields by {fields}",
                )
                wrong[key] = wrong.get(key, 0) + found["row_errors"].sum().item()
                scores.setdefault(key, []).append(
                    hdscale.pseudo_likelihood(model, votes[test]).attrs["pseudo_likelihood"]
                )
    for name, count in wrong.items():
        score = f", pseudo-likelihood {np.mean(scores[name]):.3f}" if name in scores else ""
        print(f"Of {hidden.sum():,} hidden votes, {count / hidden.sum():.2%} wrong by {name}{score}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", hdscale.HdscaleWarning)
    run(chains, decoding, out_of_core, error_rates, uai, denoising, handwriting, senate)
