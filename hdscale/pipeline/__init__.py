"""Batch jobs: a YAML file of steps, run under a lock, skipped when unchanged, gated, published and recorded."""
