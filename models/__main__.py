"""The commands of `python -m models`, and their options."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from models import ROOT, ZOO
from models.command_line import (
    Command,
    Parser,
    count,
    dispatch,
    dnnc_flags,
    dnnc_program,
    names,
    quantized_form,
)


def output_folder(default: Path) -> Callable[[Parser], None]:
    def declare(parser: Parser) -> None:
        explanation = f"by default {default.relative_to(ROOT)}"
        parser.add_argument(
            "-o", dest="folder", type=Path, default=default, metavar="DIR", help=explanation
        )

    return declare


def batch(parser: Parser) -> None:
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--batch", type=count, default=1, metavar="N", help="writes NAME_bN")
    size.add_argument(
        "--dynamic", action="store_true", help="symbolic batch and sequence; writes NAME_dynamic"
    )


def exporter(parser: Parser) -> None:
    parser.add_argument("--exporter", choices=("dynamo", "torchscript"), help="by default, both")


def chains(parser: Parser) -> None:
    parser.add_argument(
        "--tools",
        action="append",
        default=[],
        metavar="A+B",
        help="tools to apply in turn, as in dynamic+extended; by default, eleven such chains",
    )


def training_cases(parser: Parser) -> None:
    parser.add_argument(
        "-t", dest="targets", action="append", choices=("cpu", "opencl"), help="by default, both"
    )
    parser.add_argument(
        "--optimizer",
        dest="optimizers",
        action="append",
        choices=("sgd", "adamw"),
        help="by default, both",
    )


ANY_NAMES = names("by default, all; a wrong name lists them")

COMMANDS = {
    "zoo": Command([ANY_NAMES, batch, output_folder(ZOO)]),
    "wider": Command([ANY_NAMES, output_folder(ZOO)]),
    "quantize": Command(
        [names("by default resnet50, mobilenet_v2 and minilm"), quantized_form, output_folder(ZOO)]
    ),
    "real-models": Command([ANY_NAMES, output_folder(ZOO / "real")]),
    "verify-real": Command([ANY_NAMES, dnnc_program, dnnc_flags]),
    "architectures": Command([ANY_NAMES, exporter, dnnc_program, dnnc_flags]),
    "rewritten": Command([ANY_NAMES, chains, dnnc_program, dnnc_flags]),
    "built-decoders": Command([ANY_NAMES, dnnc_program, dnnc_flags]),
    "train-steps": Command([ANY_NAMES, training_cases, dnnc_program, dnnc_flags]),
    "train-repeats": Command([ANY_NAMES, dnnc_program, dnnc_flags]),
    "fine-tune": Command([ANY_NAMES, dnnc_program, dnnc_flags]),
    "train-digits": Command([output_folder(ROOT / "models" / "digits")]),
}


def main(arguments: list[str]) -> NoReturn:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    dispatch("models", COMMANDS, arguments)


if __name__ == "__main__":
    main(sys.argv[1:])
