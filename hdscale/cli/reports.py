"""Commands that draw results."""

COMMANDS = ()
