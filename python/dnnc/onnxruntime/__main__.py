"""Runs an unchanged program with dnnc in the place of ONNX Runtime."""

import argparse
import os
import shlex
import signal
import sys

from dnnc.onnxruntime._install import install

NOT_STARTED = 127  # as a shell has it


def main() -> None:
    parser = argparse.ArgumentParser("python -m dnnc.onnxruntime", description=__doc__)
    folders = parser.add_mutually_exclusive_group()
    folders.add_argument("--save", metavar="DIR", help="also save every session's build there")
    folders.add_argument("--load", metavar="DIR", help="take the builds from there, and make none")
    parser.add_argument(
        "--flags", type=shlex.split, default=[], help="compile options, as in --flags='--isa x86'"
    )
    parser.add_argument(
        "-m", dest="module", nargs=argparse.REMAINDER, help="run this module, with its arguments"
    )
    parser.add_argument(
        "program", nargs=argparse.REMAINDER, help="a .py file or a command, with its arguments"
    )
    options = parser.parse_args()
    if not options.module and not options.program:
        parser.error("name a program to run")
    try:
        install(save=options.save, load=options.load, flags=options.flags)
    except ValueError as error:
        parser.error(str(error))

    command = ["-m", *options.module, *options.program] if options.module else options.program
    if options.module or command[0].endswith(".py"):
        command.insert(0, sys.executable)
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        parser.exit(NOT_STARTED, f"dnnc: cannot start '{command[0]}': {error.strerror}\n")


if __name__ == "__main__":
    main()
