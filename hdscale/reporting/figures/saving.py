"""Figures and images as bytes, the same whatever the user's matplotlib settings are."""

import io
import warnings

import matplotlib.style
import numpy as np
from matplotlib.image import imsave

from hdscale.errors import HdscaleWarning
from hdscale.reporting.figures.content import Content

# Text stays text in SVG and PDF, where it can be searched; and nothing in a file depends on the time or on chance.
_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "hdscale", "pdf.fonttype": 42}
_UNDATED = {"svg": {"Date": None, "Creator": None, "Type": None, "Format": None}, "pdf": {"CreationDate": None}}
_LOSSLESS_BYTES = 150_000


def rendered(content: Content, form: str, *, on_page: bool = False) -> bytes:
    """`form` is "png", "svg" or "pdf". On the page a figure has no title of its own."""
    file = io.BytesIO()
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph .* missing")
        content.figure(not on_page).savefig(file, format=form, dpi=100 if on_page else 150, metadata=_UNDATED.get(form))
    others = [warning for warning in caught if not str(warning.message).startswith("Glyph ")]
    for warning in others:
        warnings.warn(warning.message, stacklevel=2)
    if len(others) < len(caught) and form != "svg" and not on_page:
        message = "no installed font has some of the labels' characters; install one, or write .svg or .html"
        warnings.warn(message, HdscaleWarning, stacklevel=2)
    return file.getvalue()


def encoded(pixels: np.ndarray) -> tuple[str, bytes]:
    """An RGB image's type and bytes: PNG, or JPEG if that would be large."""
    for form, options in (("png", {}), ("jpeg", {"quality": 85})):
        imsave(file := io.BytesIO(), np.ascontiguousarray(pixels), format=form, origin="upper", pil_kwargs=options)
        if file.tell() <= _LOSSLESS_BYTES:
            break
    return form, file.getvalue()
