"""Commands for batch jobs."""

COMMANDS = ()
