"""One module for each command, with `HELP`, `configure(parser)` and `run(args)`."""
