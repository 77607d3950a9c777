"""Simulate data together with the truth behind them, in memory or streamed to a store at any size."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
