"""The GPU kit, as it is packed. The logging driver stands in for a GPU that gives wrong answers."""

import json
import os
import shutil
import sys

import numpy as np
import onnx
import pytest
from support import DNNC, ROOT, normal, reference, run

from bench.kit.zoo import SMALL, ZOO
from bench.occupancy.logged_run import PROFILES, build_driver


@pytest.fixture(scope="module")
def kit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packed") / "a kit"
    env = os.environ | {"DNNC": DNNC, "PYTHON": sys.executable}
    run(ROOT / "scripts" / "pack-kit", folder, env=env)
    return folder


def call(kit, folder, *words, status=0, **variables):
    """With -S, Python finds no package. Returns what the kit prints, and its report."""
    env = os.environ | {"CFLAGS": "-O0"} | {name: str(it) for name, it in variables.items()}
    result = run(sys.executable, "-S", kit, "--quick", *words, status=status, cwd=folder, env=env)
    report = folder / "dnnc-report.json"
    said = result.stdout + result.stderr
    return said, json.loads(report.read_text()) if report.exists() else None


def test_a_model_is_made_and_checked_on_a_real_driver(kit, tmp_path):
    words = ["zoo", "--models", "small_detections", "--device", "Portable"]
    said, report = call(kit, tmp_path, *words, POCL_EXTRA_BUILD_FLAGS="-cl-opt-disable")
    assert "This is not a GPU" in said
    result = report["stages"]["zoo"]["small_detections, 1"]
    assert (result["against"], result["fp32_error"]) == ("the CPU target", 0)


def test_it_finds_a_driver_goes_on_after_a_failure_and_resumes(kit, tmp_path):
    build_driver(tmp_path)
    shutil.copy(tmp_path / "liblogging.so", tmp_path / "libnvidia-opencl.so.1")
    (tmp_path / "libamdocl64.so").write_text("damaged")
    (tmp_path / "empty").mkdir()
    found = {"LD_LIBRARY_PATH": tmp_path, "OCL_ICD_VENDORS": tmp_path / "empty"}
    found["LOGGING_PROFILES"] = PROFILES["card"]
    words = ["zoo", "peak", "profile", "--models", "small_detections"]

    said, report = call(kit, tmp_path, *words, "--seconds", 0.001, status=3, **found)
    assert "4 jobs are left" in said and not report["stages"]
    assert report["device"]["name"] == "Logged data-centre card"
    assert "libamdocl64.so is left out" in said and "libnvidia-opencl.so.1" in report["drivers"]

    said, report = call(kit, tmp_path, *words, status=1, **found)
    assert "differ" in report["stages"]["zoo"]["small_detections, 1"]["failure"]
    assert report["stages"]["profile"]["small_detections, 1"]["launches"] > 0
    assert str(tmp_path) not in json.dumps(report)

    said, again = call(kit, tmp_path, *words, status=1, **found)
    assert again == report and ": done" not in said
    other = found | {"LOGGING_PROFILES": PROFILES["laptop"]}
    said, kept = call(kit, tmp_path, *words, status=1, **other)
    assert "is of another kit, device or mode" in said and kept == report


def test_bad_usage_is_refused(kit, tmp_path):
    assert "there is no zo; choose from device" in call(kit, tmp_path, "zo", status=2)[0]
    assert "no OpenCL driver works" in call(kit, tmp_path, "--driver", "no.so", status=1)[0]
    refused = run(ROOT / "scripts" / "pack-kit", tmp_path, status=1)
    assert "is not a kit" in refused.stderr


@pytest.mark.parametrize("name", [*SMALL, "shufflenet_v1", "shufflenet_v2", "efficientnet_b0"])
def test_seeded_models_are_valid_and_follow_their_input(name, tmp_path):
    graph = (ZOO | SMALL)[name](1)
    model = onnx.load(graph.write(tmp_path / "model.onnx"))
    ((port, (_, shape)),) = graph.inputs.items()
    (output,), (blank,) = (reference(model, {port: normal(*shape) * scale}) for scale in (1, 0))
    assert 0.05 * np.abs(output).max() < np.abs(output - blank).max() < 100
