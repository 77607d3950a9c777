"""The compiled loop that numbers the ids of a long table."""
