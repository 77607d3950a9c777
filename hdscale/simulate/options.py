"""The declarations of the simulations and of their options."""

from collections.abc import Mapping
from typing import Any

import hdscale
from hdscale.declarations.functions import Function
from hdscale.declarations.options import Option, Options, option
from hdscale.declarations.shared import MEMORY_LIMIT, RESULT, SEED
from hdscale.declarations.values import Choice, Count, Flag, Number, Output
from hdscale.errors import InputError

GRAPHS_WITH_EDGES = ("chain", "cycle", "grid", "star", "random", "clique")
# The Gibbs sweeps for each sample: on a standard graph, and on a given model, whose edges may be stronger.
GRAPH_SWEEPS = 60
MODEL_SWEEPS = 500


class GraphOptions(Options):
    """A standard graph whose edges all have the same size, and how many samples to draw from it."""

    samples: int = option(Count(), "The number of samples, which are the rows.", default=1000)
    nodes: int = option(Count(), "The number of nodes, which are the columns.", default=50)
    graph: str = option(Choice(*GRAPHS_WITH_EDGES, "independent"), "The shape of the graph.", default="random")
    degree: int = option(
        Count(),
        "The mean degree of a random graph, or the degree of each star's hub or of each clique's members.",
        default=3,
    )
    weight: float = option(Number(), "The size of every edge's coupling.", default=0.4)
    mixed_signs: bool = option(Flag(), "Give the edges random signs. Otherwise all are positive.", default=True)
    seed: int = SEED


class GaussianOptions(GraphOptions):
    """The same for Gaussian samples, whose edges must be weaker."""

    weight: float = option(Number(), "The size of every edge's partial correlation.", default=0.2)


class RatingsOptions(Options):
    """The size and the structure of a matrix of ratings."""

    rows: int = option(Count(), "The number of rows, or users.", default=2000)
    columns: int = option(Count(), "The number of columns, or items.", default=500)
    entries: int = option(Count(), "The number of ratings to train on.", default=100_000)
    rank: int = option(Count(), "The rank of the low-rank part.", default=10)
    noise: float = option(Number(at_least=0, at_most=1e6), "The standard deviation of the noise.", default=0.7)
    skew: float = option(
        Number(at_least=0, at_most=2),
        "How uneven the rows' and columns' numbers of ratings are: 0 is even, and 1 is about as uneven as Netflix's.",
        default=1.0,
    )
    stars: bool = option(Flag(), "Round the ratings to whole numbers from 1 to 5.", default=True)
    held_out: float = option(
        Number(at_least=0, at_most=2), "The number of further ratings to test on, as a share of `entries`.", default=0.1
    )
    seed: int = SEED

    def __post_init__(self) -> None:
        most = self.rows * self.max_per_row
        if not self.rows <= self.entries <= most:
            raise InputError(f"entries must be between {self.rows:,} and {most:,} for this shape, not {self.entries:,}")

    @property
    def max_per_row(self) -> int:
        """The most training ratings in a row. With its held-out ones, they leave a tenth of the columns unrated."""
        return int(0.9 * self.columns / (1 + self.held_out))


class LowRankSparseOptions(Options):
    """The size of a low-rank matrix, and how it is corrupted."""

    rows: int = option(Count(), "The number of rows.", default=1000)
    columns: int = option(Count(), "The number of columns.", default=200)
    rank: int = option(Count(), "The rank of the low-rank part.", default=5)
    outliers: float = option(
        Number(at_least=0, at_most=1), "The share of the entries, columns or rows that are corrupted.", default=0.1
    )
    size: float = option(Number(at_least=0), "The largest error that is added to a corrupted entry.", default=10.0)
    noise: float = option(Number(at_least=0), "The standard deviation of the noise in every entry.", default=0.0)
    condition: float = option(
        Number(), "About how many times the low-rank part's first singular value exceeds its last.", default=1.0
    )
    sparsity: str = option(
        Choice("entries", "columns", "rows"),
        "Whether scattered entries, whole columns or whole rows are corrupted.",
        default="entries",
    )
    seed: int = SEED


class StereoOptions(Options):
    """The size, the depth and the noise of a pair of views."""

    height: int = option(Count(), "The number of rows of pixels.", default=120)
    width: int = option(Count(at_least=2), "The number of columns of pixels.", default=160)
    disparities: int = option(Count(at_least=2), "One more than the largest shift between the views.", default=16)
    noise: float = option(Number(at_least=0), "The standard deviation of the noise, in grey levels.", default=8.0)
    seed: int = SEED


def _store(meaning: str) -> Option:
    return option(Output(), meaning, default=None)


def _model(meaning: str) -> Option:
    return option(RESULT, meaning, argument="MODEL")


def _describe_data(simulation: Any) -> list[str]:
    return hdscale.summarise(simulation.data)[:1]


def _simulation(
    name: str, purpose: str, *, own: Mapping[str, Option], returns: str, group: type[Options] | None = None
) -> Function:
    out = option(Output(), "The Zarr store to write the data to.", default=None, flags=("-o", "--out"))
    return Function(
        name=f"simulate.{name}",
        command=f"simulate {name.replace('_', '-')}",
        purpose=purpose,
        groups=[group] if group else [],
        own={"out": out, **own, "memory_limit": MEMORY_LIMIT},
        returns=f"Simulation: {returns}",
        must_write=True,
        describe=_describe_data,
    )


_TRUTH = _store("The Zarr store to write the truth to.")
_TRUTH_TO = _store("The Zarr store to write the hidden states to, as a matrix.")
_EDGES = "`truth` has each edge's `source`, `target` and `weight`."

ISING = _simulation(
    "ising",
    "Draw binary samples from an Ising model.",
    group=GraphOptions,
    own={
        "model": option(
            RESULT,
            "A fitted graph or any Ising model to draw from, with its fields, instead of a standard graph.",
            default=None,
        ),
        "sweeps": option(
            Count(),
            "The number of Gibbs sweeps for each sample, if the graph has cycles.",
            default=None,
            if_unset=f"{GRAPH_SWEEPS}, or {MODEL_SWEEPS} for a `model`",
        ),
        "truth": _TRUTH,
    },
    returns=f"`data` holds samples by nodes, as -1 and +1. {_EDGES} For a `model` it also has each node's `field`.",
)
GAUSSIAN = _simulation(
    "gaussian",
    "Draw samples from a Gaussian graphical model.",
    group=GaussianOptions,
    own={"truth": _TRUTH},
    returns=f"`data` holds samples by nodes. {_EDGES}",
)
RATINGS = _simulation(
    "ratings",
    "Draw ratings, of which some users and items have far more than others.",
    group=RatingsOptions,
    own={"held_out_to": _store("The Zarr store to write the held-out ratings to."), "truth": _TRUTH},
    returns="`data` holds the ratings to train on and `held_out` those to test on, with NaN for the rest. `truth` has "
    "the factors `left` and `right`, `row_offset` and `column_offset`.",
)
LOW_RANK_SPARSE = _simulation(
    "low_rank_sparse",
    "Draw a low-rank matrix with outliers.",
    group=LowRankSparseOptions,
    own={"truth": _TRUTH},
    returns="`data` holds the corrupted matrix. `truth` has the factors `left` and `right`, and the flags "
    "`row_outlier` and `column_outlier`.",
)
SEQUENCES = _simulation(
    "sequences",
    "Draw what a hidden Markov chain emits.",
    own={
        "model": _model("A chain, as from `chain_model` or `learn_chain`."),
        "samples": option(Count(), "The number of sequences.", default=1000),
        "length": option(Count(), "The number of steps in each, unless the model has its own length.", default=100),
        "truth_to": _TRUTH_TO,
        "seed": SEED,
    },
    returns="`data` holds one emitted sequence in each row. `truth` has the hidden `states`.",
)
TRANSMISSION = _simulation(
    "transmission",
    "Send random codewords of a code through its channel.",
    own={
        "model": _model("A code, as from `code_model`."),
        "frames": option(Count(), "The number of codewords.", default=1000),
        "truth_to": _TRUTH_TO,
        "seed": SEED,
    },
    returns="`data` holds one received word in each row. `truth` has the bits that were sent, as `states`.",
)
PICTURE = _simulation(
    "picture",
    "Draw a picture of discs and boxes, under the noise of a grid model.",
    own={
        "model": _model("A grid, as from `grid_model`."),
        "height": option(Count(), "The number of rows of pixels, unless the model has its own shape.", default=128),
        "width": option(Count(), "The number of columns of pixels, unless the model has its own shape.", default=128),
        "truth_to": _TRUTH_TO,
        "seed": SEED,
    },
    returns="`data` holds the noisy picture. `truth` has the clean one, as `states`.",
)
STEREO = _simulation(
    "stereo",
    "Draw a left and a right view of textured shapes at several depths.",
    group=StereoOptions,
    own={"truth_to": _TRUTH_TO},
    returns="`data` holds the two views, in grey levels from 0 to 255. `truth` has each pixel's disparity as `states`.",
)

FUNCTIONS = (ISING, GAUSSIAN, RATINGS, LOW_RANK_SPARSE, SEQUENCES, TRANSMISSION, PICTURE, STEREO)
