"""Where work runs, in how much memory, and who hears of its progress."""
