"""Compiles OpenCL C for NVIDIA's and AMD's GPUs, without one, and reads what each kernel uses."""

import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench import BenchmarkError
from bench.host.environment import run

CLANG = "clang-15"
LIBCLC = Path("/usr/lib/clc")


@dataclass(frozen=True)
class Usage:
    kernel: str
    registers: int  # Of one work-item.
    spills: int  # Bytes stored, on NVIDIA; vector and scalar registers, on AMD.
    stack_bytes: int
    local_bytes: int


def _assembly(source: Path, library: str, output: Path, *target: str) -> Path:
    if not (shutil.which(CLANG) and (LIBCLC / library).exists()):
        raise BenchmarkError(f"this needs Debian's {CLANG} and libclc-15")
    link = ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", str(LIBCLC / library)]
    language = ["-x", "cl", "-cl-std=CL1.2", "-O3", "-S", "-w"]
    run([CLANG, *language, *link, "-target", *target, source, "-o", output])
    return output


def _number(pattern: str, text: str) -> int:
    found = re.search(pattern, text)
    if not found:
        raise BenchmarkError(f"the compiler's report lacks '{pattern}'")
    return int(found[1])


def for_nvidia(source: Path, folder: Path) -> list[Usage]:
    if not shutil.which("ptxas"):
        raise BenchmarkError("this needs the CUDA toolkit's ptxas on the PATH; or give --for amd")
    ptx = _assembly(source, "nvptx64--nvidiacl.bc", folder / "kernels.ptx", "nvptx64--nvidiacl")
    report = run(["ptxas", "-v", "-arch=sm_80", ptx, "-o", folder / "kernels.cubin"], messages=True)
    return [
        Usage(
            text.partition("'")[0],
            _number(r"Used (\d+) registers", text),
            sum(map(int, re.findall(r"(\d+) bytes spill stores", text))),
            _number(r"(\d+) bytes stack frame", text),
            _number(r"(\d+) bytes smem", text) if "smem" in text else 0,
        )
        for text in report.split("Compiling entry function '")[1:]
    ]


def for_amd(source: Path, folder: Path) -> list[Usage]:
    target = ("amdgcn-amd-amdhsa", "-mcpu=gfx906", "-nogpulib")
    assembly = _assembly(source, "amdgcn--amdhsa.bc", folder / "kernels.s", *target).read_text()
    return [
        Usage(
            re.findall(r"\.symbol: +'?(\w+)", text)[0],
            _number(r"\.vgpr_count: +(\d+)", text),
            sum(_number(rf"\.{kind}gpr_spill_count: +(\d+)", text) for kind in "vs"),
            _number(r"\.private_segment_fixed_size: +(\d+)", text),
            _number(r"\.group_segment_fixed_size: +(\d+)", text),
        )
        for text in assembly.partition("amdhsa.kernels:")[2].split("\n  - .")[1:]
    ]


COMPILERS: dict[str, Callable[[Path, Path], list[Usage]]] = {"nvidia": for_nvidia, "amd": for_amd}
