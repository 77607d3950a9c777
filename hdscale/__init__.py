"""Graphs, matrix completion and robust decompositions of data too large for memory."""

import lazy_loader

__version__ = "0.1.0"

# The names are listed in `__init__.pyi`. Loading each on first use keeps Dask and Numba out of `hdscale --help`.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
