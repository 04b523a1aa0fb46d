"""The program of a worker process: it loads one model in one runtime, then runs it on request.

Pickles come on standard input: a job, then names of `Server` methods with their arguments.
"""

import gc
import importlib
import os
import pickle
import re
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from bench.runtimes.arrays import Array, aligned_array
from bench.runtimes.loaders import RUNTIMES, Job, limit_drivers, prepare_imports
from bench.runtimes.peers import CPU_PEERS

WARM_UP_SECONDS = 0.01


class Server:
    def __init__(self, job: Job) -> None:
        module_names, load = RUNTIMES[job.runtime]
        prepare_imports(hides_gpus=job.runtime in CPU_PEERS)
        limit_drivers(job.threads)
        if job.isa_limit:
            job.isa_limit.impose()
        self._modules = [importlib.import_module(name) for name in module_names]
        self._job = replace(job, inputs={name: _copy(a) for name, a in job.inputs.items()})
        self._imported_bytes = _memory_bytes("VmRSS")
        self._imported_at = time.monotonic()
        self._run = load(self._job)
        self._run()
        self._first_result_at = time.monotonic()
        self._peak_bytes = _memory_bytes("VmHWM")
        gc.disable()

    def outputs(self) -> list[Any]:
        return list(self._run())

    def time(self, seconds: float) -> list[float]:
        """Untimed runs come first, to wake the threads and refill the caches."""
        self._time_runs(WARM_UP_SECONDS)
        return self._time_runs(seconds)

    def footprint(self, launched_at: float) -> dict[str, float]:
        """The monotonic clock is the same in every process."""
        return {
            "first_result_ms": 1e3 * (self._first_result_at - self._imported_at),
            "first_result_with_python_ms": 1e3 * (self._first_result_at - launched_at),
            "peak_bytes": self._peak_bytes - self._imported_bytes,
            "peak_with_python_bytes": self._peak_bytes,
            "deployed_bytes": self._job.path.stat().st_size + self._library_bytes(),
        }

    def _time_runs(self, seconds: float) -> list[float]:
        times = []
        end = time.perf_counter() + seconds
        while True:
            start = time.perf_counter()
            self._run()
            now = time.perf_counter()
            times.append(now - start)
            if now >= end:
                return times

    def _library_bytes(self) -> int:
        """Counts only those of the package's shared libraries that are loaded."""
        package = os.path.realpath(self._modules[0].__path__[0])
        pattern = rf"{re.escape(package)}.*\.so[.\d]*$"
        libraries = re.findall(pattern, Path("/proc/self/maps").read_text(), re.MULTILINE)
        return sum(map(os.path.getsize, set(libraries)))


def _copy(array: Array) -> Array:
    copy = aligned_array(array.shape, array.dtype.name)
    copy[...] = array
    return copy


def _memory_bytes(field: str) -> int:
    """From Linux. `getrusage` would not do: its peak starts at the parent's."""
    status = Path("/proc/self/status")
    found = re.search(rf"{field}:\s*(\d+)", status.read_text()) if status.exists() else None
    return 1024 * int(found[1]) if found else 0


def serve(make_server: Callable[[Any], object]) -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a runtime prints must not come between the replies.
    server = make_server(pickle.load(sys.stdin.buffer))
    while True:
        method, arguments = pickle.load(sys.stdin.buffer)
        pickle.dump(getattr(server, method)(*arguments), replies)
        replies.flush()


if __name__ == "__main__":
    serve(Server)
