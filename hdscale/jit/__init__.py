"""The one way to compile a kernel, and the one vector type.

A kernel takes and gives plain arrays, runs on one thread and releases the GIL.
"""
