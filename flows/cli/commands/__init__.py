"""One module for each command: `configure(parser)` adds its arguments, and `run(arguments)` does it."""
