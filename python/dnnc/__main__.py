"""The `dnnc` command, which is the program that this package carries."""

import os
import signal
import sys

from dnnc._build import find_program
from dnnc._tools import environment


def main() -> None:
    program = find_program()
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execve(program, [program, *sys.argv[1:]], environment())


if __name__ == "__main__":
    main()
