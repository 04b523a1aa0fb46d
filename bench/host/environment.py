"""Provides what a command needs: Python packages and dnnc. Uses only the standard library."""

import importlib
import importlib.util
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from bench import BenchmarkError
from models import ROOT
from models.command_line import progress

VENV = ROOT / ".venv"

# Modules, by what they are needed for.
BASICS = ("numpy", "onnx", "onnxruntime")
FRAMEWORKS = {
    "torch": ("torch", "torchvision", "onnxscript", "timm", "transformers", "skimage"),
    "keras": ("keras", "tensorflow", "tf2onnx", "sklearn", "skimage"),
}

_PACKAGES = {
    "llama_cpp": "llama-cpp-python",
    "piper": "piper-tts",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "tensorflow": "tensorflow-cpu",
}


def usable_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def module_command(module: str, python: str | Path = sys.executable) -> list[str]:
    """Runs a module of this checkout. With -P, nothing is imported from the working folder."""
    return [str(python), "-P", "-m", module]


def use_checkout() -> None:
    """Sets up the environment of this process and its children, restarting Python if need be.

    The benchmarks call bundles through this checkout's python/dnnc, not an installed release.
    """
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Or NumPy starts threads of its own, which spin.
    os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    ours = os.pathsep.join([str(ROOT / "python"), str(ROOT)])
    given = os.environ.get("PYTHONPATH", "")
    if not given.startswith(ours):
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [ours, given]))
        _restart(sys.executable)


def _restart(python: str | Path) -> None:
    os.execv(python, [*module_command("bench", python), *sys.argv[1:]])


def run(command: Sequence[str | Path], folder: Path | None = None, messages: bool = False) -> str:
    """Returns what the command prints, or fails with the end of its messages. With `messages`,
    those are returned too."""
    done = subprocess.run(
        command, cwd=folder, capture_output=True, text=True, errors="replace", check=False
    )
    if done.returncode:
        last_words = (done.stderr or done.stdout).strip()[-2000:]
        raise BenchmarkError(f"{Path(command[0]).name} ended with {done.returncode}: {last_words}")
    return done.stdout + (done.stderr if messages else "")


def require(*modules: str) -> None:
    """If a module is missing, starts the command again in .venv and installs it there."""
    missing = sorted({module for module in modules if not importlib.util.find_spec(module)})
    if not missing:
        return
    python = VENV / "bin" / "python"
    if Path(sys.prefix).resolve() != VENV.resolve():
        if not (VENV / "bin" / "pip").exists():
            progress(f"creating {VENV}")
            run([sys.executable, "-m", "venv", VENV])
        _restart(python)
    packages = [_PACKAGES.get(module, module) for module in missing]
    progress(f"installing {', '.join(packages)} into {VENV}")
    run([python, "-m", "pip", "install", "-c", ROOT / "models" / "requirements.txt", *packages])
    importlib.invalidate_caches()


def find_program(name: str) -> Path:
    if not (found := shutil.which(name)):
        raise BenchmarkError(f"{name} is not a program")
    return Path(found).resolve()


def find_dnnc(given: str | None) -> Path:
    """Returns the dnnc that the user chose, or else the project's own, brought up to date."""
    if chosen := given or os.environ.get("DNNC"):
        return find_program(chosen)
    build = ROOT / "build"
    meson = shutil.which("meson")
    if not meson:
        raise BenchmarkError("dnnc is built with meson, which is missing; or give --dnnc PATH")
    progress(f"bringing {build / 'dnnc'} up to date")
    if not (build / "build.ninja").exists():
        run([meson, "setup", build, ROOT])
    run([meson, "compile", "-C", build])
    return build / "dnnc"
