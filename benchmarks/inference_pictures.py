"""Draw the pictures in the manual's three worked uses of inference."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from harness import HERE, run
from inference import error_rates, learn_recognisers, load_words, make_scenes
from PIL import Image

import hdscale

BLUE, ORANGE = "#0072b2", "#d55e00"


def _save(figure, name):
    """Save the picture with a small palette, which keeps the file small."""
    path = HERE.parent / "docs" / "pictures" / f"{name}.png"
    figure.savefig(path, dpi=90)
    Image.open(path).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)


def grid():
    """The evidence, the answer and the truth of each scene."""
    figure, axes = plt.subplots(3, 3, figsize=(7.2, 5.6), layout="constrained")
    for row, (name, scene) in zip(axes, make_scenes().items(), strict=True):
        found = hdscale.infer(scene.model, costs=scene.costs, task="map")["assignment"].values
        limits = {"vmin": 0, "vmax": scene.model.attrs["states"] - 1}
        is_stereo = name == "Stereo"
        row[0].imshow(scene.observed, "gray", **({} if is_stereo else limits))
        row[0].set_ylabel(f"{name} (left view)" if is_stereo else name)
        colours = plt.get_cmap("viridis" if is_stereo else "gray").with_extremes(under="white")
        for ax, image in zip(row[1:], (found.reshape(scene.truth.shape), scene.truth), strict=True):
            ax.imshow(image, colours, interpolation="nearest", **limits)
    for ax, title in zip(axes[0], ("Evidence", "Most probable states", "Truth"), strict=True):
        ax.set_title(title, fontsize=11)
    plt.setp(axes, xticks=[], yticks=[])
    _save(figure, "grid")


def handwriting():
    """Five held-out words, drawn at random, as each recogniser reads them."""
    pixels, letters, fold = load_words()
    chosen = np.random.default_rng(0).choice(np.flatnonzero((fold == 0) & (letters[:, 5] >= 0)), 5, replace=False)
    chain, independent = learn_recognisers(pixels[fold != 0], letters[fold != 0])
    readings = [hdscale.infer(model, pixels[chosen], "map")["assignment"].values for model in (independent, chain)]
    figure, ax = plt.subplots(figsize=(7.2, 2.7), layout="constrained")
    for row, word in enumerate(chosen):
        for step in np.flatnonzero(letters[word] >= 0):
            ax.imshow(
                pixels[word, step].reshape(16, 8), "gray_r", extent=(step, step + 0.8, row + 0.85, row), aspect="auto"
            )
            for column, reading in enumerate(readings):
                is_wrong = reading[row, step] != letters[word, step]
                style = {
                    "color": ORANGE if is_wrong else "black",
                    "weight": "bold" if is_wrong else None,
                    "family": "monospace",
                }
                ax.text(14 + 8 * column + 0.52 * step, row + 0.6, chr(ord("a") + reading[row, step]), size=13, **style)
    for x, title in ((0, "Written"), (14, "Letter by letter"), (22, "With the chain")):
        ax.text(x, -0.3, title, size=11)
    ax.set(xlim=(0, 29.5), ylim=(5, -0.8))
    ax.axis("off")
    _save(figure, "handwriting")


def ldpc():
    """Frame error rates beside the published curves."""
    figure, ax = plt.subplots(figsize=(6, 3.4), layout="constrained")
    names = "MacKay 8000, 20 iterations", "WiMAX 576, 100 iterations"
    for name, points, colour in zip(names, error_rates().values(), (BLUE, ORANGE), strict=True):
        decibels, published, ours = np.transpose(points)
        ax.semilogy(decibels, published, color=colour, label=f"{name}: published")
        ax.semilogy(decibels, ours, "o", color=colour, markerfacecolor="white", label="hdscale")
    ax.set(xlabel="Eb/N0 (dB)", ylabel="Frame error rate")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False, fontsize=9)
    _save(figure, "ldpc")


if __name__ == "__main__":
    warnings.simplefilter("ignore", hdscale.HdscaleWarning)
    run(grid, handwriting, ldpc)
