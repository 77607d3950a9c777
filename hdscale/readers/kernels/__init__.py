"""The compiled loops that number ids."""
