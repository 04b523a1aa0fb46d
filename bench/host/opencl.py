"""Chooses the OpenCL device of a comparison, and the peers that belong beside it."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from bench import BenchmarkError
from bench.host.environment import run
from bench.runtimes.peers import PEERS
from models.command_line import progress

# For each framework's GPU back end, a program that fails unless it can run.
_PROBES = {
    "onnxruntime_cuda": "import onnxruntime as o; "
    "assert 'CUDAExecutionProvider' in o.get_available_providers()",
    "openvino_gpu": "import sys; sys.modules['openvino.tools.ovc'] = None; import openvino; "
    "assert any(name.startswith('GPU') for name in openvino.Core().available_devices)",
    "pytorch_cuda": "import torch; assert torch.cuda.is_available()",
}


@dataclass(frozen=True)
class Device:
    name: str
    kind: str
    platform: str
    driver: str
    schedules: str

    def __str__(self) -> str:
        warning = "" if self.kind == "gpu" else "; this is not a GPU"
        return f"{self.name} ({self.platform} {self.driver}), {self.schedules} schedules{warning}"


def use_device(dnnc: Path, wish: str | None, schedules: str | None) -> Device:
    """Names the device and the set in the environment, which every worker inherits."""
    if wish:
        os.environ["DNNC_DEVICE"] = wish
    devices = json.loads(run([dnnc, "devices", "--json"]))["devices"]
    chosen = next((device for device in devices if device["is_default"]), None)
    if not chosen:
        names = ", ".join(device["name"] for device in devices)
        raise BenchmarkError(f"'{os.environ['DNNC_DEVICE']}' is none of these devices: {names}")
    schedules = schedules or os.environ.get("DNNC_SCHEDULES") or chosen["schedules"]
    os.environ.update(DNNC_DEVICE=str(chosen["number"]), DNNC_SCHEDULES=schedules)
    return Device(chosen["name"], chosen["kind"], chosen["platform"], chosen["driver"], schedules)


def default_peers(device: Device) -> list[str]:
    if device.kind != "gpu":
        return ["cpu_target", "other_schedules"]
    peers = ["cpu_target"]
    for peer, probe in _PROBES.items():
        done = subprocess.run([sys.executable, "-c", probe], capture_output=True, check=False)
        if done.returncode:
            progress(f"{PEERS[peer].title} is not installed, or finds no GPU")
        else:
            peers.append(peer)
    return peers
