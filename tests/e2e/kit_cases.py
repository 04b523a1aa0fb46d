"""Writes into a kit the networks that reach every GPU schedule, and the kit's manifest."""

import hashlib
import json
import subprocess
import sys
from pathlib import Path

from gpu_networks import gpu_networks
from networks import DIGITS
from support import ROOT, dnnc


def write_manifest(kit: Path) -> None:
    described = json.loads(dnnc("inspect", DIGITS / "model.onnx", "-t", "opencl", "--json").stdout)
    sets = [it["machine"] for it in described["kernel_sets"]]
    git = ["git", "-C", str(ROOT), "describe", "--always", "--dirty", "--exclude=*"]
    manifest = {
        "version": dnnc("--version").stdout.strip(),
        "commit": subprocess.run(git, capture_output=True, text=True).stdout.strip() or None,
        "program": hashlib.sha256((kit / "lib" / "dnnc").read_bytes()).hexdigest()[:16],
        "gpu_sets": [name for name in sets if name != "cpu"],
    }
    (kit / "manifest.json").write_text(json.dumps(manifest, indent=1) + "\n")


if __name__ == "__main__":
    for name, network in gpu_networks().items():
        network.write(Path(sys.argv[1], "cases", "schedules", name))
    write_manifest(Path(sys.argv[1]))
