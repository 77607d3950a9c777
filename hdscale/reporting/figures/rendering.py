"""Plots and images as the bytes of a file, which are the same whatever the user's matplotlib settings are."""

import io
import warnings

import matplotlib.style
import numpy as np
from matplotlib.image import imsave
from matplotlib.text import Text

from hdscale.errors import warn
from hdscale.reporting.figures.plots import Plot
from hdscale.reporting.figures.text import has_fonts_for

# Text stays text in SVG and PDF, where it can be searched; and nothing in a file depends on the time or on chance.
_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "hdscale", "pdf.fonttype": 42}
_NO_METADATA = {"svg": {"Date": None, "Creator": None, "Type": None, "Format": None}, "pdf": {"CreationDate": None}}
_MAX_PNG_BYTES = 150_000


def render_plot(plot: Plot, file_format: str, *, is_for_page: bool = False) -> bytes:
    """The plot as "png", "svg" or "pdf". One for a page has no title, since the page gives it a heading."""
    file = io.BytesIO()
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        # matplotlib warns of each missing character, where the one warning below is enough.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = plot.make_figure(with_title=not is_for_page)
        dpi = 100 if is_for_page else 150
        figure.savefig(file, format=file_format, dpi=dpi, metadata=_NO_METADATA.get(file_format))
    viewer_has_fonts = file_format == "svg" or is_for_page
    if not viewer_has_fonts and not has_fonts_for(text.get_text() for text in figure.findobj(Text)):
        warn("no installed font has some of the labels' characters; install one, or write .svg or .html")
    return file.getvalue()


def encode_image(rgb: np.ndarray) -> tuple[str, bytes]:
    """An image's format and bytes: PNG, or JPEG if that would be large."""
    for file_format, settings in (("png", {}), ("jpeg", {"quality": 85})):
        file = io.BytesIO()
        imsave(file, np.ascontiguousarray(rgb), format=file_format, origin="upper", pil_kwargs=settings)
        if file.tell() <= _MAX_PNG_BYTES:
            break
    return file_format, file.getvalue()
