"""The figures of each kind of result, in the order of its page."""

from collections.abc import Callable, Iterator

from hdscale.errors import InputError, listing
from hdscale.reporting.figures import edges, factors, inference, matrices, outliers
from hdscale.reporting.figures.content import Content
from hdscale.reporting.figures.convergence import convergence
from hdscale.reporting.figures.drawing import network
from hdscale.reporting.figures.parts import parts
from hdscale.reporting.figures.subject import Subject

# A maker gives None if the result lacks what its figure shows.
Makers = dict[str, Callable[[Subject], Content | None]]

_GRAPH: Makers = {"network": network, "edges": edges.strongest, "hubs": edges.hubs}
_OUTLIERS: Makers = {"outliers": outliers.outliers, "scores": outliers.scores}
_MAP: Makers = {"map": factors.factor_map}
_SPECTRUM: Makers = {"spectrum": factors.spectrum}
KINDS: dict[str, Makers] = {
    "graph": {**_GRAPH, "stability": edges.stability, "path": edges.path, "stars": edges.stars},
    "graph over time": {**_GRAPH, "changes": edges.changes, "sizes": edges.sizes},
    "graph difference": _GRAPH,
    "latent graph": {**_GRAPH, **_MAP, **_SPECTRUM},
    "completion": {**_OUTLIERS, **_MAP, "validation": factors.validation, **_SPECTRUM, "offsets": factors.offsets},
    "decomposition": {
        "parts": parts,
        "outliers": outliers.outliers,
        "entries": outliers.entries,
        **_OUTLIERS,
        **_SPECTRUM,
    },
    "pca": {**_MAP, "loadings": factors.loadings, **_OUTLIERS, **_SPECTRUM},
    "svd": {**_MAP, **_SPECTRUM},
    "inference": {"answers": inference.answers, "doubts": inference.doubts, "convergence": inference.iterations},
    "pseudo-likelihood": {"likelihoods": inference.likelihoods},
    "matrix": {"sample": matrices.sample, "values": matrices.values, "rows": matrices.row_sizes},
}
_HINTS = {
    "stability": "fit with --stability or --bootstrap",
    "path": "fit with --path",
    "stars": "fit with --penalty stars",
    "validation": "fit with the automatic penalty",
    "map": "it needs two components",
}


def _makers(subject: Subject) -> Makers:
    if subject.kind in ("truth", "model"):
        return _GRAPH if subject.fit.sizes.get("node") else _SPECTRUM if "left" in subject.fit else {}
    makers = KINDS.get(subject.kind, {})
    return makers | {"convergence": makers.get("convergence", convergence)}


def contents(subject: Subject) -> Iterator[tuple[str, Content]]:
    return ((name, made) for name, make in _makers(subject).items() if (made := make(subject)) is not None)


def content(subject: Subject, name: str | None) -> Content:
    """The figure of this name, or the page's first."""
    makers = _makers(subject)
    made = (
        next((made for _, made in contents(subject)), None)
        if name is None
        else makers.get(name, lambda _: None)(subject)
    )
    if made is not None:
        return made
    if not (names := [own for own, _ in contents(subject)]):
        raise InputError(f"this {subject.kind} result has no figures; write its page, as .html")
    hint = f" ({_HINTS[name]})" if name in _HINTS and name in makers else ""
    raise InputError(f"this {subject.kind} result has no figure {name!r}{hint}; it has {listing(names, 12)}")
