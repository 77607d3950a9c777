"""Marginals and most probable configurations of discrete factor graphs, by message passing."""
