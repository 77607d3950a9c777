"""Draw the pictures in the manual's three worked uses of inference."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from harness import HERE, run
from inference import error_rates, recognisers, scenes, words
from PIL import Image

import hdscale

BLUE, ORANGE = "#0072b2", "#d55e00"


def _save(figure, name):
    figure.savefig(path := HERE.parent / "docs" / "pictures" / f"{name}.png", dpi=90)
    Image.open(path).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)


def grid():
    figure, axes = plt.subplots(3, 3, figsize=(7.2, 5.6), layout="constrained")
    for row, (name, (model, seen, costs, truth)) in zip(axes, scenes().items(), strict=True):
        found = hdscale.infer(model, costs=costs, task="map")["assignment"].values.reshape(truth.shape)
        colours = plt.get_cmap("viridis" if name == "Stereo" else "gray").with_extremes(under="white")
        row[0].imshow(seen, "gray", **{} if name == "Stereo" else {"vmin": 0, "vmax": model.attrs["states"] - 1})
        for ax, image in zip(row[1:], (found, truth), strict=True):
            ax.imshow(image, colours, vmin=0, vmax=model.attrs["states"] - 1, interpolation="nearest")
        row[0].set_ylabel(name + " (left view)" * (name == "Stereo"))
    for ax, title in zip(axes[0], ("Evidence", "Most probable states", "Truth"), strict=True):
        ax.set_title(title, fontsize=11)
    plt.setp(axes, xticks=[], yticks=[])
    _save(figure, "grid")


def handwriting():
    """Held-out words drawn at random, not picked."""
    pixels, letters, fold = words()
    chosen = np.random.default_rng(0).choice(np.flatnonzero((fold == 0) & (letters[:, 5] >= 0)), 5, replace=False)
    models = recognisers(pixels[fold != 0], letters[fold != 0])
    readings = [hdscale.infer(model, pixels[chosen], "map")["assignment"].values for model in models[::-1]]
    figure, ax = plt.subplots(figsize=(7.2, 2.7), layout="constrained")
    for row, word in enumerate(chosen):
        for step in np.flatnonzero(letters[word] >= 0):
            ax.imshow(
                pixels[word, step].reshape(16, 8), "gray_r", extent=(step, step + 0.8, row + 0.85, row), aspect="auto"
            )
            for way, reading in enumerate(readings):
                wrong = reading[row, step] != letters[word, step]
                style = {
                    "color": ORANGE if wrong else "black",
                    "weight": "bold" if wrong else None,
                    "family": "monospace",
                }
                ax.text(14 + 8 * way + 0.52 * step, row + 0.6, chr(97 + reading[row, step]), size=13, **style)
    for x, title in ((0, "Written"), (14, "Letter by letter"), (22, "With the chain")):
        ax.text(x, -0.3, title, size=11)
    ax.set(xlim=(0, 29.5), ylim=(5, -0.8))
    ax.axis("off")
    _save(figure, "handwriting")


def ldpc():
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
