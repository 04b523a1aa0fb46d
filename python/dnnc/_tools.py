"""Tells the dnnc program about the tools that came with this package, or that pip put beside it."""

import os
import platform
import shlex
import shutil
from importlib.util import find_spec
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
OLDEST_GLIBC = "2.28"


def _file_of_package(package: str, name: str) -> Path | None:
    spec = find_spec(package)
    files = [Path(folder, name) for folder in (spec and spec.submodule_search_locations) or ()]
    return next((file for file in files if file.exists()), None)


def _zig() -> str | None:
    """With a named target, it needs no headers from the system, and assumes no processor."""
    zig = _file_of_package("ziglang", "zig")
    target = f"{platform.machine()}-linux-gnu.{OLDEST_GLIBC}"
    return shlex.join([str(zig), "cc", "-target", target, "-g0"]) if zig else None


def environment() -> dict[str, str]:
    """What the user has set prevails, and so does the system's own C compiler."""
    variables = dict(os.environ)
    if not variables.get("CC") and not shutil.which("cc") and (zig := _zig()):
        variables["CC"] = zig
    libclang = _file_of_package("clang", "native/libclang.so")
    if libclang and (PACKAGE / "clang").is_dir() and "DNNC_LIBCLANG" not in variables:
        variables["DNNC_LIBCLANG"] = str(libclang)
        variables["DNNC_CLANG_RESOURCES"] = str(PACKAGE / "clang")
    if (loader := PACKAGE / "opencl" / "libOpenCL.so.1").exists():
        variables.setdefault("DNNC_OPENCL_LOADER", str(loader))
    return variables
