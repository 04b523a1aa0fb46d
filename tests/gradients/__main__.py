"""Checks gradients against finite differences. Run it as `PYTHONPATH=tests python -m gradients`."""

import argparse
import itertools
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import onnx
from random_graphs.builds import BUILDS

from gradients.differences import Case, Checker, backward_graph, model_of
from gradients.graphs import random_case
from gradients.layers import random_layer
from gradients.sabotage import FAULTS, is_caught
from gradients.suite import suite_cases

BATCH = 50


def batches(cases: Iterable[Case]) -> Iterator[list[Case]]:
    for _, group in itertools.groupby(cases, lambda case: case.opsets):
        while batch := list(itertools.islice(group, BATCH)):
            yield batch


def sabotage() -> int:
    caught = {title: is_caught(title) for title in FAULTS}
    for title, was_caught in caught.items():
        print(f"{title}: {'caught' if was_caught else 'MISSED'}")
    return 0 if all(caught.values()) else 1


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m gradients", description=__doc__)
    parser.add_argument("--build", choices=BUILDS, default="native")
    parser.add_argument("--save", type=Path, metavar="DIR", help="keep the models that fail")
    commands = parser.add_subparsers(dest="command", required=True)
    suite = commands.add_parser("suite", help="the differentiable cases of ONNX's suite")
    suite.add_argument("patterns", nargs="*", help="of names, such as 'conv*'")
    for name, what, count in (
        ("graphs", "small random graphs with control flow", 2000),
        ("layers", "large random convolutions with norms", 100),
    ):
        campaign = commands.add_parser(name, help=what)
        campaign.add_argument("--first", type=int, default=0, help="seed")
        campaign.add_argument("--count", type=int, default=count)
    commands.add_parser("sabotage", help="whether the checks catch wrong rules")
    options = parser.parse_args()
    if options.command == "sabotage":
        return sabotage()

    cases: Iterable[Case]
    if options.command == "suite":
        cases = sorted(suite_cases(*options.patterns), key=lambda it: sorted(it.opsets.items()))
    else:
        make = random_case if options.command == "graphs" else random_layer
        cases = map(make, range(options.first, options.first + options.count))
    checked, failed, operators = 0, 0, set()
    for batch in batches(cases):
        complaints = Checker(BUILDS[options.build]).complaints(batch)
        checked, failed = checked + len(batch), failed + len(complaints)
        operators |= {node.op_type for case in batch for node in case.graph.node}
        for case in (it for it in batch if it.name in complaints):
            print(f"{case.name}: {complaints[case.name]}", flush=True)
            if options.save:
                options.save.mkdir(parents=True, exist_ok=True)
                model = model_of([backward_graph(case)], case.opsets)
                onnx.save(model, options.save / f"{case.name}.onnx")
    print(f"{checked - failed} of {checked} agree, with {len(operators)} operators")
    return 1 if failed or not checked else 0


if __name__ == "__main__":
    sys.exit(main())
