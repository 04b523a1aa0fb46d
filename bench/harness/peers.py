"""The runtimes that dnnc is compared with."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Peer:
    title: str
    framework: str | None = None  # If any, it runs only the zoo's models that come from there.


PEERS = {
    "onnxruntime": Peer("ONNX Runtime"),
    "openvino": Peer("OpenVINO"),
    "pytorch": Peer("PyTorch", "torch"),
    "tensorflow": Peer("TensorFlow", "keras"),
}

# The speed-up is over the faster of these.
BASELINES = ("onnxruntime", "openvino")

TITLES = {"dnnc": "dnnc"} | {name: peer.title for name, peer in PEERS.items()}
