"""The closed list of steps. Each is a function, whose signature gives the step's options and their types."""

import inspect
import types
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields
from functools import cache
from importlib import import_module
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

from pydantic import BeforeValidator, create_model

from hdscale.catalogue import all_functions
from hdscale.declarations.values import Output
from hdscale.execution.documents import Strict
from hdscale.readers.options import ReadOptions


class Kind(NamedTuple):
    """`home` is the module under `hdscale`, and `clustered` says whether the step has work for a cluster."""

    home: str
    function: str
    clustered: bool = False
    outputs: tuple[str, ...] = ("out",)

    def load(self) -> Callable[..., Any]:
        return getattr(import_module(f"hdscale{self.home and '.'}{self.home}"), self.function)


_LEGACY = {
    "ingest": Kind("", "ingest"),
    "graph": Kind("", "select_graph", True),
    "latent-graph": Kind("", "latent_graph", True),
    "graph-over-time": Kind("", "graph_over_time", True),
    "compare-graphs": Kind("", "compare_graphs", True),
    "complete": Kind("", "complete", True),
    "predict": Kind("", "predict"),
    "recommend": Kind("", "recommend", True),
    "evaluate": Kind("", "evaluate"),
    "fold-in": Kind("", "fold_in"),
    "fill": Kind("", "fill"),
    "decompose": Kind("", "decompose", True),
    "apply-background": Kind("", "apply_background", True),
    "robust-pca": Kind("", "robust_pca", True),
    "svd": Kind("", "partial_svd", True),
    "infer": Kind("", "infer", True),
    "pseudo-likelihood": Kind("", "pseudo_likelihood", True),
    "read-model": Kind("", "read_model"),
    "chain-model": Kind("", "chain_model"),
    "learn-chain": Kind("", "learn_chain"),
    "grid-model": Kind("", "grid_model"),
    "stereo-costs": Kind("", "stereo_costs"),
    "code-model": Kind("", "code_model"),
    "ising-model": Kind("", "ising_model"),
    "joint-model": Kind("", "joint_model", True),
    "export": Kind("", "export"),
    "report": Kind("", "report"),
    "simulate ising": Kind("simulate", "ising"),
    "simulate gaussian": Kind("simulate", "gaussian"),
    "simulate ratings": Kind("simulate", "ratings", outputs=("out", "held_out_to")),
    "simulate low-rank-sparse": Kind("simulate", "low_rank_sparse"),
    **{
        f"simulate {name}": Kind("simulate", name, outputs=("out", "truth_to"))
        for name in ("sequences", "transmission", "picture", "stereo")
    },
    "reproduce": Kind("", "reproduce", True, ("out", "figure")),
    "power": Kind("", "power", True, ("out", "figure")),
    "gate": Kind("pipeline.gates", "gate"),
    "publish": Kind("pipeline.publishing", "publish"),
}
# Options that, given as text, name something that must exist.
INPUTS = (
    "source",
    "data",
    "fit",
    "model",
    "outputs",
    "members",
    "nodes",
    "path",
    "checks",
    "evidence",
    "costs",
    "truth",
)
# These name an earlier release, which speeds or judges a step without defining its answer.
PRECEDENTS = ("warm_start", "no_worse_than")


def _parameters(function: Callable[..., Any]) -> Iterator[tuple[str, Any, bool]]:
    """Each option's name and type, and whether it is required."""
    for name, parameter in inspect.signature(function, eval_str=True).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD and name == "options":
            yield from _parameters(import_module("hdscale.graph.arguments").opened)
        elif parameter.kind is parameter.VAR_KEYWORD:
            yield from (
                (field.name, Any if field.name == "members" else field.type, False)
                for field in fields(ReadOptions)
                if field.name != "purpose"
            )
        elif parameter.kind is not parameter.POSITIONAL_ONLY:
            yield name, parameter.annotation, parameter.default is parameter.empty


def _numbers(value: Any) -> Any:
    """Text as a number where it is one, for an option that may be either."""
    if isinstance(value, list):
        return list(map(_numbers, value))
    for kind in (int, float) if isinstance(value, str) else ():
        try:
            return kind(value)
        except ValueError:
            continue
    return value


def _from_text(annotation: Any) -> Any:
    choices = get_args(annotation) if get_origin(annotation) in (Union, types.UnionType) else (annotation,)
    if {int, float} & set(choices):
        return Annotated[annotation, BeforeValidator(_numbers)]
    if get_origin(choices[0]) in (Sequence, list):
        return Annotated[annotation, BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
    return annotation


@cache
def _legacy_model(kind: str) -> type[Strict]:
    declared: dict[str, Any] = {}
    for name, annotation, required in _parameters(_LEGACY[kind].load()):
        # A step that streams its answer to a file has nowhere else to put it.
        required |= name == "out" and (kind in ("predict", "recommend", "fill") or kind.startswith("simulate"))
        declared.setdefault(name, (_from_text(annotation), ... if required else None))
    return create_model("Options", __base__=Strict, **declared)


# TRANSITIONAL: declared steps take the place of the old ones.
_DECLARED = {one.command: one for one in all_functions() if one.command and one.is_step}
KINDS = _LEGACY | {
    name: Kind(*one.name.rpartition(".")[::2], one.uses_cluster, one.names_of_type(Output))
    for name, one in _DECLARED.items()
}


@cache
def options_model(kind: str) -> type[Strict]:
    if kind not in _DECLARED:
        return _legacy_model(kind)
    function = _DECLARED[kind]
    keys: dict[str, Any] = {}
    for name, one in ((ReadOptions.declared if function.reading else {}) | function.options).items():
        is_required = one.is_required or (name == "out" and function.must_write)
        keys[name] = (Annotated[Any, BeforeValidator(one.type.parse)], ... if is_required else None)
    return create_model("Options", __base__=Strict, **keys)
