"""The public functions that take any result: open, summarise, export and report."""
