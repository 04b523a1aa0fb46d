"""The ways to build and run a batch of graphs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from guarded import POCL, QUICK, QUICK_POCL, SANITIZERS, THREAD_SANITIZER

# NEON's kernels are plain C on any processor. The others before it need one that has them.
ISAS = ("avx2", "avx2+vnni", "avx512", "avx512+vnni", "sse2", "neon", "neon+dotprod", "portable")
OPENCL = ("-t", "opencl")
RUSTICL = {"OCL_ICD_VENDORS": "rusticl.icd", "RUSTICL_ENABLE": "llvmpipe"}

# No kernel is ever met twice, so caches are off, or vanish with the bundle's folder.
NO_CACHES = {
    "POCL_CACHE_DIR": "pocl",
    "MESA_SHADER_CACHE_DISABLE": "true",
    "DNNC_PROGRAM_CACHE": "off",
}


@dataclass(frozen=True)
class Build:
    flags: Sequence[str] = ()
    compiler: Sequence[str] = QUICK
    environment: Mapping[str, str] = field(default_factory=dict)
    has_doubles: bool = True
    loss: float = 0  # the error that rounding weights or activations may add to a value near 1


def on_opencl(driver: Mapping[str, str], schedules: str) -> Build:
    environment = {**driver, **NO_CACHES, "DNNC_SCHEDULES": schedules}
    return Build(OPENCL, QUICK, environment, has_doubles=driver is not RUSTICL)


BUILDS = {
    "native": Build(),
    "gcc-O2": Build(compiler=("cc", "-O2")),
    "clang-O2": Build(compiler=("clang", "-O2")),
    **{isa: Build(("--isa", isa)) for isa in ISAS},
    "x86": Build(("--isa", "x86")),
    "x86-sse2": Build(("--isa", "avx2+vnni,sse2")),  # which runs as sse2 without AVX-VNNI
    "updatable": Build(("--updatable",)),
    "fp16": Build(("--fp16",), loss=1e-3),
    "int8-weights": Build(("--weight-type", "int8"), loss=2e-2),
    "int4-weights": Build(("--weight-type", "int4"), loss=0.2),
    "sanitized": Build(("--isa", "neon"), SANITIZERS),  # whose partial vectors ASan can see
    "thread-sanitized": Build(compiler=THREAD_SANITIZER),
    "pocl-cpu": on_opencl(QUICK_POCL, "cpu"),
    "pocl-gpu": on_opencl(QUICK_POCL, "gpu"),
    "pocl-cpu-O2": on_opencl(POCL, "cpu"),
    "pocl-gpu-O2": on_opencl(POCL, "gpu"),
    "rusticl-gpu": on_opencl(RUSTICL, "gpu"),
}

# Batches take these in turn. Their numbers are prime, so that each meets every other choice.
CHEAP = ["native", "neon", "native", "portable", "native", "neon+dotprod", "native"]
RARE = ["gcc-O2", "sanitized", "fp16", "clang-O2", "int8-weights", "sanitized", "int4-weights"]
MIXES = {
    "cpu": [*(build for rare in RARE for build in (*CHEAP, rare)), *CHEAP[:3]],
    "opencl": [*["pocl-gpu", "pocl-cpu"] * 11, "pocl-gpu-O2"],
}
