"""The command line of `python -m models` and `python -m bench`. Uses only the standard library."""

import argparse
import ast
import importlib
import importlib.util
import shlex
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

Parser = argparse.ArgumentParser


class CommandError(Exception):
    """A failure whose message is all that the user needs. The exit status is 1."""


class UsageError(Exception):
    """A mistake in the arguments. The exit status is 2."""


@dataclass(frozen=True)
class Command:
    """The command NAME is the function `run` of the module PACKAGE.commands.NAME.

    That module is imported last, so help and usage errors need none of the packages that it does.
    """

    options: Sequence[Callable[[Parser], None]]  # Each of these declares some.
    prepare: Callable[[], None] = lambda: None  # Called just before the import.


def dispatch(package: str, commands: Mapping[str, Command], arguments: Sequence[str]) -> NoReturn:
    """Runs the command that the arguments name, and exits with 0 if it returns true."""
    modules = {name: f"{package}.commands.{name.replace('-', '_')}" for name in commands}
    chooser = Parser(f"python -m {package}")
    choices = chooser.add_subparsers(dest="name", metavar="COMMAND", required=True)
    for name, module in modules.items():
        choices.add_parser(name, help=_docstring(module).partition("\n\n")[0])
    name = chooser.parse_args(arguments[:1]).name

    parser = Parser(f"{chooser.prog} {name}", description=_docstring(modules[name]))
    for declare in commands[name].options:
        declare(parser)
    options = parser.parse_intermixed_args(arguments[1:])
    try:
        commands[name].prepare()
        sys.exit(0 if importlib.import_module(modules[name]).run(options) else 1)
    except UsageError as error:
        parser.error(str(error))
    except (CommandError, OSError) as error:
        sys.exit(f"{parser.prog}: {error}")
    except ModuleNotFoundError as error:
        sys.exit(f"{parser.prog}: {error}; pip install -r models/requirements.txt")
    except KeyboardInterrupt:
        sys.exit(130)


def _docstring(module: str) -> str:
    spec = importlib.util.find_spec(module)
    assert spec and spec.origin
    return ast.get_docstring(ast.parse(Path(spec.origin).read_text())) or ""


def names(explanation: str, metavar: str = "NAME") -> Callable[[Parser], None]:
    """Declares the models that a command takes, as `names`."""

    def declare(parser: Parser) -> None:
        parser.add_argument("names", nargs="*", metavar=metavar, help=explanation)

    return declare


def choose(given: Sequence[str], known: Collection[str]) -> list[str]:
    """Returns each given name once, or all the known ones if none is given."""
    if unknown := [name for name in given if name not in known]:
        raise UsageError(f"there is no {', '.join(unknown)}; choose from {', '.join(known)}")
    return list(dict.fromkeys(given or known))


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def dnnc_program(parser: Parser) -> None:
    parser.add_argument("--dnnc", metavar="PATH", help="by default $DNNC, or else build/dnnc")


def dnnc_flags(parser: Parser) -> None:
    parser.add_argument(
        "--dnnc-flags",
        type=shlex.split,
        default=[],
        metavar="FLAGS",
        help="compile options, as in --dnnc-flags='-t opencl'",
    )


def quantized_form(parser: Parser) -> None:
    parser.add_argument(
        "--form",
        choices=("int8", "qdq", "qdq_signed", "qoperator", "dynamic"),
        default="int8",
        help="by default int8, which is what ONNX Runtime recommends: "
        "qdq for a CNN, and dynamic for a transformer",
    )


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
