"""Checks that cases give the same bits at every thread count, and that no run allocates.

Run it as `PYTHONPATH=tests python -m guarded models/zoo/*/`.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from guarded import ALLOCATION_TRAP, THREAD_COUNTS, FaultError, Program, bits_of, requests_of


def check(case: Path, contexts: int) -> None:
    requests = requests_of(case)
    with tempfile.TemporaryDirectory() as folder:
        model = case.resolve() / "model.onnx"
        program = Program(Path(folder)).build(model, extras=[ALLOCATION_TRAP])
        first = bits_of(program.run(requests, THREAD_COUNTS[0]))
        for threads in THREAD_COUNTS[1:]:
            if bits_of(program.run(requests, threads)) != first:
                raise FaultError(f"{threads} threads give other bits than {THREAD_COUNTS[0]}")
        program.run(requests, threads=2, contexts=contexts, repeats=1)


def main() -> int:
    parser = argparse.ArgumentParser(prog="guarded", description=__doc__)
    parser.add_argument("cases", nargs="+", type=Path, help="folders with a model and its data")
    parser.add_argument("--contexts", type=int, default=8, help="how many to run at once")
    options = parser.parse_args()
    cases = [case for case in options.cases if (case / "model.onnx").exists()]
    if not cases:
        parser.error("none of these folders holds a model.onnx")
    failed = 0
    for case in cases:
        try:
            check(case, options.contexts)
            print(f"{case.name}: identical", flush=True)
        except FaultError as error:
            print(f"{case.name}: FAILED: {error}", flush=True)
            failed += 1
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
