"""The comparison with other runtimes reports what it should, and times only right answers."""

import json
import shutil
import subprocess
import sys
from dataclasses import asdict

import onnx
import pytest
from onnx import numpy_helper
from support import DNNC, ROOT

from bench.commands import decode
from bench.figures import views
from bench.reports.markdown import figure

DIGITS = ROOT / "models" / "digits"


def compare(case, out, *flags, status):
    command = [sys.executable, "-m", "bench", "compare", case / "model.onnx", "--out", out]
    command += ["--dnnc", DNNC, "--peers", "onnxruntime", "--seconds", "0.02", *flags]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads((out / "compare.json").read_text())


def test_reports_every_figure(tmp_path):
    record = compare(DIGITS, tmp_path, "--threads", "1,2", status=0)
    assert record["processor"] and {"dnnc", "cc", "onnxruntime"} <= set(record["versions"])
    assert [(r["model"], r["batch"], r["threads"]) for r in record["results"]] == [
        ("digits", 1, 1),
        ("digits", 1, 2),
    ]
    for row, summary in zip(record["results"], record["summary"], strict=True):
        ours, theirs = row["runtimes"]["dnnc"], row["runtimes"]["onnxruntime"]
        for result in ours, theirs:
            latency, footprint = result["latency"], result["footprint"]
            assert result["failure"] is None and result["error"] <= 2e-4
            assert 0 < latency["min_ms"] <= latency["median_ms"] <= latency["p99_ms"]
            assert result["samples_per_second"] == pytest.approx(1e3 / latency["median_ms"])
            assert (
                min(footprint[k] for k in ("first_result_ms", "peak_bytes", "deployed_bytes")) > 0
            )
        ratio = theirs["latency"]["median_ms"] / ours["latency"]["median_ms"]
        assert row["speedup"] == pytest.approx(ratio) == summary["geometric_mean"]
        footprint = theirs["footprint"]
        assert footprint["first_result_ms"] < footprint["first_result_with_python_ms"]
        assert footprint["peak_bytes"] < footprint["peak_with_python_bytes"]
        assert ours["footprint"]["peak_bytes"] < 16e6, "it must not count Python's memory"
    assert (tmp_path / "compare.svg").stat().st_size and (tmp_path / "compare.png").stat().st_size
    # The same file can feed the manual's figures.
    assert "python3 -m bench compare " in views.origin(record)
    assert f" {figure(theirs['latency']['median_ms'])} |" in views.latency(record)
    assert f" {footprint['deployed_bytes'] / 1e6:.0f} |" in views.footprint(record)


def test_refuses_to_time_a_wrong_output(tmp_path):
    case = shutil.copytree(DIGITS, tmp_path / "digits")
    path = case / "test_data_set_0" / "output_0.pb"
    expected = numpy_helper.to_array(onnx.load_tensor(path))
    onnx.save_tensor(numpy_helper.from_array(expected * 1.001), path)
    record = compare(case, tmp_path, "--threads", "1", status=1)
    (row,) = record["results"]
    assert set(row["runtimes"]) == {"dnnc", "onnxruntime"}
    for result in row["runtimes"].values():
        assert "wrong output" in result["failure"] and result["latency"] is None
    assert row["speedup"] is None and record["summary"] == []


def test_decoding_is_compared_with_the_faster_way_of_onnx_runtime():
    seconds = {  # For the prompt of 256 tokens, and for each later token.
        "ONNX Runtime": ([1.0], [0.04]),
        "ONNX Runtime, IO binding": ([2.0], [0.02]),
        "dnnc fp32": ([0.5], [0.01, 0.01, 9.0]),
    }
    results = {name: decode.Result(64, *times) for name, times in seconds.items()}
    contest = decode.Contest("tiny", 1, step_bytes=10**8, bandwidths=[2e10], results=results)
    contest.settle()
    last_row = views.decoding({"results": [asdict(contest)]}).splitlines()[-1]
    cells = [cell.strip() for cell in last_row.split("|")[3:-1]]
    assert cells == ["dnnc fp32", "100", "2.00", "50% of 20.0", "512", "2.00", "64"]
