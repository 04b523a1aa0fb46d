"""What this processor has, and how a runtime is kept from using all of it."""

import ctypes
import importlib.util
import os
import re
import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from bench import BenchmarkError
from bench.host.environment import run

# The instruction sets without VNNI, as dnnc and as oneDNN name them.
ONEDNN_NAMES = {"avx2": "AVX2", "avx512": "AVX512_CORE"}


def features() -> set[str]:
    """As Linux names them. Elsewhere there are none."""
    listing = Path("/proc/cpuinfo")
    text = listing.read_text() if listing.exists() else ""
    found = re.search(r"^(?:flags|Features)\s*:(.*)", text, re.MULTILINE)
    return set(found[1].split()) if found else set()


def has_bfloat16() -> bool:
    return bool(features() & {"avx512_bf16", "amx_bf16", "bf16"})


@contextmanager
def onnxruntime_without_avx(folder: Path) -> Iterator[None]:
    """Child processes import a copy of ONNX Runtime that hears from the system that AVX is off.

    Code may use AVX only if XGETBV says that the system saves its registers. In the copy, that
    instruction is replaced by its answer on a system that does not.
    """
    question = bytes.fromhex("31c9 0f01d0")  # xor ecx, ecx; xgetbv
    answer = bytes.fromhex("31c0 99 b003")  # xor eax, eax; cdq; mov al, 3
    spec = importlib.util.find_spec("onnxruntime")
    assert spec and spec.origin
    copy = folder.resolve() / "without-avx" / "onnxruntime"
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(Path(spec.origin).parent, copy)
    (library,) = copy.glob("capi/onnxruntime_pybind11_state*.so")
    code = library.read_bytes()
    if question not in code:
        raise BenchmarkError("this build of ONNX Runtime asks about AVX in an unknown way")
    library.write_bytes(code.replace(question, answer))
    paths = [str(copy.parent), os.environ["PYTHONPATH"]]
    with mock.patch.dict(os.environ, PYTHONPATH=os.pathsep.join(paths)):
        yield


@dataclass(frozen=True)
class IsaLimit:
    isa: str
    library: Path | None  # Made from hide_features.c, if this machine can use it.

    @staticmethod
    def build(isa: str, folder: Path) -> "IsaLimit":
        if "cpuid_fault" not in features():
            return IsaLimit(isa, None)
        library = folder.resolve() / "hide_features.so"
        source = Path(__file__).with_name("hide_features.c")
        cc = shlex.split(os.environ.get("CC", "cc"))
        run([*cc, "-O2", "-fPIC", "-shared", source, "-o", library])
        return IsaLimit(isa, library)

    def impose(self) -> None:
        """On this process, before it imports a runtime."""
        os.environ["ONEDNN_MAX_CPU_ISA"] = ONEDNN_NAMES[self.isa]
        if self.library:
            hide = ctypes.CDLL(str(self.library)).hide_vnni
            hide.argtypes, hide.restype = (ctypes.c_bool,), ctypes.c_bool
            if not hide(self.isa == "avx2"):
                raise BenchmarkError("the system refuses to hide the processor's features")

    def describe(self) -> str:
        beyond = {"avx_vnni", "avx512_vnni"} | ({"avx512f"} if self.isa == "avx2" else set())
        if self.library or (features() and not features() & beyond):
            return f"Every runtime was kept to {self.isa}, without VNNI."
        return (
            f"dnnc and OpenVINO were kept to {self.isa}, without VNNI. ONNX Runtime was NOT: "
            "it has no switch for that, and this machine cannot hide its features."
        )
