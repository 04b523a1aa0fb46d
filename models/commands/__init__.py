"""One module for each command. Its docstring is the help, and its `run` does the work."""
