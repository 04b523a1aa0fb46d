"""Checks random graphs against ONNX Runtime: PYTHONPATH=tests python -m random_graphs"""

import argparse
import itertools
import sys
from pathlib import Path

from random_graphs.campaign import Build, find_failures, samples_of, shrink
from random_graphs.generate import write_samples


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first graph; resumes a run")
    parser.add_argument("--count", type=int, default=200, help="how many graphs")
    parser.add_argument("--batch", type=int, default=10, help="graphs in each model")
    parser.add_argument(
        "--machines",
        nargs="+",
        default=["native", "portable"],
        choices=["native", "avx512", "avx2", "neon", "portable", "opencl"],
        help="batches take these in turn",
    )
    parser.add_argument("--sanitize", action="store_true", help="build with AddressSanitizer")
    parser.add_argument(
        "--keep", type=Path, default=Path("build/random_graphs"), help="where failing cases go"
    )
    options = parser.parse_args()

    checked = failed = 0
    stop = options.seed + options.count
    firsts = range(options.seed, stop, options.batch)
    for first, machine in zip(firsts, itertools.cycle(options.machines)):
        seeds = range(first, min(first + options.batch, stop))
        samples = samples_of(seeds)
        build = Build(machine, options.sanitize)
        for failure in (shrink(build, found) for found in find_failures(build, samples)):
            case = write_samples(options.keep / f"{machine}_{failure.name}", failure.samples)
            print(f"FAILED {case}\n{failure.message[:1000]}")
            failed += 1
        checked += len(samples)
        print(f"{machine}: {checked} checked, {failed} failed, next seed {seeds.stop}", flush=True)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
