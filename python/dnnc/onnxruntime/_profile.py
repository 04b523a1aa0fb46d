"""A profile in Chrome's trace format, with an event for each run. ONNX Runtime's has one for each
node too, but nodes are fused here: `dnnc bench --profile` times the kernels."""

import json
import os
import threading
import time
from typing import Any


class Profile:
    def __init__(self, prefix: str) -> None:
        self.started_ns = time.time_ns()
        self._path = f"{prefix}_{time.strftime('%Y-%m-%d_%H-%M-%S')}_{self.started_ns % 10**9}.json"
        self._events: list[dict[str, Any]] = []

    def add(self, name: str, started_ns: int) -> None:
        """An event that ends now."""
        self._events.append(
            {
                "cat": "Session",
                "pid": os.getpid(),
                "tid": threading.get_native_id(),
                "dur": (time.time_ns() - started_ns) // 1000,
                "ts": (started_ns - self.started_ns) // 1000,
                "ph": "X",
                "name": name,
                "args": {},
            }
        )

    def write(self) -> str:
        """Returns the file's path."""
        with open(self._path, "x") as file:
            json.dump(self._events, file)
        return self._path
