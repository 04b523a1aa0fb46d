"""Shows that random graphs catch real faults, by building copies of dnnc that each have one.

Run it as `PYTHONPATH=tests python -m random_graphs.sabotage`, after building dnnc. Words
after that choose faults by their titles.
"""

import json
import shlex
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from support import ROOT, run

from random_graphs.builds import BUILDS
from random_graphs.campaign import Checker, Failure
from random_graphs.generate import USUAL_THEMES
from random_graphs.oracle import samples_of

BUILD = ROOT / "build"
BATCH = 10


@dataclass(frozen=True)
class Fault:
    path: str
    right: str
    wrong: str
    themes: Sequence[str] = USUAL_THEMES


FAULTS = {
    "a maximum with an epilogue becomes a sum": Fault(
        "compiler/passes/graph/fuse.c",
        "node->combine = reduction->combine;",
        "node->combine = OP_ADD;",
    ),
    "a folded scale misses the bias": Fault(
        "compiler/passes/graph/fold.c", "add(sum, mul(bias, scale))", "add(sum, bias)"
    ),
    "fused stages lack a window's halo": Fault(
        "compiler/plan/footprint.c", "access.scale + access.hi;", "access.scale + access.lo;"
    ),
    "a result may overwrite its operand": Fault(
        "compiler/plan/memory.c",
        "table_set(ends, node, integer(tracer->step));",
        "table_set(ends, node, integer(tracer->step - 1));",
    ),
    "quantising is off by one part in 1,000": Fault(
        "compiler/onnx/ops/quant/quantize.c",
        "round_to_code(cast(TYPE_F32, steps),",
        "round_to_code(mul(cast(TYPE_F32, steps), number(TYPE_F32, 1.001)),",
    ),
    "a hash of positions is taken for an index": Fault(
        "compiler/ir/wrapping.c", "!(e->flags & HAS_DATA) || e->op == OP_LOAD", "true", ["wrapping"]
    ),
    "Winograd rounds a mask's counts": Fault(
        "compiler/passes/graph/exactness.c",
        "return analysis.products;",
        "return (Table){0};",
        ["masks"],
    ),
    "a long running sum drifts": Fault(
        "targets/lower/serial.c", "length->hi > LONG_SUM", "false", ["long-axes"]
    ),
    "a long product drifts": Fault(
        "targets/lower/long_sums.c", "terms->hi > LONG_SUM", "false", ["long-axes"]
    ),
    "blocks are chosen without the work bound": Fault(
        "targets/cpu/block_search.c",
        "!keeps_work_bound(stages, search->run->count)",
        "false",
        ["long-axes"],
    ),
}


def broken_dnnc(fault: Fault, folder: Path) -> str:
    """A changed copy of one file is linked ahead of the library that has the original."""
    text = (ROOT / fault.path).read_text()
    assert text.count(fault.right) == 1, f"{fault.path} has changed; update the fault"
    (folder / "broken.c").write_text(text.replace(fault.right, fault.wrong))
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    command = next(entry["command"] for entry in entries if entry["file"].endswith(fault.path))
    flags = [word for word in shlex.split(command) if word.startswith(("-I", "-D", "-std"))]
    run("cc", *flags, "-c", folder / "broken.c", "-o", folder / "broken.o", cwd=BUILD)
    link = shlex.split(run("ninja", "-t", "commands", "-s", "dnnc", cwd=BUILD).stdout)
    place = link.index("-o") + 1
    run(*link[:place], folder / "dnnc", folder / "broken.o", *link[place + 1 :], cwd=BUILD)
    return str(folder / "dnnc")


def first_failure(fault: Fault, seeds: range) -> Failure | None:
    """Reduced to its smallest. The real dnnc passes it."""
    with tempfile.TemporaryDirectory() as folder:
        checker = Checker(BUILDS["native"], dnnc=broken_dnnc(fault, Path(folder)))
        for first in seeds[::BATCH]:
            samples = samples_of(range(first, min(first + BATCH, seeds.stop)), fault.themes)
            if failure := next(checker.failures(samples), None):
                failure = checker.shrink(failure)
                assert not any(Checker(checker.build).complaints(failure.samples))
                return failure
    return None


def main() -> int:
    missed = 0
    for title, fault in FAULTS.items():
        if not all(word in title for word in sys.argv[1:]):
            continue
        failure = first_failure(fault, range(1000))
        missed += not failure
        if failure:
            operators = " ".join(node.op_type for s in failure.samples for node in s.tested.node)
            print(f"{title}: caught by graph {failure.name}, reduced to {operators}", flush=True)
        else:
            print(f"{title}: MISSED", flush=True)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
