"""Matrix completion by the nuclear norm, and the uses of a fitted model."""
