"""Checks dnnc on seeded variations of the cases in ONNX's backend suite."""

import argparse
import copy
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
import onnx
from support import DNNC, ROOT, write_case

from variations.oracles import Outputs, answered
from variations.vary import Case, Varier, read_suite

Answered = tuple[Case, Outputs]
BATCH = 16


def renamed(case: Case, prefix: str) -> Case:
    node = copy.deepcopy(case.node)
    node.name = prefix
    for names in (node.input, node.output):
        names[:] = [name and prefix + name for name in names]
    inputs = {prefix + name: value for name, value in case.inputs.items()}
    constants = frozenset(prefix + name for name in case.constants)
    return Case(node, inputs, case.opset, constants, case.is_symbolic)


def write_batch(folder: Path, batch: Sequence[Answered]) -> Path:
    """One build for many cases saves most of the time."""
    cases = [renamed(case, f"v{number}_") for number, (case, _) in enumerate(batch)]
    model = cases[0].model()
    for case in cases[1:]:
        model.graph.MergeFrom(case.model().graph)
    feeds = {name: value for case in cases for name, value in case.feeds().items()}
    return write_case(folder, model, (feeds, [it for _, outputs in batch for it in outputs]))


class Failure(NamedTuple):
    batch: Sequence[Answered]
    verdict: str  # the oracles let some invalid cases pass, so REFUSED is for a person to judge
    reason: str


def failures(batch: Sequence[Answered], flags: list[str]) -> list[Failure]:
    with tempfile.TemporaryDirectory() as folder:
        command = [DNNC, "verify", str(write_batch(Path(folder), batch)), "--threads", "1", *flags]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if not result.returncode:
        return []
    halves = (batch[::2], batch[1::2]) if len(batch) > 1 else ()
    if smaller := [it for half in halves for it in failures(half, flags)]:
        return smaller
    lines = (result.stdout + result.stderr).replace(folder, "").splitlines()
    reason = next((it for it in lines if ": ok " not in it), f"exit status {result.returncode}")
    names_node = f"{batch[0][0].node.op_type} 'v0_': " in reason and not halves
    is_refusal = result.returncode == 1 and names_node and "bug in dnnc" not in result.stderr
    return [Failure(batch, "REFUSED" if is_refusal else "WRONG", reason)]


def describe(case: Case) -> str:
    inputs = [
        f"{value.dtype}{list(value.shape)}" + ("=const" if name in case.constants else "")
        for name, value in case.inputs.items()
    ]
    kind = "symbolic " * case.is_symbolic
    return f"{kind}opset {case.opset}: {onnx.printer.to_text(case.node).strip()} {' '.join(inputs)}"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="variations", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="that operators' names must hold")
    parser.add_argument("--tries", type=int, default=30, help="for each operator")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--disputed",
        action="store_true",
        help="take the cases that only ONNX Runtime vouches for; it may be the one at fault",
    )
    parser.add_argument("--dnnc-flags", type=shlex.split, default=[], metavar="FLAGS")
    parser.add_argument("--out", type=Path, default=ROOT / "build" / "variations", metavar="DIR")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    os.environ.setdefault("CFLAGS", "-O0")  # the C compiler's optimiser would take all the time
    np.seterr(all="ignore")
    by_opset: dict[tuple[str, int], list[Answered]] = {}
    for operator, cases in read_suite().items():
        if not re.search(options.pattern, operator):
            continue
        varier = Varier(cases, Random(f"{operator} {options.seed}"))
        for case, outputs in answered(varier.variations(options.tries), options.disputed):
            by_opset.setdefault((case.node.domain, case.opset), []).append((case, outputs))
    verdicts: Counter[str] = Counter()
    for group in by_opset.values():
        for first in range(0, len(group), BATCH):
            for failure in failures(group[first : first + BATCH], options.dnnc_flags):
                verdicts[failure.verdict] += 1
                case = failure.batch[0][0]
                folder = options.out / f"{options.seed}-{verdicts.total()}-{case.node.op_type}"
                shutil.rmtree(folder, ignore_errors=True)
                write_batch(folder, failure.batch)
                print(f"{failure.verdict} {folder}\n  {describe(case)}\n  {failure.reason}")
    checked = sum(map(len, by_opset.values()))
    print(f"{checked} checked, {verdicts['REFUSED']} refused, {verdicts['WRONG']} wrong")
    return 1 if verdicts["WRONG"] or not checked else 0


if __name__ == "__main__":
    sys.exit(main())
