"""The public functions: each checks its options, turns its input into a matrix, and runs one method."""
