"""Graphs, matrix completion and robust decompositions of data too large for memory."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Loaded on first use, so that importing the package, and the command's help, need neither Dask nor Numba.
_HOMES = {
    "completion.api": ("complete",),
    "decomposition.api": ("apply_background", "decompose", "low_rank", "robust_pca", "sparse_part"),
    "results.export": ("export",),
    "graph.api_change": ("compare_graphs", "graph_over_time"),
    "graph.api": ("describe_nodes", "latent_graph", "select_graph", "to_networkx"),
    "inference.api": ("infer", "pseudo_likelihood"),
    "matrices.api": ("ingest", "open_matrix"),
    "inference.api_models": (
        "chain_model",
        "code_model",
        "grid_model",
        "ising_model",
        "joint_model",
        "learn_chain",
        "read_model",
        "table_model",
    ),
    "completion.api_prediction": ("evaluate", "fill", "fold_in", "predict", "recommend"),
    "results.report": ("report",),
    "inference.stereo": ("stereo_costs",),
    "results.stores": ("info", "open_result"),
    "decomposition.api_svd": ("partial_svd",),
    "errors": (
        "Busy",
        "ConvergenceWarning",
        "GateFailed",
        "HdscaleError",
        "HdscaleWarning",
        "InputError",
        "StoreError",
    ),
    "experiments.power": ("power",),
    "experiments.reproduce": ("reproduce",),
    "pipeline.publishing": ("rollback",),
    "pipeline.runner": ("run_pipeline",),
    "reporting.summary": ("summarise",),
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}
_MODULES = ("plot", "simulate")
__all__ = [*_MODULES, *_HOME_OF]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"hdscale.{name}")
    if name not in _HOME_OF:
        raise AttributeError(f"module 'hdscale' has no attribute {name!r}")
    return getattr(import_module(f"hdscale.{_HOME_OF[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
