"""The compiled loops of the graph solvers."""
