"""Commands that run the theory's experiments."""

COMMANDS = ()
