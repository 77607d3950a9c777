"""Commands that compute with a graphical model."""

COMMANDS = ()
