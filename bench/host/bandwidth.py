"""Measures how fast threads can read memory that no cache holds."""

import ctypes
import os
import shlex
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from bench.host.environment import run

BYTES = 1 << 29
STREAMS = (1, 2, 3, 4, 6, 8)


class MemoryReader:
    def __init__(self, folder: Path) -> None:
        library = folder.resolve() / "read_memory.so"
        cc = shlex.split(os.environ.get("CC", "cc"))
        source = Path(__file__).with_name("read_memory.c")
        run([*cc, "-O2", "-fPIC", "-shared", source, "-o", library])
        self._read = ctypes.CDLL(str(library)).read_memory
        self._read.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)
        self._words = np.ones(BYTES // 8, np.uint64)

    def bytes_per_second(self, threads: int) -> float:
        """With the best number of streams."""
        parts = np.array_split(self._words, threads)
        times = []
        with ThreadPoolExecutor(threads) as pool:
            for streams in STREAMS:
                start = time.perf_counter()
                reads = [pool.submit(self._read, p.ctypes.data, p.size, streams) for p in parts]
                for read in reads:
                    read.result()
                times.append(time.perf_counter() - start)
        return BYTES / min(times)
