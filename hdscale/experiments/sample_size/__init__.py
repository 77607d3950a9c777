"""The simulation behind `power`, which finds how many samples `select_graph` needs to recover a graph."""
