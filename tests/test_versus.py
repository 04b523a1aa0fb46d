"""`python -m bench versus`, which compares the code of two dnnc programs."""

import json
import os
import sys

import pytest
from support import DNNC, ROOT, run

from bench.timing.ratio import Ratio

DIGITS = ROOT / "models" / "digits"


def wrapper(path, flags):
    """A dnnc that compiles with more flags."""
    path.write_text(f'#!/bin/sh\n[ "$1" = --version ] || set -- "$@" {flags}\nexec "{DNNC}" "$@"\n')
    path.chmod(0o755)
    return path


def test_building_and_timing_are_separate_and_go_on_where_they_stopped(tmp_path):
    old, new = wrapper(tmp_path / "old", "-O0"), wrapper(tmp_path / "new", "-O0 --no-validate")
    out = tmp_path / "out"

    def versus(*flags, status=0):
        command = [sys.executable, "-m", "bench", "versus", old, new, "--out", out, DIGITS]
        command += ["--turn-seconds", 0.001, *flags]
        return run(*command, cwd=ROOT, env=os.environ | {"CFLAGS": "-O0"}, status=status)

    def results():
        return json.loads((out / "versus.json").read_text())["results"]

    assert "digits FAILED: it has not been built" in versus("--stage", "time", status=1).stderr
    assert "building digits" in versus("--stage", "build").stderr and results() == []

    versus("--stage", "time", "--rounds", 1)
    first, other = results()
    assert (first["threads"], other["threads"]) == (1, 2)
    assert first["same_bits"] and 0 <= first["new_error"] <= 2e-4
    assert first["ratio"]["median"] == pytest.approx(first["new_ms"] / first["old_ms"])

    resumed = versus("--rounds", 2, "--threads", 1)
    (row,) = results()
    assert "building digits" not in resumed.stderr and "| digits " in resumed.stdout
    assert len(row["pairs_ms"]) == 2 and row["pairs_ms"][0] == first["pairs_ms"][0]

    # Another program is built afresh, but the old side is kept. Rounded weights lose accuracy.
    kept = (out / "versus/digits/old/model_bench").stat().st_mtime_ns
    wrapper(new, "-O0 --weight-type int4")
    assert "digits FAILED: wrong output: the error was" in versus(status=1).stderr
    assert results() == []
    assert (out / "versus/digits/old/model_bench").stat().st_mtime_ns == kept


@pytest.mark.parametrize(
    "ratios, median, interval, verdict",
    [
        ([1.5, 1.5, 1.5, 1.5], 1.5, None, "unclear"),  # Four of a kind are luck one time in 8.
        ([1.3, 1.1, 1.2, 1.5, 1.4], 1.3, (1.1, 1.5), "slower"),
        ([1.3, 1.1, 1.2, 1.5, 0.9], 1.2, (0.9, 1.5), "unclear"),
        ([1.01, 1.0, 1.01, 0.99, 1.0], 1.0, (0.99, 1.01), "alike"),
        ([0.1, 0.5, 0.6, 0.7, 0.7, 0.8, 0.9, 3.0], 0.7, (0.5, 0.9), "faster"),
    ],
)
def test_a_ratio_comes_with_its_noise(ratios, median, interval, verdict):
    assert Ratio.of([(2, 2 * ratio) for ratio in ratios]) == Ratio(median, interval, verdict)
