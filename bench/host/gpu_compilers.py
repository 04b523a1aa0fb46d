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
    long_divisions: int  # Of 64-bit integers, by anything but a constant.


def _assembly(source: Path, library: str, output: Path, *target: str) -> Path:
    if not (shutil.which(CLANG) and (LIBCLC / library).exists()):
        raise BenchmarkError(f"this needs Debian's {CLANG} and libclc-15")
    link = ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", str(LIBCLC / library)]
    language = ["-x", "cl", "-cl-std=CL1.2", "-O3", "-S", "-w"]
    run([CLANG, *language, *link, "-target", *target, source, "-o", output])
    return output


def _long_divisions(source: Path, folder: Path) -> dict[str, int]:
    """Counts them in each kernel's optimised LLVM IR, since no GPU has an instruction for one."""
    flags = ("amdgcn-amd-amdhsa", "-mcpu=gfx906", "-nogpulib", "-emit-llvm")
    code = _assembly(source, "amdgcn--amdhsa.bc", folder / "kernels.ll", *flags).read_text()
    kernels = re.findall(r"^define [^@]*amdgpu_kernel void @(\w+)(.*?)^}", code, re.M | re.S)
    division = re.compile(r"= [us](?:div|rem) (?:exact )?i64 [^,]+, %")
    return {name: len(division.findall(body)) for name, body in kernels}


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
    entries = dict(re.findall(r"\.entry (\w+)(.*?)^}", ptx.read_text(), re.M | re.S))
    return [
        Usage(
            text.partition("'")[0],
            _number(r"Used (\d+) registers", text),
            sum(map(int, re.findall(r"(\d+) bytes spill stores", text))),
            _number(r"(\d+) bytes stack frame", text),
            _number(r"(\d+) bytes smem", text) if "smem" in text else 0,
            len(re.findall(r"(?:div|rem)\.[su]64", entries[text.partition("'")[0]])),
        )
        for text in report.split("Compiling entry function '")[1:]
    ]


def for_amd(source: Path, folder: Path) -> list[Usage]:
    target = ("amdgcn-amd-amdhsa", "-mcpu=gfx906", "-nogpulib")
    assembly = _assembly(source, "amdgcn--amdhsa.bc", folder / "kernels.s", *target).read_text()
    divisions = _long_divisions(source, folder)
    return [
        Usage(
            name := re.findall(r"\.symbol: +'?(\w+)", text)[0],
            _number(r"\.vgpr_count: +(\d+)", text),
            sum(_number(rf"\.{kind}gpr_spill_count: +(\d+)", text) for kind in "vs"),
            _number(r"\.private_segment_fixed_size: +(\d+)", text),
            _number(r"\.group_segment_fixed_size: +(\d+)", text),
            divisions[name],
        )
        for text in assembly.partition("amdhsa.kernels:")[2].split("\n  - .")[1:]
    ]


COMPILERS: dict[str, Callable[[Path, Path], list[Usage]]] = {"nvidia": for_nvidia, "amd": for_amd}
