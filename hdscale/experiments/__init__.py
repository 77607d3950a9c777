"""Experiments that measure the theory's scaling laws, and simulations that find how many samples a graph needs."""
