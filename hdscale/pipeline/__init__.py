"""Batch jobs: a YAML file of steps, run under a lock, skipped when unchanged, gated and then published.

`api.run_pipeline` reads the file with `definition.py` and hands it to `run.Run`, which calls each step's public
function. `state.py` remembers what is finished, and `record.py` writes what happened.
"""
