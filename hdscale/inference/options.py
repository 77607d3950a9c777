"""The declarations of this package's public functions and of their options."""

import math
from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Any

from hdscale.declarations.functions import Function
from hdscale.declarations.options import Options, option
from hdscale.declarations.shared import DATA, MEMORY_LIMIT, RESULT, RESULT_STORE, SEED
from hdscale.declarations.values import Choice, Count, Input, Number, Output, Several, Value
from hdscale.errors import InputError
from hdscale.inference.result import INFERENCE, MODEL, PSEUDO_LIKELIHOOD
from hdscale.readers.options import MatrixOptions


def _parse_numbers(given: Any) -> Any:
    """Turn each text that spells a number into that number, at any depth of lists and mappings."""
    if isinstance(given, list):
        return [_parse_numbers(item) for item in given]
    if isinstance(given, Mapping):
        return {key: _parse_numbers(value) for key, value in given.items()}
    return Number().parse(given)


class _Array(Input):
    """An array or its file. A pipeline may also write the array out, as lists."""

    def __init__(self, description: str = "an array or its path", metavar: str = "FILE") -> None:
        super().__init__(description, metavar)

    def parse(self, given: Any) -> Any:
        return given if isinstance(given, str) else _parse_numbers(given)


class _Numbers(_Array):
    """An array that may be small enough to write as one number, or as numbers with commas between them."""

    def __init__(self) -> None:
        super().__init__(metavar="FILE|NUMBER,...")

    def parse(self, given: Any) -> Any:
        if not isinstance(given, str):
            return super().parse(given)
        numbers = _parse_numbers(given.split(","))
        if any(isinstance(number, str) for number in numbers):
            return given
        return numbers if len(numbers) > 1 else numbers[0]

    def parse_flag(self, given: str) -> Any:
        parsed = self.parse(given)
        if isinstance(parsed, str) and "," in given and "/" not in given and not Path(given).exists():
            raise ValueError(f"{given!r} is neither numbers, as in 0,1.5, nor a file that exists")
        return parsed


class _Evidence(_Array):
    """Evidence in any form. On a command line it is a file, or pairs such as `rain=1,sprinkler=0`."""

    def __init__(self, description: str) -> None:
        super().__init__(description, "FILE|NAME=STATE,...")

    def parse_flag(self, given: str) -> Any:
        pairs = [part.rpartition("=") for part in given.split(",")]
        if not all(name for name, _, _ in pairs):
            return given
        states = _parse_numbers({name.strip(): state for name, _, state in pairs})
        if not any(isinstance(state, str) for state in states.values()):
            _refuse_contradictions([(name.strip(), state) for name, _, state in pairs])
            return states
        # A path may hold an equals sign too, as the folders of a partitioned table do.
        if "." in given or "/" in given or Path(given).exists():
            return given
        raise ValueError(f"{given!r} is not a file, and a state is a number from 0, as in rain=1")


def _refuse_contradictions(pairs: list[tuple[str, str]]) -> None:
    """Refuse a variable's name that comes twice with different states."""
    seen: dict[str, str] = {}
    for name, state in pairs:
        if name in seen and _parse_numbers(seen[name]) != _parse_numbers(state):
            raise ValueError(f"variable {name} is given both the states {seen[name]} and {state}; give only one")
        seen[name] = state


class _NumberOrInfinity(Number):
    """A number above 0, which may be infinite."""

    def convert(self, value: Any) -> float:
        return math.inf if isinstance(value, Real) and value == math.inf else super().convert(value)


class _Shape(Value):
    """A height and a width."""

    words_per_flag = 2
    _sides = Several(Count())

    def __init__(self) -> None:
        super().__init__("a height and a width, each a whole number from 1", "HEIGHT WIDTH")

    def convert(self, value: Any) -> tuple[int, ...]:
        sides = self._sides.convert(value)
        if len(sides) != 2:
            raise ValueError
        return sides

    def parse(self, given: Any) -> Any:
        return self._sides.parse(given)

    def parse_flag(self, given: tuple[str, str]) -> Any:
        if "," in given[0]:
            raise ValueError(
                f"put a space between the height and the width, as in --shape {given[0].replace(',', ' ')}"
            )
        return self.parse(list(given))


class InferenceOptions(Options):
    """What to find, by which algorithm, and when an iterative one stops."""

    task: str = option(
        Choice("marginals", "map"),
        "Whether to find each variable's probabilities (marginals) or the most probable joint state (map).",
        default="marginals",
    )
    method: str = option(
        Choice("auto", "exact", "loopy"),
        "Whether to solve a graph with cycles by variable elimination where that is cheap (auto), wherever it fits in "
        "memory (exact), or never (loopy).",
        default="auto",
    )
    max_iter: int | None = option(
        Count(),
        "The most sweeps over a graph with cycles.",
        default=None,
        if_unset="1,000, or 100 for a code, or 10,000 for a Gaussian model",
    )
    tol: float | None = option(
        Number(),
        "The change in a log message (marginals), or the relative duality gap (map), at which to stop. For a Gaussian "
        "model it is the relative residual of conjugate gradients. For a code's marginals it is the change in a bit's "
        "log odds; decoding (map) ignores it, and stops when every check holds.",
        default=None,
        if_unset="1e-6 for marginals and 1e-4 for map, or 1e-3 for a code, or 1e-10 for a Gaussian model",
    )
    damping: float | None = option(
        Number(at_least=0, at_most=0.99),
        "The share of its old value that a sum-product message keeps in each sweep.",
        default=None,
        if_unset="0.3, or 0 for a code",
    )
    seed: int = SEED

    @property
    def wants_marginals(self) -> bool:
        return self.task == "marginals"


class ChannelOptions(Options):
    """How the states of a grid or of a code are corrupted before they are observed."""

    noise: float | None = option(
        Number(),
        "The evidence is each state's level plus Gaussian noise of this standard deviation. A code's levels are +1 "
        "for a 0 and -1 for a 1.",
        default=None,
    )
    flip: float | None = option(
        Number(at_least=0, at_most=1),
        "The evidence is each state, changed to one of the others with this probability.",
        default=None,
    )

    def __post_init__(self) -> None:
        if self.noise is not None and self.flip is not None:
            raise InputError("give noise or flip, not both")


class GridOptions(ChannelOptions):
    """The size of a grid, and what it costs for neighbours to differ."""

    states: int | None = option(
        Count(at_least=2),
        "The number of states of a pixel.",
        default=None,
        if_unset="as many as `pairwise` or `levels` has, or else 2",
    )
    smoothness: float = option(
        Number(at_least=-math.inf), "The cost of each step between the states of two neighbours.", default=1.0
    )
    truncation: float = option(
        _NumberOrInfinity(), "Steps beyond this many cost no more. It may be infinite.", default=1.0
    )
    shape: tuple[int, int] | None = option(
        _Shape(), "The size of the grid, in pixels.", default=None, if_unset="that of the evidence or the costs"
    )


class ChainLearningOptions(Options):
    """How to estimate a hidden Markov chain from counts."""

    emission: str = option(
        Choice("auto", "symbols", "binary", "gaussian"),
        "What the data hold. With auto, one whole number for each step is a symbol, features that are all 0 or 1 are "
        "binary, and any others are Gaussian.",
        default="auto",
    )
    smoothing: float = option(
        Number(),
        "What is added to every count. Each Gaussian variance gets this many observations of the pooled variance.",
        default=1.0,
    )


class StereoOptions(Options):
    """Which matches between two views are tried, and the most that one can cost."""

    disparities: int = option(Count(at_least=2), "The number of shifts to try, from 0 pixels up.", default=16)
    cap: float = option(Number(), "The largest cost of a match, in grey levels.", default=20.0)


_MODEL_STORE = option(Output(), "The Zarr store to write the model to.", default=None, flags=("-o", "--out"))

INFER = Function(
    name="infer",
    command="infer",
    purpose="Find a model's marginals or its most probable states, given evidence.",
    groups=[InferenceOptions],
    own={
        "model": option(RESULT, "A model or a fitted graph. A path may also be a UAI or alist file.", argument="MODEL"),
        "evidence": option(
            _Evidence("a mapping, an array, a table or a path"),
            "The states of some variables, by name or in a UAI evidence file (.evid). Or a matrix of observed values, "
            "with NaN for unobserved: one case, or a batch with a case in each row. A chain also takes a list of "
            "sequences of different lengths.",
            default=None,
        ),
        "costs": option(
            _Array(),
            "Instead of a matrix of evidence, minus the log likelihood of each state, along a last dimension. A code "
            "also takes one log likelihood ratio, `log P(0) / P(1)`, for each bit.",
            default=None,
        ),
        "truth": option(
            _Array(), "The true states, shaped like the assignment, against which to count errors.", default=None
        ),
        "out": RESULT_STORE,
        "memory_limit": MEMORY_LIMIT,
    },
    reading=MatrixOptions,
    returns=INFERENCE,
    uses_cluster=True,
)

READ_MODEL = Function(
    name="read_model",
    command="read-model",
    purpose="Read and check a UAI or alist file, or a saved model.",
    own={
        "path": option(
            Input("a path or URL"),
            "A UAI factor graph, an alist parity-check matrix, or a saved model or fitted graph.",
            argument="PATH",
        ),
        "evidence": option(
            _Evidence("a mapping or a path"),
            "States to keep with the model, by the variables' names or in a UAI evidence file.",
            default=None,
        ),
        "out": _MODEL_STORE,
    },
    returns=MODEL,
)

TABLE_MODEL = Function(
    name="table_model",
    purpose="Make a discrete model from the tables of its factors.",
    own={
        "states": option(Value("a list of whole numbers"), "The number of states of each variable."),
        "factors": option(
            Value("a list of pairs, or a mapping"),
            "For each factor, the numbers of its variables, from 0, and a table with an axis for each of them.",
        ),
        "out": _MODEL_STORE,
    },
    returns=MODEL.narrowed(
        "A model of the family `tables`.", "states", "degree", "scope", "potential", "family", "shape"
    ),
)

CHAIN_MODEL = Function(
    name="chain_model",
    command="chain-model",
    purpose="Make a hidden Markov chain from its parameters.",
    own={
        "transition": option(
            _Numbers(),
            "A square matrix, whose row i has the probabilities of the state after i.",
            argument="TRANSITION",
        ),
        "start": option(
            _Numbers(), "The probabilities of the first state.", default=None, if_unset="they are all equal"
        ),
        "emission": option(
            _Numbers(), "For evidence of symbols, each symbol's probability, with a row for each state.", default=None
        ),
        "probabilities": option(
            _Numbers(),
            "For evidence of independent binary features, each one's probability of 1, with a row for each state.",
            default=None,
        ),
        "means": option(
            _Numbers(),
            "For evidence of independent Gaussian features, their means, with a row for each state.",
            default=None,
        ),
        "variances": option(
            _Numbers(), "The Gaussian features' variances: one for all, for each state, or for each mean.", default=None
        ),
        "length": option(
            Count(), "The number of steps.", default=None, if_unset="each sequence ends at its last observation"
        ),
        "out": _MODEL_STORE,
    },
    returns=MODEL.narrowed(
        "A model of the family `chain`, with the emission parameters that were given.",
        "start",
        "transition",
        "probabilities",
        "emission",
        "means",
        "variances",
        "family",
        "shape",
    ),
)

LEARN_CHAIN = Function(
    name="learn_chain",
    command="learn-chain",
    purpose="Fit a hidden Markov chain to sequences whose states are known.",
    groups=[ChainLearningOptions],
    own={
        "data": option(DATA, "The observations: sequence by step, or sequence by step by feature.", argument="DATA"),
        "states": option(
            _Array(),
            "The states, from 0, as sequence by step. NaN or -1 pads the shorter sequences.",
            argument="STATES",
        ),
        "out": _MODEL_STORE,
        "memory_limit": MEMORY_LIMIT,
    },
    reading=MatrixOptions,
    returns=MODEL.narrowed(
        "A model of the family `chain`, with the parameters of one sort of emission.",
        "start",
        "transition",
        "probabilities",
        "emission",
        "means",
        "variances",
        "family",
        "shape",
    ),
    uses_cluster=True,
)

GRID_MODEL = Function(
    name="grid_model",
    command="grid-model",
    purpose="Make an Ising, Potts or truncated linear grid, for images.",
    groups=[GridOptions],
    own={
        "pairwise": option(
            _Numbers(),
            "Instead of `smoothness` and `truncation`, any matrix of costs for a pixel's state and that of its "
            "neighbour to the right or below.",
            default=None,
        ),
        "levels": option(
            _Numbers(), "The value of each state before `noise` is added.", default=None, if_unset="0, 1, 2 and so on"
        ),
        "out": _MODEL_STORE,
    },
    returns=MODEL.narrowed(
        "A model of the family `grid`. It has `emission` with `flip`, and `means` and `variances` with `noise`.",
        "pairwise",
        "emission",
        "means",
        "variances",
        "family",
        "shape",
    ),
)

STEREO_COSTS = Function(
    name="stereo_costs",
    command="stereo-costs",
    purpose="Find the cost of each disparity at each pixel, from a left and a right view.",
    groups=[StereoOptions],
    own={
        "data": option(
            DATA, "The left and then the right view of a rectified pair, such as two image files.", argument="DATA..."
        ),
        "out": option(Output(), "The Zarr store to write the costs to.", default=None, flags=("-o", "--out")),
        "memory_limit": MEMORY_LIMIT,
    },
    reading=MatrixOptions,
    returns="xarray.DataArray: The costs, as a lazy array of height by width by disparity, which `infer` takes.",
    must_write=True,
)

CODE_MODEL = Function(
    name="code_model",
    command="code-model",
    purpose="Make a parity-check code, with the channel that it is sent through.",
    groups=[ChannelOptions],
    own={
        "checks": option(
            _Array("a matrix, a Dataset or a path"),
            "A dense or sparse matrix of 0 and 1 with a row for each check, an alist file, or another code.",
            argument="CHECKS",
        ),
        "out": _MODEL_STORE,
    },
    returns=MODEL.narrowed(
        "A model of the family `code`. It has `emission` with `flip`, and `means` and `variances` with `noise`.",
        "degree",
        "scope",
        "emission",
        "means",
        "variances",
        "family",
        "shape",
    ),
)

ISING_MODEL = Function(
    name="ising_model",
    command="ising-model",
    purpose="Make an Ising model from its couplings and fields.",
    own={
        "couplings": option(
            _Numbers(),
            "A dense or sparse symmetric matrix with a zero diagonal. A DataFrame's columns name the variables.",
            argument="COUPLINGS",
        ),
        "fields": option(_Numbers(), "The field of each node, or one number for them all.", default=0.0),
        "out": _MODEL_STORE,
    },
    returns=MODEL.narrowed(
        "A model of the family `ising`.",
        "source",
        "target",
        "weight",
        "field",
        "negative_level",
        "positive_level",
        "variable",
        "family",
        "shape",
    ),
)

JOINT_MODEL = Function(
    name="joint_model",
    command="joint-model",
    purpose="Turn a fitted Ising or Gaussian graph into a joint distribution.",
    own={
        "fit": option(RESULT, "A result of `select_graph`.", argument="GRAPH"),
        "data": option(
            DATA,
            "Samples to which an Ising model's fields are fitted, by pseudo-likelihood.",
            default=None,
            if_unset="the fields are fitted to the nodes' means, which the graph records",
            argument="DATA...",
        ),
        "out": _MODEL_STORE,
        "memory_limit": MEMORY_LIMIT,
    },
    reading=MatrixOptions,
    returns=MODEL,
    uses_cluster=True,
)

SCORE_PSEUDO_LIKELIHOOD = Function(
    name="pseudo_likelihood",
    command="pseudo-likelihood",
    purpose="Score how well a graph predicts each value of new data from the rest of its row.",
    own={
        "model": option(RESULT, "An Ising or Gaussian model, or a fitted graph.", argument="MODEL"),
        "data": option(
            DATA, "A row for each sample. Columns are matched by name to nodes that have names.", argument="DATA..."
        ),
        "out": RESULT_STORE,
        "memory_limit": MEMORY_LIMIT,
    },
    reading=MatrixOptions,
    returns=PSEUDO_LIKELIHOOD,
    uses_cluster=True,
)

FUNCTIONS = (
    INFER,
    READ_MODEL,
    TABLE_MODEL,
    CHAIN_MODEL,
    LEARN_CHAIN,
    GRID_MODEL,
    STEREO_COSTS,
    CODE_MODEL,
    ISING_MODEL,
    JOINT_MODEL,
    SCORE_PSEUDO_LIKELIHOOD,
)
