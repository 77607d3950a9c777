"""Graphs by neighbourhood selection: an l1-penalised regression of each node on all the others.

From `select_graph` in api.py to the compiled loops, the route is:

1. graph_job.py has the table standardised (standardised_data.py), and later labels the result.
2. single_graph.py asks for the regressions and any resamples of them, and joins them into edges (edges.py).
3. parallel.py makes a task for each block of nodes under each weighting of the rows (weighting.py, weighted_data.py).
4. neighborhoods.py is that task. It chooses each node's penalty (ebic.py) and allows for gaps (imputation.py).
5. path.py follows the penalties on a few columns for each node, and proves that the other columns stay at zero
   (kernels/screening.py).
6. regression_batch.py solves those small regressions (kernels/newton.py, kernels/regression.py, kernels/losses.py).

`graph_over_time` and `compare_graphs` have over_time.py and comparison.py in the second place. `latent_graph` needs no
regressions, and goes through latent.py and latent_solver.py. Everywhere n counts the samples and p the nodes.
"""
