"""Compiles the GPU kernels of models for NVIDIA (sm_80) and AMD (gfx906). It needs no GPU.

The exit status is 1 if a kernel spills registers, takes over 32 KiB of local memory, or divides
64-bit integers by a number that is not constant.
"""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path

from bench import BenchmarkError
from bench.host import environment
from bench.host.environment import find_dnnc
from bench.host.gpu_compilers import COMPILERS, Usage
from bench.reports.markdown import table
from bench.reports.record import write_json
from bench.workloads.cases import make_missing
from models.cases.folder import MODEL_FILE
from models.command_line import progress
from models.networks.cases import case_path
from models.networks.catalog import NETWORKS

MOST_LOCAL_BYTES = 32 << 10
HEADER = ("Model", "For", "Kernels", "Registers", "Local bytes", "Spills", "Stack bytes")
FIELDS = ("model", "vendor", "kernels", "registers", "local_bytes", "spills", "stack_bytes")


def find_models(names: Sequence[str]) -> dict[str, Path]:
    for name in names:
        if name not in NETWORKS and not Path(name).is_file():
            raise BenchmarkError(f"{name} is neither a file nor one of {', '.join(NETWORKS)}")
    make_missing([name for name in names or NETWORKS if name in NETWORKS], [1])
    return {
        name: case_path(name, 1) / MODEL_FILE if name in NETWORKS else Path(name)
        for name in names or NETWORKS
    }


def remarks(usage: Usage) -> list[tuple[bool, str]]:
    """What is worth telling about a kernel, and whether each is a fault."""
    return [
        (is_fault, f"{usage.kernel} {text}")
        for applies, is_fault, text in (
            (usage.spills, True, f"spills ({usage.spills})"),
            (usage.local_bytes > MOST_LOCAL_BYTES, True, f"takes {usage.local_bytes} local bytes"),
            (usage.long_divisions, True, f"has 64-bit divisions ({usage.long_divisions})"),
            (usage.stack_bytes, False, f"has a stack frame of {usage.stack_bytes} bytes"),
        )
        if applies
    ]


def worst_figures(usages: Sequence[Usage]) -> list[int]:
    figures = [(it.registers, it.local_bytes, it.spills, it.stack_bytes) for it in usages]
    return [len(usages), *map(max, zip((0, 0, 0, 0), *figures, strict=True))]


def run(options: argparse.Namespace) -> bool:
    models = find_models(options.names)
    dnnc = find_dnnc(options.dnnc)
    rows, notes, faults = [], [], 0
    for name, source in models.items():
        with tempfile.TemporaryDirectory(prefix="dnnc-resources-") as scratch:
            folder = Path(scratch)
            if source.suffix != ".cl":
                flags = ["-t", "opencl", "--name", "model", *options.dnnc_flags]
                environment.run([dnnc, source, *flags, "-o", folder / "bundle"])
                source = folder / "bundle" / "model.cl"
            for vendor in [options.vendor] if options.vendor else COMPILERS:
                usages = COMPILERS[vendor](source, folder)
                if not usages:
                    raise BenchmarkError(f"the {vendor} compiler reports no kernel of {name}")
                rows.append([name, vendor, *worst_figures(usages)])
                found = [remark for usage in usages for remark in remarks(usage)]
                faults += sum(is_fault for is_fault, _ in found)
                notes += [f"- {name}, {vendor}: {text}\n" for _, text in found]
                progress(", ".join(f"{a} {b}" for a, b in zip(HEADER, rows[-1], strict=True)))
    print(f"Each figure is the worst of a model's kernels.\n\n{table(HEADER, rows)}")
    print("".join(notes), end="")
    options.out.mkdir(parents=True, exist_ok=True)
    results = [dict(zip(FIELDS, row, strict=True)) for row in rows]
    write_json(options.out / "gpu-resources.json", dnnc, {"results": results})
    return not faults
