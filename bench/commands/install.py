"""Times installing a wheel and running a first model, on a Debian with no compiler and no LLVM.

It needs root and debootstrap, and keeps that Debian under --out. The packages are downloaded
beforehand, so no time depends on the network. Last, it adds an OpenCL driver, and uses that.
"""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

from bench import BenchmarkError
from bench.figures.views import listed
from bench.host import environment
from bench.reports.record import write_json
from models import ROOT
from models.command_line import progress

Seconds = tuple[float, float]  # on the clock, and of processor time

RELEASE, ITS_PYTHON = "bookworm", "3.11"
MODEL, SAMPLE = "digits/model.onnx", "digits/sample.npy"
SESSION = (
    'python -c "import dnnc, numpy; '
    f"session = dnnc.InferenceSession('{MODEL}', target='%s'); "
    f"print('digit', session.run(None, dict(image=numpy.load('{SAMPLE}')))[0].argmax())\""
)
TRAIN = (
    "python -c \"import numpy; numpy.save('y.npy', [7])\" && "
    f"dnnc train {MODEL} -i image={SAMPLE} --labels y.npy --loss cross-entropy -o trained.onnx"
)

# Each has a title, a command, and what that must print.
FIRST_STEPS = [
    ("Making a virtual environment", "python3 -m venv /trial/venv", ""),
    ("Installing the wheel with its extra", 'pip install --no-index -f wheels "%s[cc]"', ""),
    ("The first `dnnc run`", f"dnnc run {MODEL} -i image={SAMPLE}", "at index 7"),
]
LATER_STEPS = [
    ("Then a first Python session", SESSION % "cpu", "digit 7"),
    ("Then `dnnc verify`", "dnnc verify digits", ": ok"),
    ("Then `dnnc bench`", f"dnnc bench {MODEL} --runs 1", "median"),
    ("Then `dnnc train`", TRAIN, "epoch 1"),
]
OPENCL_STEPS = [
    ("With PoCL alone added, `dnnc verify -t opencl`", "dnnc verify digits -t opencl", ": ok"),
    ("Then a Python session on OpenCL", SESSION % "opencl", "digit 7"),
]


def run_inside(root: Path, command: str) -> str:
    """With a /proc and a /sys of its own, and none of this process's environment."""
    enter = ["unshare", "--pid", "--fork", f"--mount-proc={root}/proc", "chroot", str(root)]
    variables = ["env", "-i", "HOME=/root", "PATH=/trial/venv/bin:/usr/sbin:/usr/bin"]
    script = f"mount -t sysfs -o ro sysfs /sys && cd /trial && {command}"
    return environment.run([*enter, *variables, "sh", "-c", script], messages=True)


def clocks() -> Seconds:
    now = os.times()
    return now.elapsed, now.children_user + now.children_system


def time_step(root: Path, title: str, command: str, expected: str) -> Seconds:
    progress(title)
    start = clocks()
    printed = run_inside(root, command)
    if expected not in printed or "is not checked" in printed:
        raise BenchmarkError(f"`{command}` printed: {printed}")
    end = clocks()
    return end[0] - start[0], end[1] - start[1]


def bare_debian(folder: Path) -> Path:
    if not folder.exists():
        progress("making a bare Debian")
        draft = folder.with_suffix(".partial")
        shutil.rmtree(draft, ignore_errors=True)
        flags = ["--variant=minbase", "--include=python3-venv"]
        environment.run([environment.find_program("debootstrap"), *flags, RELEASE, draft])
        draft.rename(folder)
    return folder


def measure(root: Path, wheel: Path) -> tuple[dict[str, Seconds], int]:
    """Returns the seconds of each step, and the bytes that pip would have downloaded."""
    shutil.copytree(ROOT / "models/digits", root / "trial/digits")
    download = ["download", "--only-binary=:all:", f"--python-version={ITS_PYTHON}"]
    environment.run(
        [sys.executable, "-m", "pip", *download, "-d", root / "trial/wheels", f"{wheel}[cc]"]
    )
    tools = "grep -iE '^(gcc(-[0-9]+)?|make|binutils|.*clang.*|.*llvm.*|.*opencl.*|.*-dev)$'"
    if found := run_inside(root, f"dpkg-query -Wf '${{Package}}\\n' | {tools} || true"):
        raise BenchmarkError(f"this Debian is not bare: it has {' '.join(found.split())}")
    seconds = {
        title: time_step(root, title, command.replace("%s", f"wheels/{wheel.name}"), expected)
        for title, command, expected in FIRST_STEPS
    }
    seconds["Those three together"] = (
        sum(it[0] for it in seconds.values()),
        sum(it[1] for it in seconds.values()),
    )
    seconds |= {step[0]: time_step(root, *step) for step in LATER_STEPS}
    run_inside(root, "apt-get update && apt-get install -y --no-install-recommends pocl-opencl-icd")
    seconds |= {step[0]: time_step(root, *step) for step in OPENCL_STEPS}
    return seconds, sum(path.stat().st_size for path in (root / "trial/wheels").iterdir())


def run(options: argparse.Namespace) -> bool:
    wheel = options.wheel.resolve(strict=True)
    dnnc = environment.find_dnnc(options.dnnc)  # only to name the commit
    options.out.mkdir(parents=True, exist_ok=True)
    bare = bare_debian(options.out / "bare-debian")
    with tempfile.TemporaryDirectory(dir=options.out) as temporary:
        environment.run(["cp", "-a", bare, Path(temporary, "root")])
        seconds, downloaded = measure(Path(temporary, "root"), wheel)
    results = {
        "note": f"That GCC plays no part. The wheel has {wheel.stat().st_size / 1e6:.1f} MB, and "
        f"with all that pip fetches for it, {downloaded / 1e6:.0f} MB. "
        f"The machine's load average was {os.getloadavg()[1]:.1f}.",
        "results": [
            {"Step": step, "Seconds": f"{elapsed:.1f}", "Processor seconds": f"{used:.1f}"}
            for step, (elapsed, used) in seconds.items()
        ],
    }
    print(listed(write_json(options.out / "install.json", dnnc, results)), end="")
    return True
