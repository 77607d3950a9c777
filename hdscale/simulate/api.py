"""The public functions that simulate data."""

from typing import Literal

from hdscale.declarations.public import public
from hdscale.declarations.shared import Location, Result, Size
from hdscale.inference.fitted_graphs import as_model
from hdscale.inference.models import shape_of
from hdscale.simulate.graphs import simulate_gaussian, simulate_ising, simulate_ising_model
from hdscale.simulate.hidden_states import make_codeword_drawer, make_path_drawer, open_model, simulate_evidence
from hdscale.simulate.low_rank import simulate_low_rank_sparse
from hdscale.simulate.options import (
    GAUSSIAN,
    GRAPH_SWEEPS,
    ISING,
    LOW_RANK_SPARSE,
    MODEL_SWEEPS,
    PICTURE,
    RATINGS,
    SEQUENCES,
    STEREO,
    TRANSMISSION,
    GaussianOptions,
    GraphOptions,
    LowRankSparseOptions,
    RatingsOptions,
    StereoOptions,
)
from hdscale.simulate.output import Outputs, RatingsSimulation, Simulation
from hdscale.simulate.scenes import draw_clean_picture, simulate_stereo
from hdscale.simulate.sparse_ratings import simulate_ratings


@public(ISING)
def ising(
    samples: int = 1000,
    nodes: int = 50,
    *,
    graph: Literal["chain", "cycle", "grid", "star", "random", "clique", "independent"] = "random",
    degree: int = 3,
    weight: float = 0.4,
    mixed_signs: bool = True,
    model: Result | None = None,
    sweeps: int | None = None,
    out: Location | None = None,
    truth: Location | None = None,
    memory_limit: Size | None = None,
    seed: int = 0,
) -> Simulation:
    """Draw samples of -1 and +1, with `P(x)` in proportion to `exp(sum over edges of weight * x_s * x_t)`.

    The samples are exact if the graph has no cycles. Otherwise each is the end of its own Gibbs chain.

    Examples
    --------
    >>> import hdscale
    >>> simulated = hdscale.simulate.ising(200, 4, graph="chain", mixed_signs=False)
    >>> simulated.data.shape
    (200, 4)
    >>> simulated.truth["weight"].values.tolist()
    [0.4, 0.4, 0.4]
    """
    options = GraphOptions.from_arguments(locals())
    outputs = Outputs(data=out, truth=truth)
    if model is None:
        return simulate_ising(options, sweeps or GRAPH_SWEEPS, outputs, memory_limit)
    return simulate_ising_model(as_model(model), options, sweeps or MODEL_SWEEPS, outputs, memory_limit)


@public(GAUSSIAN)
def gaussian(
    samples: int = 1000,
    nodes: int = 50,
    *,
    graph: Literal["chain", "cycle", "grid", "star", "random", "clique", "independent"] = "random",
    degree: int = 3,
    weight: float = 0.2,
    mixed_signs: bool = True,
    out: Location | None = None,
    truth: Location | None = None,
    memory_limit: Size | None = None,
    seed: int = 0,
) -> Simulation:
    """Draw Gaussian samples of mean zero, whose partial correlations are the edges' weights.

    With W the matrix of the weights, the precision matrix is `I - W`.

    Examples
    --------
    >>> import numpy as np
    >>> import hdscale
    >>> samples = hdscale.simulate.gaussian(20_000, 2, graph="chain", weight=0.5, mixed_signs=False).data.values
    >>> np.linalg.inv(np.cov(samples.T)).round(1).tolist()
    [[1.0, -0.5], [-0.5, 1.0]]
    """
    options = GaussianOptions.from_arguments(locals())
    return simulate_gaussian(options, Outputs(data=out, truth=truth), memory_limit)


@public(RATINGS)
def ratings(
    rows: int = 2000,
    columns: int = 500,
    entries: int = 100_000,
    *,
    rank: int = 10,
    noise: float = 0.7,
    skew: float = 1.0,
    stars: bool = True,
    held_out: float = 0.1,
    out: Location | None = None,
    held_out_to: Location | None = None,
    truth: Location | None = None,
    memory_limit: Size | None = None,
    seed: int = 0,
) -> RatingsSimulation:
    """Draw ratings to train on and others to test on, of which some users and items have far more than others.

    A rating is 3.5, plus its row's and its column's offsets, plus its entry of `left @ right.T`, plus Gaussian noise.

    Examples
    --------
    >>> import hdscale
    >>> simulated = hdscale.simulate.ratings(100, 40, 1000)
    >>> values = simulated.data.to_series().dropna()
    >>> len(values), sorted(set(values))
    (1000, [1.0, 2.0, 3.0, 4.0, 5.0])
    """
    options = RatingsOptions.from_arguments(locals())
    return simulate_ratings(options, Outputs(data=out, held_out=held_out_to, truth=truth), memory_limit)


@public(LOW_RANK_SPARSE)
def low_rank_sparse(
    rows: int = 1000,
    columns: int = 200,
    *,
    rank: int = 5,
    outliers: float = 0.1,
    size: float = 10.0,
    noise: float = 0.0,
    condition: float = 1.0,
    sparsity: Literal["entries", "columns", "rows"] = "entries",
    out: Location | None = None,
    truth: Location | None = None,
    memory_limit: Size | None = None,
    seed: int = 0,
) -> Simulation:
    """Draw a low-rank matrix with outliers.

    It is `left @ right.T`, whose entries have variance 1, plus Gaussian noise. Each corrupted entry also has an error
    that is uniform between `-size` and `size`.

    Examples
    --------
    >>> import hdscale
    >>> simulated = hdscale.simulate.low_rank_sparse(100, 20, rank=2, sparsity="rows", outliers=0.05)
    >>> simulated.truth["left"].shape, int(simulated.truth["row_outlier"].sum())
    ((100, 2), 5)
    """
    options = LowRankSparseOptions.from_arguments(locals())
    return simulate_low_rank_sparse(options, Outputs(data=out, truth=truth), memory_limit)


@public(SEQUENCES)
def sequences(
    model: Result,
    samples: int = 1000,
    length: int = 100,
    *,
    out: Location | None = None,
    truth_to: Location | None = None,
    memory_limit: Size | None = None,
    seed: int = 0,
) -> Simulation:
    """Draw paths of a hidden Markov chain, and what the chain emits along them.

    Examples
    --------
    >>> import hdscale
    >>> chain = hdscale.chain_model([[0.9, 0.1], [0.1, 0.9]], emission=[[0.8, 0.2], [0.2, 0.8]])
    >>> simulated = hdscale.simulate.sequences(chain, samples=100, length=50)
    >>> is_wrong = simulated.data.values != simulated.truth["states"].values
    >>> is_wrong.shape, round(float(is_wrong.mean()), 1)
    ((100, 50), 0.2)
    """
    outputs = Outputs(data=out, states=truth_to)
    chain = open_model(model, "chain")
    (length,) = shape_of(chain) or (length,)
    draw_paths = make_path_drawer(chain, length, seed)
    return simulate_evidence(
        chain, draw_paths, (samples, length), seed=seed, outputs=outputs, memory_limit=memory_limit
    )


@public(TRANSMISSION)
def transmission(
    model: Result,
    frames: int = 1000,
    *,
    out: Location | None = None,
    truth_to: Location | None = None,
    memory_limit: Size | None = None,
    seed: int = 0,
) -> Simulation:
    """Draw uniformly random codewords of a code, and send them through the code's channel.

    Examples
    --------
    >>> import hdscale
    >>> code = hdscale.code_model([[1, 1, 0, 1], [0, 1, 1, 1]], flip=0.1)
    >>> simulated = hdscale.simulate.transmission(code, frames=100)
    >>> is_flipped = simulated.data.values != simulated.truth["states"].values
    >>> round(float(is_flipped.mean()), 1)
    0.1
    """
    outputs = Outputs(data=out, states=truth_to)
    code = open_model(model, "code")
    shape = (frames, code.attrs["shape"][0])
    draw_codewords = make_codeword_drawer(code, seed)
    return simulate_evidence(code, draw_codewords, shape, seed=seed, outputs=outputs, memory_limit=memory_limit)


@public(PICTURE)
def picture(
    model: Result,
    height: int = 128,
    width: int = 128,
    *,
    out: Location | None = None,
    truth_to: Location | None = None,
    memory_limit: Size | None = None,
    seed: int = 0,
) -> Simulation:
    """Draw a picture of discs and boxes in the states of a grid model, and add the model's noise to it.

    Examples
    --------
    >>> import hdscale
    >>> grid = hdscale.grid_model(2, flip=0.1)
    >>> simulated = hdscale.simulate.picture(grid, height=60, width=80)
    >>> is_flipped = simulated.data.values != simulated.truth["states"].values
    >>> is_flipped.shape, round(float(is_flipped.mean()), 1)
    ((60, 80), 0.1)
    """
    outputs = Outputs(data=out, states=truth_to)
    grid = open_model(model, "grid")
    height, width = shape_of(grid) or (height, width)
    clean = draw_clean_picture((height, width), grid.attrs["states"], seed, memory_limit)
    return simulate_evidence(
        grid, clean.__getitem__, (height, width), seed=seed, outputs=outputs, memory_limit=memory_limit
    )


@public(STEREO)
def stereo(
    height: int = 120,
    width: int = 160,
    *,
    disparities: int = 16,
    noise: float = 8.0,
    out: Location | None = None,
    truth_to: Location | None = None,
    memory_limit: Size | None = None,
    seed: int = 0,
) -> Simulation:
    """Draw a left and a right view of textured discs and boxes at several depths, with Gaussian noise.

    A pixel of the left view lies further to the left in the right view, by its disparity. The true disparity is -1
    where the pixel is hidden in the right view, or falls outside it.

    Examples
    --------
    >>> import hdscale
    >>> scene = hdscale.simulate.stereo(30, 40, disparities=8)
    >>> dict(scene.data.sizes)
    {'view': 2, 'y': 30, 'x': 40}
    >>> int(scene.truth["states"].max())
    7
    """
    options = StereoOptions.from_arguments(locals())
    return simulate_stereo(options, Outputs(data=out, states=truth_to), memory_limit)
