"""The options of the commands. Each function that takes a parser declares some."""

import argparse
import math
import re
from collections.abc import Callable
from pathlib import Path

from bench.host.environment import usable_cores
from bench.host.gpu_compilers import COMPILERS
from bench.host.processor import ONEDNN_NAMES
from bench.runtimes.peers import CPU_PEERS, DEFAULT_CPU_PEERS, PEERS
from models import ROOT
from models.command_line import Parser, count


def counts(text: str) -> list[int]:
    return sorted({count(item) for item in text.split(",")})


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def peer_list(text: str) -> list[str]:
    chosen = text.split(",")
    if not set(chosen) <= set(PEERS):
        raise argparse.ArgumentTypeError(f"choose from {','.join(PEERS)}")
    return [name for name in PEERS if name in chosen]


def dimension(text: str) -> tuple[str, int]:
    label, size = text.rsplit("=", 1)
    return label, count(size)


def gemm_shape(text: str) -> tuple[int, int, int]:
    rows, columns, depth = map(count, text.split("x"))
    return rows, columns, depth


def weight_types(text: str) -> list[str]:
    if not set(text.split(",")) <= {"fp16", "int8", "int4"}:
        raise ValueError(text)
    return text.split(",")


def tolerance(parser: Parser) -> None:
    parser.add_argument(
        "--tolerance",
        type=positive,
        default=2e-4,
        metavar="ERROR",
        help="the largest error over the largest expected magnitude; by default 2e-4",
    )


ONE_AND_ALL = tuple(sorted({1, usable_cores()}))


def threads(default: tuple[int, ...] = ONE_AND_ALL) -> Callable[[Parser], None]:
    def declare(parser: Parser) -> None:
        explanation = f"by default {','.join(map(str, default))}"
        parser.add_argument(
            "--threads", type=counts, default=default, metavar="N,...", help=explanation
        )

    return declare


def seconds(parser: Parser) -> None:
    parser.add_argument(
        "--seconds",
        type=positive,
        default=3.0,
        help="of timed runs, for each runtime and configuration; by default 3",
    )


def onnxruntime_web(parser: Parser) -> None:
    parser.add_argument(
        "--onnxruntime-web",
        type=Path,
        metavar="FILE.mjs",
        help="also race that package's ort-wasm-simd-threaded*.mjs, with its .wasm beside it",
    )


def rounds(parser: Parser) -> None:
    parser.add_argument(
        "--rounds", type=count, default=5, help="how many turns each runtime takes; by default 5"
    )


def session_cache(parser: Parser) -> None:
    parser.add_argument(
        "--cache", type=Path, metavar="DIR", help="keep the builds there; by default, build anew"
    )


def out(parser: Parser) -> None:
    parser.add_argument(
        "--out",
        type=Path,
        default=ROOT / "build-bench",
        metavar="DIR",
        help="where the results go; by default build-bench/",
    )


def target(parser: Parser) -> None:
    parser.add_argument("-t", "--target", choices=["cpu", "opencl"], default="cpu")


def opencl_comparison(parser: Parser) -> None:
    parser.add_argument(
        "--device", help="for OpenCL, as for dnnc; by default a GPU if there is one"
    )
    parser.add_argument(
        "--schedules",
        choices=["gpu", "small", "direct", "cpu"],
        help="for OpenCL; by default those for the device",
    )
    parser.add_argument(
        "--gemm",
        type=gemm_shape,
        nargs="*",
        metavar="MxNxK",
        help="for OpenCL, time matrix products against CLBlast; by default the zoo's large ones",
    )


def comparison(parser: Parser) -> None:
    parser.add_argument(
        "--peers",
        type=peer_list,
        metavar="NAME,...",
        help=f"by default {','.join(DEFAULT_CPU_PEERS)}; the last two run only the zoo's models. "
        f"Others are {','.join(name for name in CPU_PEERS if name not in DEFAULT_CPU_PEERS)}. "
        f"For OpenCL there are also {','.join(name for name in PEERS if name not in CPU_PEERS)}",
    )
    parser.add_argument(
        "--batches",
        type=counts,
        default=[1, 8, 32],
        metavar="N,...",
        help="by default 1,8,32; a file that pins its batch or has test data runs as it is",
    )
    parser.add_argument(
        "--dim",
        type=dimension,
        action="append",
        default=[],
        metavar="LABEL=N",
        help="the size of a file's open dimension; by default 1",
    )
    parser.add_argument(
        "--latency-only",
        action="store_true",
        help="skip the time to a first result, memory, size and build times",
    )
    parser.add_argument(
        "--stage",
        choices=["build", "time"],
        help="only build, and keep the builds; or time those, and build only what has changed. "
        "Both imply --latency-only",
    )


def versus(parser: Parser) -> None:
    parser.add_argument("old", metavar="OLD_DNNC")
    parser.add_argument("new", metavar="NEW_DNNC")
    parser.add_argument(
        "--stage",
        choices=["build", "time", "report"],
        help="only build and check; only time and report; or only report. By default, all three",
    )
    parser.add_argument(
        "--turn-seconds",
        type=positive,
        default=0.2,
        metavar="SECONDS",
        help="of timed runs in one turn, after 0.2 s of warming up; by default 0.2",
    )
    parser.add_argument("--discard-times", action="store_true", help="forget the earlier rounds")


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def operators(parser: Parser) -> None:
    parser.add_argument(
        "pattern",
        nargs="?",
        type=pattern,
        default="",
        metavar="REGEX",
        help="races the cases whose names it is found in, as in 'Pool.*open'; by default all",
    )
    parser.add_argument(
        "--stage",
        choices=["list", "build", "time"],
        help="only name the cases, only build them or only time them; by default, build and time",
    )
    parser.add_argument("--threads", type=count, default=1, metavar="N", help="by default 1")
    parser.add_argument(
        "--seconds",
        type=positive,
        default=0.02,
        help="of timed runs, for each runtime and case; by default 0.02",
    )


def trainer_list(text: str) -> list[str]:
    chosen = [name for name in text.split(",") if name != "none"]
    if not set(chosen) <= {"eager", "compile", "keras"}:
        raise argparse.ArgumentTypeError("choose from eager,compile,keras, or none")
    return chosen


def training(parser: Parser) -> None:
    parser.add_argument(
        "--peers",
        type=trainer_list,
        default="eager,compile,keras",
        metavar="NAME,...",
        help="PyTorch's two modes and Keras, or none; by default eager,compile,keras",
    )
    parser.add_argument(
        "--build-only", action="store_true", help="only fill the caches of dnnc and torch.compile"
    )


def distributed(parser: Parser) -> None:
    parser.add_argument(
        "--shard", type=count, default=16, help="ResNet-18's images for each process; by default 16"
    )
    parser.add_argument(
        "--rounds", type=count, default=3, help="how often each job runs; by default 3"
    )
    parser.add_argument("--build-only", action="store_true", help="only build the programs")


def decoding(parser: Parser) -> None:
    parser.add_argument(
        "--weight-types",
        type=weight_types,
        default=[],
        metavar="fp16,int8,int4",
        help="also time builds with these, and measure their KL divergence from float32",
    )
    parser.add_argument(
        "--calibrate", action="store_true", help="likewise for `dnnc quantize --weight-type int4`"
    )
    parser.add_argument(
        "--peers",
        choices=["llama.cpp"],
        help="also time this, with each of those types; it is built from source the first time",
    )


def isa_limit(parser: Parser) -> None:
    parser.add_argument(
        "--isa", choices=list(ONEDNN_NAMES), help="keep every runtime to this set, without VNNI"
    )


def targets(parser: Parser) -> None:
    parser.add_argument(
        "-t", dest="targets", action="append", choices=["cpu", "opencl"], help="by default, both"
    )


def vendor(parser: Parser) -> None:
    parser.add_argument(
        "--for", dest="vendor", choices=list(COMPILERS), help="only this vendor; by default both"
    )


def occupancy(parser: Parser) -> None:
    parser.add_argument(
        "--profile",
        dest="profiles",
        action="append",
        choices=["card", "laptop", "phone"],
        help="by default, all",
    )
    parser.add_argument(
        "--worst",
        type=count,
        default=5,
        metavar="N",
        help="how many launches of each run to list, or more if they have faults; by default 5",
    )
    parser.add_argument(
        "--dim",
        type=dimension,
        action="append",
        default=[],
        metavar="LABEL=N",
        help="the size of a file's open dimension; by default 1",
    )


def worst_launches(parser: Parser) -> None:
    parser.add_argument(
        "--worst",
        type=count,
        metavar="N",
        help="also list each model's N costliest kernels",
    )


def wheel(parser: Parser) -> None:
    parser.add_argument("wheel", type=Path, metavar="WHEEL", help="from scripts/build-wheel")


def figures(parser: Parser) -> None:
    parser.add_argument(
        "--check", action="store_true", help="write nothing, and fail if a page is out of date"
    )


def scaling(parser: Parser) -> None:
    parser.add_argument(
        "--shapes", nargs="*", metavar="NAME", help="by default, all; a wrong name lists them"
    )
    parser.add_argument("--huge", action="store_true", help="also run a model of over 2 GB")
