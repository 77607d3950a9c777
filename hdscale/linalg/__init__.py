"""The linear algebra that several methods share, for matrices that are read one block of rows at a time."""
