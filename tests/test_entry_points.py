"""`python -m bench` and `python -m models`, and the script names that forward to them."""

import sys

import pytest
from support import ROOT, run

SCRIPTS = {
    "bench/classify.py": "bench classify",
    "bench/compare.py": "bench compare",
    "bench/decode.py": "bench decode",
    "bench/dynamic.py": "bench dynamic",
    "bench/gpu_resources.py": "bench gpu-resources",
    "bench/precision.py": "bench precision",
    "bench/scaling.py": "bench scaling",
    "models/quantize.py": "models quantize",
    "models/real_models.py": "models real-models",
    "models/train_digits.py": "models train-digits",
    "models/verify_real.py": "models verify-real",
    "models/zoo.py": "models zoo",
}


@pytest.fixture
def elsewhere(tmp_path):
    """A working folder with packages of the same names as ours."""
    for package in "bench", "models":
        (tmp_path / package).mkdir()
        (tmp_path / package / "__init__.py").write_text("raise SystemExit('the wrong package')")
    return tmp_path


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_script_forwards_from_any_folder(script, elsewhere):
    shown = run(sys.executable, ROOT / script, "--help", cwd=elsewhere).stdout
    assert shown.startswith(f"usage: python -m {SCRIPTS[script]} ")


def test_forwarding_keeps_relative_paths_and_the_exit_status(elsewhere):
    (elsewhere / "made/piper").mkdir(parents=True)
    script = [sys.executable, ROOT / "models/real_models.py"]
    assert "made/piper: exists" in run(*script, "piper", "-o", "made", cwd=elsewhere).stdout
    assert "there is no pipe; choose from minilm" in run(*script, "pipe", status=2).stderr


def test_the_forms_that_start_in_the_models_folder():
    shown = run(sys.executable, "-m", "architectures", "--help", cwd=ROOT / "models").stdout
    assert shown.startswith("usage: python -m models architectures ")
    program = "import zoo; print(zoo.ensure_case.__name__, zoo.load_module.__name__)"
    shown = run(sys.executable, "-c", program, cwd=ROOT / "models").stdout
    assert shown == "ensure_case load_module\n"


@pytest.mark.parametrize("package, command", [("bench", "compare"), ("models", "zoo")])
def test_help_needs_only_the_standard_library(package, command):
    assert command in run(sys.executable, "-S", "-m", package, "--help", cwd=ROOT).stdout
