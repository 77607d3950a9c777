"""The public functions that make and open stored matrices."""
