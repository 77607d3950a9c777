"""Data with known truth. With `out`, they are streamed to a store, at any size."""

from hdscale.simulate.graphs import gaussian, ising
from hdscale.simulate.matrices import low_rank_sparse, ratings
from hdscale.simulate.output import Simulation
from hdscale.simulate.signals import picture, sequences, stereo, transmission

__all__ = [
    "Simulation",
    "gaussian",
    "ising",
    "low_rank_sparse",
    "picture",
    "ratings",
    "sequences",
    "stereo",
    "transmission",
]
