"""The theory's experiments, and the sample sizes that a graph needs."""
