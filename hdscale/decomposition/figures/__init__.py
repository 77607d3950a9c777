"""The figures of a decomposition, a robust PCA and a partial SVD, in the order of their pages."""

from functools import partial

from hdscale.decomposition.figures import convergence, principal_components, sparse_part
from hdscale.decomposition.figures.side_by_side import build_parts, open_fitted_data
from hdscale.decomposition.result import DECOMPOSITION, PCA, SVD
from hdscale.reporting.figures.factor_map import MAP_HINT, build_factor_map
from hdscale.reporting.figures.figure_sets import FigureSet
from hdscale.reporting.figures.spectrum import build_spectrum

FIGURES = {
    DECOMPOSITION: FigureSet(
        builders={
            "parts": build_parts,
            "outliers": sparse_part.build_outliers,
            "entries": sparse_part.build_largest_entries,
            "scores": sparse_part.build_scores,
            "spectrum": build_spectrum,
            "convergence": convergence.build_gap_history,
        },
        open_data=open_fitted_data,
        named_dim="column",
    ),
    PCA: FigureSet(
        title="Robust PCA",
        builders={
            "map": principal_components.build_row_map,
            "loadings": principal_components.build_loadings,
            "outliers": sparse_part.build_outliers,
            "scores": sparse_part.build_scores,
            "spectrum": principal_components.build_explained_variance,
            "convergence": convergence.build_gap_history,
        },
        hints={"map": MAP_HINT},
        options=("colour_by",),
        named_dim="column",
    ),
    SVD: FigureSet(
        title="Partial SVD",
        builders={
            "map": partial(build_factor_map, vectors="v", scales="s"),
            "spectrum": build_spectrum,
            "convergence": convergence.build_residual_history,
        },
        hints={"map": MAP_HINT},
        options=("colour_by",),
        named_dim="column",
    ),
}
