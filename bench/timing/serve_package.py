"""The program of a worker that calls a package, on whichever module `onnxruntime` is."""

import time
from pathlib import Path

from bench.timing.serve import serve
from bench.workloads.packages import PROGRAMS, Results


class PackageServer:
    def __init__(self, job: tuple[str, Path]) -> None:
        name, folder = job
        started = time.perf_counter()
        self._call = PROGRAMS[name].start(folder)
        self._results = self._call()
        self._seconds = time.perf_counter() - started

    def first_result(self) -> tuple[Results, float, str]:
        """With the seconds that it took, imports included, and the runtime's own description."""
        import onnxruntime

        return self._results, self._seconds, onnxruntime.get_build_info()

    def time(self, seconds: float) -> list[float]:
        times: list[float] = []
        while not times or sum(times) < seconds:
            started = time.perf_counter()
            self._call()
            times.append(time.perf_counter() - started)
        return times


if __name__ == "__main__":
    serve(PackageServer)
