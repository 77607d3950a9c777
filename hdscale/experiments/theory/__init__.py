"""The experiments that `reproduce` runs. Each has a module that declares its variables, runs it and draws it."""
