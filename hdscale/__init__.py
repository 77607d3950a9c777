"""Graphs, matrix completion and robust decompositions of data too large for memory."""
__version__ = "0.1.0"
