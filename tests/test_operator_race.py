"""`python -m bench operators`, which races single operators against ONNX Runtime."""

import json
import os
import sys

from support import DNNC, ROOT, dnnc, run

from bench.figures.operators import operators
from bench.workloads.operators.catalogue import NOT_RACED, all_cases


def test_every_operator_has_a_case_or_a_reason():
    supported = {line.split()[0] for line in dnnc("operators").stdout.splitlines()}
    cases = all_cases()
    raced = {operator for case in cases for operator in case.operators}
    assert supported - raced - set(NOT_RACED) == set()
    assert raced & set(NOT_RACED) == set()
    assert len({case.name for case in cases}) == len(cases)


def test_a_race_is_built_then_timed_and_a_wrong_output_fails_it(tmp_path):
    def race(*flags, status=0):
        command = [sys.executable, "-m", "bench", "operators", "--dnnc", DNNC, "--out", tmp_path]
        command += ["--seconds", 0.001, *flags]
        return run(*command, cwd=ROOT, env=os.environ | {"CFLAGS": "-O0"}, status=status)

    race("^(Abs|Relu), open", "--stage", "build")
    assert not (tmp_path / "operators.json").exists()
    builds = tmp_path / "operators"
    (builds / "Relu_open" / "libmodel.so").write_bytes(
        (builds / "Abs_open" / "libmodel.so").read_bytes()
    )
    errors = race("^(Abs|Relu|Neg), open, usual", "--stage", "time", status=1).stderr
    assert "Relu, open, usual FAILED: wrong output" in errors
    assert "Neg, open, usual FAILED: it has not been built" in errors
    record = json.loads((tmp_path / "operators.json").read_text())
    (result,) = record["results"]
    assert (result["name"], result["error"]) == ("Abs, open, usual", 0)
    assert "| Abs, open, usual |" in operators(record)
