"""The compiled loops that hash and reorder entries."""
