"""A few lines on a model, and on what was inferred from one."""

import numpy as np
import xarray as xr

from hdscale.inference.exports import answer_of
from hdscale.inference.result import INFERENCE, MODEL, PSEUDO_LIKELIHOOD
from hdscale.reporting.summary import Summary

_NAMES = {
    "tables": "factor graph",
    "code": "parity-check code",
    "chain": "hidden Markov chain",
    "grid": "grid",
    "ising": "Ising model",
    "gaussian": "Gaussian model",
}
_SHOWN = {"emission": "symbols", "probabilities": "binary features", "means": "numbers with Gaussian noise"}
_METHODS = {
    "tree": "the graph has no cycles",
    "elimination": "by elimination, with treewidth at most {treewidth}",
    "conjugate gradients": "relative residual {residual:.1e}",
}


def _named(item: xr.Dataset) -> str:
    name, shape = _NAMES[item.attrs["family"]], item.attrs.get("shape")
    size = f" of {' x '.join(f'{side:,}' for side in shape)} variables" if shape else ""
    return f"{'an' if name[0] == 'I' else 'a'} {name}{size}"


def _model(model: xr.Dataset) -> list[str]:
    sizes = model.sizes
    parts = [f"{model.attrs['states']:,} states"] if "states" in model.attrs else []
    parts += [f"{sizes[dim]:,} {dim}s" for dim in ("factor", "edge") if dim in sizes][:1]
    lines = [f"A model: {_named(model)}, with {' and '.join(parts)}."]
    lines += [f"Its evidence is {shown}." for name, shown in _SHOWN.items() if name in model and "state" in sizes]
    return lines + ([f"{int((model['evidence'] >= 0).sum()):,} variables are observed."] if "evidence" in model else [])


def _inference(fit: xr.Dataset) -> list[str]:
    attrs = fit.attrs
    what = "conditional means" if "mean" in fit else "marginals" if "marginal" in fit else "most probable states"
    given = f", for {fit.sizes['row']:,} cases" if "row" in fit.dims else ""
    given += f", with {attrs['observed']:,} observed" if attrs.get("observed") else ""
    lines = [f"Found the {what} of {_named(fit)}{given}.", *_first_answers(fit)]
    summed = ", summed over the cases" * ("row" in fit.dims)
    if "log_partition" in attrs:
        estimated = "" if attrs["exact"] else " (Bethe's estimate)"
        lines.append(f"Log partition function {attrs['log_partition']:.10g}{estimated}{summed}.")
    if "log_score" in attrs:
        lines.append(f"Log score {attrs['log_score']:.10g}{summed}.")
    if "error_rate" in attrs:
        cases = f", in {attrs['case_error_rate']:.2%} of the cases" * ("row" in fit.dims)
        lines.append(f"Against the truth, {attrs['error_rate']:.3%} of the variables are wrong{cases}.")
    return lines


def _first_answers(fit: xr.Dataset, most: int = 5) -> list[str]:
    if "row" in fit.dims or fit.attrs["family"] == "grid":
        return []
    answer = answer_of(fit)[:most]
    labels = answer["name" if "name" in answer.coords else "variable"].values
    lines = [
        f"  {label}: " + " ".join(f"{value:.4g}" for value in np.ravel(values)[:10]) + " ..." * (np.size(values) > 10)
        for label, values in zip(labels, answer.values, strict=True)
    ]
    return lines + ["  ..."] * (fit.sizes["variable"] > most)


def verdict(fit: xr.Dataset) -> str:
    attrs = fit.attrs
    if attrs["exact"]:
        return f"Exact: {_METHODS[attrs['method']].format(**attrs)}."
    if "broken_checks" in attrs:
        figure, remedy = (
            f"up to {attrs['broken_checks']:.0f} checks broken",
            "The noise may be too strong for the code.",
        )
    elif "gap" in attrs:
        figure, remedy = f"duality gap {attrs['gap']:.1e}, tolerance {attrs['tol']:g}", "Raise --max-iter or --tol."
    else:
        figure = f"residual {attrs['residual']:.1e}, tolerance {attrs['tol']:g}"
        remedy = "Raise --max-iter" + " or --damping" * ("damping" in attrs) + "."
    if not attrs["converged"]:
        cases = f" in {attrs['unconverged']:,} of {fit.sizes['row']:,} cases" if "row" in fit.dims else ""
        if attrs["task"] == "map" and "log_score" not in attrs:
            return f"Did not find states that the model allows{cases}. Try --method exact."
        return f"Did not converge{cases} after {attrs['iterations']:,} iterations: {figure}. {remedy}"
    if attrs["certified"]:
        return f"Converged and certified optimal: {figure}."
    if "broken_checks" in attrs:
        return f"Every check holds within {attrs['iterations']:,} iterations. A likelier codeword may exist."
    if "gap" in attrs:
        return f"Converged, but the bound does not prove the states optimal: {figure}."
    return f"Converged in {attrs['iterations']:,} iterations ({figure}). The graph has cycles, so this is approximate."


def _pseudo_likelihood(fit: xr.Dataset) -> list[str]:
    attrs = fit.attrs
    return [
        f"Read {attrs['observed']:,} values of {fit.sizes['variable']:,} nodes.",
        f"Given the rest of its row, a value has the mean log likelihood {attrs['pseudo_likelihood']:.5g}.",
    ]


SUMMARIES = {
    MODEL: Summary(_model, verdict=None),
    INFERENCE: Summary(_inference, verdict),
    PSEUDO_LIKELIHOOD: Summary(_pseudo_likelihood, verdict=None),
}
