"""A few lines on a model, on what was inferred from one, and on a pseudo-likelihood."""

import numpy as np
import xarray as xr

from hdscale.inference.exports import get_answer
from hdscale.inference.families import GRID, family_of
from hdscale.inference.result import INFERENCE, MODEL, PSEUDO_LIKELIHOOD
from hdscale.reporting.summary import Summary

# What the evidence is for a model that has this variable.
_EVIDENCE = {"emission": "symbols", "probabilities": "binary features", "means": "numbers with Gaussian noise"}
_ANSWERS = {"marginal": "marginals", "assignment": "most probable states", "mean": "conditional means"}
# Why each method is exact, to be filled in from the result's attributes.
_WHY_EXACT = {
    "tree": "the graph has no cycles",
    "elimination": "by elimination, with treewidth at most {treewidth}",
    "conjugate gradients": "relative residual {residual:.1e}",
}
_SHOWN_VARIABLES = 5
_SHOWN_STATES = 10


def _describe_family_and_size(dataset: xr.Dataset) -> str:
    description = family_of(dataset).description
    if "shape" not in dataset.attrs:
        return description
    sides = " x ".join(f"{side:,}" for side in dataset.attrs["shape"])
    return f"{description} of {sides} variables"


def _describe_model(model: xr.Dataset) -> list[str]:
    counts = []
    if "states" in model.attrs:
        counts.append(f"{model.attrs['states']:,} states")
    if "factor" in model.sizes:
        counts.append(f"{model.sizes['factor']:,} factors")
    elif "edge" in model.sizes:
        counts.append(f"{model.sizes['edge']:,} edges")
    lines = [f"A model: {_describe_family_and_size(model)}, with {' and '.join(counts)}."]
    lines += [f"Its evidence is {evidence}." for name, evidence in _EVIDENCE.items() if name in model.data_vars]
    if "evidence" in model:
        lines.append(f"{int((model['evidence'] >= 0).sum()):,} variables are observed.")
    return lines


def _describe_inference(result: xr.Dataset) -> list[str]:
    attrs = result.attrs
    is_batch = "row" in result.dims
    found = f"Found the {_ANSWERS[str(get_answer(result).name)]} of {_describe_family_and_size(result)}"
    if is_batch:
        found += f", for {result.sizes['row']:,} cases"
    if attrs.get("observed"):
        found += f", with {attrs['observed']:,} observed"
    lines = [f"{found}."]
    if not is_batch and family_of(result) is not GRID:
        lines += _list_first_answers(result)
    summed = ", summed over the cases" if is_batch else ""
    if "log_partition" in attrs:
        approximate = "" if attrs["exact"] else " (the Bethe approximation)"
        lines.append(f"Log partition function {attrs['log_partition']:.10g}{approximate}{summed}.")
    if "log_score" in attrs:
        lines.append(f"Log score {attrs['log_score']:.10g}{summed}.")
    if "error_rate" in attrs:
        cases = f", in {attrs['case_error_rate']:.2%} of the cases" if is_batch else ""
        lines.append(f"Against the truth, {attrs['error_rate']:.3%} of the variables are wrong{cases}.")
    return lines


def _list_first_answers(result: xr.Dataset) -> list[str]:
    answer = get_answer(result)[:_SHOWN_VARIABLES]
    labels = answer["name" if "name" in answer.coords else "variable"].values
    lines = []
    for label, values in zip(labels, answer.values, strict=True):
        shown = [f"{value:.4g}" for value in np.ravel(values)[:_SHOWN_STATES]]
        if np.size(values) > _SHOWN_STATES:
            shown.append("...")
        lines.append(f"  {label}: {' '.join(shown)}")
    if result.sizes["variable"] > _SHOWN_VARIABLES:
        lines.append("  ...")
    return lines


def _describe_convergence(result: xr.Dataset) -> str:
    """Say how far the answer can be trusted, and what to try if the method did not converge."""
    attrs = result.attrs
    if attrs["exact"]:
        return f"Exact: {_WHY_EXACT[attrs['method']].format(**attrs)}."
    error, remedy = _describe_error(result)
    iterations = f"{attrs['iterations']:,} iterations"
    if not attrs["converged"]:
        cases = f" in {attrs['unconverged']:,} of {result.sizes['row']:,} cases" if "row" in result.dims else ""
        if "assignment" in result.data_vars and "log_score" not in attrs:
            return f"Did not find states that the model allows{cases}. Try --method exact."
        return f"Did not converge{cases} after {iterations}: {error}. {remedy}"
    if attrs["certified"]:
        return f"Converged and certified optimal: {error}."
    if "broken_checks" in attrs:
        return f"Every check holds within {iterations}. A likelier codeword may exist."
    if "gap" in attrs:
        return f"Converged, but the bound does not prove the states optimal: {error}."
    return f"Converged in {iterations} ({error}). The graph has cycles, so this is approximate."


def _describe_error(result: xr.Dataset) -> tuple[str, str]:
    """Return the error at which an iterative method stopped, and advice for when that is too large."""
    attrs = result.attrs
    if "broken_checks" in attrs:
        return f"up to {attrs['broken_checks']:.0f} checks broken", "The noise may be too strong for the code."
    if "gap" in attrs:
        return f"duality gap {attrs['gap']:.1e}, tolerance {attrs['tol']:g}", "Raise --max-iter or --tol."
    remedy = "Raise --max-iter or --damping." if "damping" in attrs else "Raise --max-iter."
    return f"residual {attrs['residual']:.1e}, tolerance {attrs['tol']:g}", remedy


def _describe_pseudo_likelihood(result: xr.Dataset) -> list[str]:
    attrs = result.attrs
    return [
        f"Read {attrs['observed']:,} values of {result.sizes['variable']:,} nodes.",
        f"Given the rest of its row, a value has the mean log likelihood {attrs['pseudo_likelihood']:.5g}.",
    ]


SUMMARIES = {
    MODEL: Summary(_describe_model, verdict=None),
    INFERENCE: Summary(_describe_inference, _describe_convergence),
    PSEUDO_LIKELIHOOD: Summary(_describe_pseudo_likelihood, verdict=None),
}
