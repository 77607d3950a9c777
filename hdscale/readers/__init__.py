"""Every kind of input to one kind of matrix. `source.as_matrix` is the way in."""
