"""Finds the machine's C compiler and OpenCL drivers, and makes the environment of every job.

A container often has a driver's library but not the .icd file that names it. So the kit looks for
the libraries too, tries each alone in case one crashes, and lists those that work in a folder of
its own.
"""

from __future__ import annotations

import glob
import json
import os
import platform
import re
import shlex
import shutil
import sys
from pathlib import Path
from typing import Iterator, Sequence

from .tools import DNNC, KIT, KitError, Record, run

DRIVER_NAMES = (
    "libnvidia-opencl.so.1",
    "libamdocl64.so",
    "libigdrcl.so",
    "libRusticlOpenCL.so.1",
    "libintelocl.so",
    "libpocl.so.2",
)
# Besides the dynamic linker's own.
DRIVER_FOLDERS = (
    "/usr/local/nvidia/lib64",
    "/usr/local/nvidia/lib",
    "/usr/local/cuda*/lib64",
    "/run/opengl-driver/lib",
    "/usr/lib/x86_64-linux-gnu/*",
    "/usr/lib64/*",
    "/opt/rocm*/lib",
    "/opt/rocm*/opencl/lib",
    "/opt/amdgpu*/lib*/x86_64-linux-gnu",
    "/opt/intel/lib",
    "/opt/intel/oneapi/compiler/latest/lib",
    f"{sys.prefix}/lib",
)
SYSTEM_FOLDERS = ("/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib")
LOADER = "libOpenCL.so.1"
PROBE_SECONDS = 60


def _listed(variable: str) -> list[str]:
    return [part for part in os.environ.get(variable, "").split(":") if part]


def _prepend(variables: dict[str, str], name: str, folder: Path) -> None:
    variables[name] = ":".join(filter(None, [str(folder), variables.get(name)]))


def _find_library(name: str) -> Path | None:
    patterns = [*map(glob.escape, _listed("LD_LIBRARY_PATH")), *SYSTEM_FOLDERS, *DRIVER_FOLDERS]
    found = (path for it in patterns for path in sorted(glob.glob(os.path.join(it, name))))
    return next((Path(path) for path in found if os.path.isfile(path)), None)


def _named_drivers() -> Iterator[str]:
    yield from _listed("OCL_ICD_FILENAMES")
    vendors = Path(os.environ.get("OCL_ICD_VENDORS") or "/etc/OpenCL/vendors")
    for file in sorted(vendors.glob("*.icd")) if vendors.is_dir() else [vendors]:
        if file.suffix == ".icd" and file.exists():
            yield file.read_text().strip()
        elif ".so" in file.name:
            yield str(file)


def find_drivers(given: Sequence[Path]) -> list[Path]:
    """A bare name is one that only the dynamic linker can find."""
    if given:
        return [path.resolve() for path in given]
    found = [_find_library(name) or Path(name) for name in _named_drivers()]
    found += filter(None, map(_find_library, DRIVER_NAMES))
    by_identity = {path.resolve(): path for path in reversed(found)}
    return list(reversed(by_identity.values()))


def _copy_loader(folder: Path, drivers: Sequence[Path], variables: dict[str, str]) -> None:
    """The kit's own ICD loader may be too new for this machine's C library."""
    beside = [driver.with_name(LOADER) for driver in drivers if driver.is_absolute()]
    program = "import ctypes, sys; ctypes.CDLL(sys.argv[1])"
    for loader in filter(None, [KIT / "loader" / LOADER, _find_library(LOADER), *beside]):
        try:
            run(sys.executable, "-c", program, loader, env=variables)
        except KitError:
            continue
        for name in "libOpenCL.so", LOADER:
            shutil.copyfile(loader, folder / name)
        return
    raise KitError("the kit's ICD loader does not load here, and the machine has none of its own")


def _with_drivers(variables: dict[str, str], drivers: Sequence[Path], work: Path) -> dict[str, str]:
    vendors = work / "vendors"
    shutil.rmtree(vendors, ignore_errors=True)
    vendors.mkdir()
    for number, driver in enumerate(drivers):
        (vendors / f"{number}.icd").write_text(f"{driver}\n")
    return dict(variables, OCL_ICD_VENDORS=f"{vendors}/")  # Older loaders need the slash.


def _base_environment(work: Path, drivers: Sequence[Path]) -> dict[str, str]:
    for name in "loader", "tmp":
        shutil.rmtree(work / name, ignore_errors=True)
        (work / name).mkdir(parents=True)
    compiler = os.environ.get("CC") or next(filter(shutil.which, ("cc", "gcc", "clang")), None)
    if not compiler:
        raise KitError("there is no C compiler; name one in $CC")
    others = ("OCL_ICD_FILENAMES", "DNNC_DEVICE", "DNNC_SCHEDULES")
    variables = {name: value for name, value in os.environ.items() if name not in others}
    variables.update(CC=compiler, TMPDIR=str(work / "tmp"))
    variables.setdefault("DNNC_CACHE", str(work / "cache"))
    _prepend(variables, "CPATH", KIT / "include")
    for driver in drivers:  # Its compiler and other parts lie beside it.
        if driver.is_absolute() and str(driver.parent) not in SYSTEM_FOLDERS:
            _prepend(variables, "LD_LIBRARY_PATH", driver.parent)
    _copy_loader(work / "loader", drivers, variables)
    for name in "LIBRARY_PATH", "LD_LIBRARY_PATH":
        _prepend(variables, name, work / "loader")
    return variables


def _devices(variables: dict[str, str]) -> list[Record]:
    listed = run(DNNC, "devices", "--json", env=variables, seconds=PROBE_SECONDS)
    return list(json.loads(listed)["devices"])


def _describe_host(variables: dict[str, str]) -> Record:
    cpuinfo = Path("/proc/cpuinfo")
    processor = re.search(r"model name\s*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else "")
    return {
        "processor": processor[1] if processor else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "system": platform.platform(),
        "python": platform.python_version(),
        "cc": run(*shlex.split(variables["CC"]), "--version").partition("\n")[0],
    }


def set_up(work: Path, given: Sequence[Path], wish: str | None) -> tuple[Record, dict[str, str]]:
    """Returns an account of the machine, and the environment in which dnnc uses its device."""
    drivers = find_drivers(given)
    base = _base_environment(work, drivers)
    working, notes = [], []
    for driver in drivers:
        try:
            _devices(_with_drivers(base, [driver], work))
            working.append(driver)
        except KitError as error:
            notes.append(f"{driver.name} is left out: {error}")
        if "nvidia" in driver.name and not _find_library("libnvidia-nvvm.so*"):
            notes.append(
                "libnvidia-nvvm was not found, without which NVIDIA's driver builds nothing"
            )
    if not working:
        raise KitError(
            "\n".join(["no OpenCL driver works; name its library with --driver", *notes])
        )
    variables = _with_drivers(dict(base, DNNC_DEVICE=wish or ""), working, work)
    devices = _devices(variables)
    device = next((it for it in devices if it["is_default"]), None)
    if not device:
        names = ", ".join(it["name"] for it in devices)
        raise KitError(f"none of these devices is chosen; name one with --device: {names}")
    variables["DNNC_DEVICE"] = str(device["number"])
    if device["kind"] != "gpu":
        variables["DNNC_SCHEDULES"] = "gpu"
    account = {
        "device": device,
        "other_devices": [it["name"] for it in devices if it is not device],
        "drivers": [driver.name for driver in working],
        "notes": notes,
        "host": _describe_host(variables),
    }
    return account, variables
