"""Measures dnnc, alone and against other runtimes. `python -m bench` lists the commands."""

from models.command_line import CommandError


class BenchmarkError(CommandError):
    """A model could not be built, run or measured."""
