"""Builds a matrix from tables that are long, wide or roll calls. Start at `choice.read_tables`."""
