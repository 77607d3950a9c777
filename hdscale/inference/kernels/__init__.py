"""The compiled loops that pass messages and draw samples."""
