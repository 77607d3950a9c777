"""One module for each file format. Each gives a `Table` or a whole matrix, and `source` chooses by the suffix."""
