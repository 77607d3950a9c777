"""The `Table` that every tabular format is opened as, and what its header, names and cells mean."""
