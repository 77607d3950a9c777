"""Graphs by one l1 regression for each node."""
