"""The public functions that take any result: to open, summarise, export or report it."""
