"""Linear algebra over blocks of rows."""
