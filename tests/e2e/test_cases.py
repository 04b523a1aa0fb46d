"""Every committed case passes with one build and no extra flag."""

import os

import pytest
from support import ROOT, dnnc, run

CASES = sorted(path.parent for path in ROOT.glob("tests/cases/*/*/model.onnx"))
QUICK = {"cnn_dynamo", "bert_dynamo", "while_if_torchscript", "detector_nms_dynamo"}
ON_BOTH_TARGETS = [
    pytest.param(
        case,
        target,
        id=f"{case.name}-{target}",
        marks=[pytest.mark.quick] * (target == "cpu" and case.name in QUICK),
    )
    for case in CASES
    for target in ("cpu", "opencl")
]


@pytest.mark.parametrize(("case", "target"), ON_BOTH_TARGETS)
def test_case(case, target):
    report = dnnc("verify", case, "-t", target).stdout
    assert all(f"{folder.name}: ok" in report for folder in case.glob("test_data_set_*"))


# Drivers take seconds to compile a kernel with barriers, so these are a sample.
@pytest.mark.parametrize(
    ("name", "platform"),
    [
        ("exports/cnn_dynamo", "Portable"),
        ("exports/while_append_torchscript", "Portable"),
        ("edges/fully_masked_softmax_row", "Portable"),
        ("exports/cnn_qdq_torchscript", "rusticl"),
        ("exports/bert_dynamo", "rusticl"),
        ("exports/while_if_torchscript", "rusticl"),
        ("edges/lstm_bidirectional", "rusticl"),
    ],
)
def test_case_with_the_gpu_kernels(name, platform):
    env = os.environ | {"RUSTICL_ENABLE": "llvmpipe", "DNNC_PROGRAM_CACHE": "off"}
    flags = ["-t", "opencl", "--device", platform, "--schedules", "gpu"]
    assert ": ok" in dnnc("verify", ROOT / "tests/cases" / name, *flags, env=env).stdout


@pytest.mark.skipif("DNNC_SANITIZED" not in os.environ, reason="no sanitized dnnc is given")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_compiler_is_clean_under_sanitizers(case):
    # The objects come from the cache, if test_case has run.
    assert run(os.environ["DNNC_SANITIZED"], "verify", case).stderr == ""
