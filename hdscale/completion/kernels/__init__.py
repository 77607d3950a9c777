"""The compiled loops that rank columns and fit single rows."""
