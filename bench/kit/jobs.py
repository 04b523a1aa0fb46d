"""The kinds of job. Each is a public function, which returns its part of the report."""

from __future__ import annotations

import json
import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .cases import ensure_case, extra_of, graph_of
from .tools import DNNC, KIT, KitError, Record, run

SLOWEST_KERNELS = 6


@dataclass(frozen=True)
class Setting:
    work: str
    device: Record  # As `dnnc devices` lists it.
    has_pytorch: bool
    is_quick: bool

    def case(self, name: str, batch: int) -> Path:
        return ensure_case(Path(self.work), name, batch, self.has_pytorch)


def _flags(name: str, precision: str = "fp32") -> list[str]:
    extra = extra_of(name)
    return ["-t", "opencl", *(extra.flags if extra else []), *["--fp16"] * (precision == "fp16")]


def _largest_error(case: Path, *flags: str) -> float:
    said = run(DNNC, "verify", case, *flags)
    return max(map(float, re.findall(r"error (\S+) of the largest", said)), default=0)


def _bench(setting: Setting, name: str, batch: int, *flags: object) -> Record:
    case = setting.case(name, batch)
    data = ["--data", case / "test_data_set_0", *(["--runs", 3] if setting.is_quick else [])]
    return dict(json.loads(run(DNNC, "bench", case / "model.onnx", *data, "--json", *flags)))


def find_pytorch(setting: Setting) -> Record:
    try:
        import torch
    except ImportError:
        return {"version": None}
    from . import pytorch

    device = pytorch.find_device(setting.device["name"], setting.device["kind"])
    return {"version": str(torch.__version__), "device": device}


def check_stored(setting: Setting, name: str, schedules: str) -> Record:
    """Against ONNX Runtime's outputs, which the kit carries."""
    try:
        flags = ["-t", "opencl", *(["--schedules", schedules] if schedules else [])]
        return {"error": _largest_error(KIT / "cases" / name, *flags)}
    except KitError as error:
        if f"cannot run the {schedules} kernels" not in str(error):
            raise
        return {"skipped": str(error)}  # The device has another set, or fails the cases with none.


def check_model(setting: Setting, name: str, batch: int, precisions: list[str]) -> Record:
    """It also fills the caches of objects and programs, for the stages that time."""
    case = setting.case(name, batch)
    result: Record = {"against": "PyTorch" if case.name.endswith("pytorch") else "the CPU target"}
    for precision in precisions:
        try:
            result[f"{precision}_error"] = _largest_error(case, *_flags(name, precision))
        except KitError as error:
            result["failure"] = f"{result.get('failure', '')}{precision}: {error}\n"
    return result


def measure_peak(setting: Setting) -> Record:
    program = Path(setting.work, "peak")
    run(*shlex.split(os.environ["CC"]), "-O2", KIT / "kit" / "peak.c", "-o", program, "-lOpenCL")
    return dict(
        json.loads(run(program, setting.device["number"], 0.02 if setting.is_quick else 0.5))
    )


def profile(setting: Setting, name: str, batch: int) -> Record:
    timed = _bench(setting, name, batch, *_flags(name), "--profile")
    kernels = sorted(timed["profile"], key=lambda it: -it["ms"])
    fields = ("kernel", "ms", "gflops", "gbytes_per_s")
    return {
        **{key: timed[key] for key in ("median_ms", "first_result_ms", "launches", "schedules")},
        "kernels_ms": sum(it["ms"] for it in kernels),
        "slowest": [{key: it[key] for key in fields} for it in kernels[:SLOWEST_KERNELS]],
    }


def race(setting: Setting, name: str, batch: int, precision: str, device: str | None) -> Record:
    """dnnc is untuned. `device` is PyTorch's, if it has this one."""
    dnnc_ms = _bench(setting, name, batch, *_flags(name, precision))["median_ms"]
    result: dict[str, Any] = {"dnnc_ms": dnnc_ms, "dnnc_samples_per_s": 1e3 * batch / dnnc_ms}
    if device:
        from . import pytorch

        wanted = (setting.case(name, batch) / "test_data_set_0" / "output_0.pb").read_bytes()
        seconds = 0.02 if setting.is_quick else 0.5
        ways = pytorch.race(graph_of(name, batch), wanted, device, precision == "fp16", seconds)
        times = [way["median_ms"] for way in ways.values() if "median_ms" in way]
        result["pytorch"] = ways
        if times:
            result.update(pytorch_ms=min(times), speed=min(times) / dnnc_ms)
    return result


def tune(setting: Setting, name: str, batch: int, seconds: int) -> Record:
    case, file = setting.case(name, batch), Path(setting.work, f"{name}-{batch}.tuning")
    data = ["--data", case / "test_data_set_0"]
    run(DNNC, "tune", case / "model.onnx", *_flags(name), *data, "--budget", seconds, "-o", file)
    entries = json.loads(file.read_text())["entries"]
    return {
        "untuned_ms": _bench(setting, name, batch, *_flags(name))["median_ms"],
        "tuned_ms": _bench(setting, name, batch, *_flags(name), "--tuning", file)["median_ms"],
        "candidates": sum(len(it.get("tried", [])) for it in entries),
        "choices": {it["key"]: it["values"] for it in entries if it["values"]},
    }
