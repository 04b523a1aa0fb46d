"""Provides what a script needs: Python packages and dnnc. Uses only the standard library."""

import importlib
import importlib.util
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from harness import ROOT, BenchmarkError
from harness.options import progress

VENV = ROOT / ".venv"

# Modules, by what they are needed for.
BASICS = ("numpy", "onnx", "onnxruntime")
FRAMEWORKS = {
    "torch": ("torch", "torchvision", "onnxscript", "timm", "transformers", "skimage"),
    "keras": ("keras", "tensorflow", "tf2onnx", "sklearn", "skimage"),
}

_PACKAGES = {"skimage": "scikit-image", "sklearn": "scikit-learn", "tensorflow": "tensorflow-cpu"}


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
    """If a module is missing, starts the script again in .venv and installs it there."""
    missing = sorted({module for module in modules if not importlib.util.find_spec(module)})
    if not missing:
        return
    python = VENV / "bin" / "python"
    if Path(sys.prefix).resolve() != VENV.resolve():
        if not (VENV / "bin" / "pip").exists():
            progress(f"creating {VENV}")
            run([sys.executable, "-m", "venv", VENV])
        os.execv(python, [str(python), *sys.argv])
    packages = [_PACKAGES.get(module, module) for module in missing]
    progress(f"installing {', '.join(packages)} into {VENV}")
    run([python, "-m", "pip", "install", "-c", ROOT / "models" / "requirements.txt", *packages])
    importlib.invalidate_caches()


def find_dnnc(given: str | None) -> Path:
    """Returns the dnnc that the user chose, or else the project's own, brought up to date."""
    if chosen := given or os.environ.get("DNNC"):
        if not (found := shutil.which(chosen)):
            raise BenchmarkError(f"{chosen} is not a program")
        return Path(found).resolve()
    build = ROOT / "build"
    meson = shutil.which("meson")
    if not meson:
        raise BenchmarkError("dnnc is built with meson, which is missing; or give --dnnc PATH")
    progress(f"bringing {build / 'dnnc'} up to date")
    if not (build / "build.ninja").exists():
        run([meson, "setup", build, ROOT])
    run([meson, "compile", "-C", build])
    return build / "dnnc"
