"""Builds a model's bundle with driver.c, which surrounds it with guard pages, and runs it."""

import atexit
import functools
import hashlib
import io
import math
import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from support import DNNC

Array = NDArray[Any]

HERE = Path(__file__).parent
OK, ERROR_SHAPE, ERROR_VALUE, ERROR_CAPACITY, ERROR_POOL = 0, 2, 3, 4, 5

ALLOCATION_TRAP = HERE / "allocations.c"
MAX_RANK = 12
THREAD_COUNTS = (1, 2, 3, 4, 16)
TIME_LIMIT = 1200  # seconds, to end a hang

# Ten times as fast to compile as -O2, and a few times slower to run.
QUICK = ("clang", "-O0", "-Dalways_inline=unused")
SANITIZERS = (*QUICK, "-fsanitize=address,undefined", "-fno-sanitize-recover=all")
THREAD_SANITIZER = (*QUICK, "-fsanitize=thread")

# PoCL takes a device's memory from malloc, which glibc then fills with huge numbers.
POCL = {"OCL_ICD_VENDORS": "pocl.icd", "MALLOC_PERTURB_": "1"}
QUICK_POCL = POCL | {"POCL_EXTRA_BUILD_FLAGS": "-cl-opt-disable -Dalways_inline=unused"}


class FaultError(Exception):
    """A tool failed, or the program crashed, hung or was caught by a check."""


def execute(
    *words: object,
    folder: Path,
    environment: Mapping[str, str] | None = None,
    time_limit: float = TIME_LIMIT,
) -> str:
    command = [str(word) for word in words]
    try:
        result = subprocess.run(
            command,
            cwd=folder,
            env={**os.environ, **(environment or {})},
            capture_output=True,
            text=True,
            errors="replace",
            timeout=time_limit,
            check=False,
        )
    except subprocess.TimeoutExpired as error:
        raise FaultError(f"{command[0]} hangs") from error
    if result.returncode:
        status = result.returncode
        ending = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        raise FaultError(f"{Path(command[0]).name}: {ending}\n{result.stderr[:3000]}")
    return result.stdout


@functools.cache
def object_cache() -> Path:
    folder = tempfile.mkdtemp(prefix="dnnc-objects-")
    atexit.register(shutil.rmtree, folder)
    return Path(folder)


def with_headers(source: Path, folder: Path) -> bytes:
    text = source.read_bytes()
    headers = [folder / name.decode() for name in re.findall(rb'#include "(model\w*\.h)"', text)]
    return text + b"".join(with_headers(path, folder) for path in headers if path.exists())


def shared_object(source: Path, folder: Path, compiler: Sequence[str]) -> Path:
    """Most of a bundle is the same for every model, and is compiled once."""
    digest = hashlib.sha256(" ".join(compiler).encode() + with_headers(source, folder))
    cached = object_cache() / f"{digest.hexdigest()}.o"
    if not cached.exists():
        execute(*compiler, "-I.", "-c", source, "-o", cached, folder=folder)
    return cached


def header_of(array: Array) -> bytes:
    number = helper.np_dtype_to_tensor_dtype(array.dtype)
    padding = [0] * (MAX_RANK - array.ndim)
    return np.array([number, array.ndim, *array.shape, *padding], np.int64).tobytes()


def read_tensor(file: io.BufferedReader) -> Array:
    number, rank, *sizes = np.frombuffer(file.read(8 * (2 + MAX_RANK)), np.int64).tolist()
    dtype, shape = helper.tensor_dtype_to_np_dtype(number), sizes[:rank]
    return np.frombuffer(file.read(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)


@dataclass(frozen=True)
class Request:
    inputs: Sequence[Array]
    outputs: Sequence[Array]  # the outputs get exactly as much memory as these have


def requests_of(case: Path) -> list[Request]:
    def arrays(folder: Path, kind: str) -> list[Array]:
        count = len(list(folder.glob(f"{kind}_*.pb")))
        paths = (folder / f"{kind}_{number}.pb" for number in range(count))
        return [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]

    folders = sorted(case.glob("test_data_set_*"))
    return [Request(arrays(folder, "input"), arrays(folder, "output")) for folder in folders]


@dataclass(frozen=True)
class Result:
    status: int
    message: str
    outputs: list[Array]


def bits_of(results: Sequence[Result]) -> list[bytes]:
    """Of runs that must have succeeded."""
    if messages := [result.message for result in results if result.status]:
        raise FaultError(messages[0])
    return [array.tobytes() for result in results for array in result.outputs]


@dataclass
class Program:
    folder: Path
    environment: Mapping[str, str] = field(default_factory=dict)
    time_limit: float = TIME_LIMIT
    growth: int = 0  # of resident bytes, over the last nine tenths of the latest repeats

    def build(
        self,
        model: Path,
        flags: Sequence[str] = (),
        compiler: Sequence[str] = ("cc", "-O2"),
        extras: Sequence[Path] = (),
        dnnc: str = DNNC,
    ) -> "Program":
        """`extras` are more C files for the program."""
        self.folder.mkdir(parents=True, exist_ok=True)
        options = ["--name", "model", "--weights", "file", "-o", self.folder, *flags]
        execute(dnnc, model, *options, folder=self.folder)
        sources = sorted(self.folder.glob("model*.c"))
        own = [path for path in sources if re.fullmatch(r"model(_data|_(avx|sse).*)?", path.stem)]
        rest = [path for path in sources if not re.search("bench|example|_kernels_", path.stem)]
        shared = [HERE / "driver.c", *extras, *(path for path in rest if path not in own)]
        objects = [shared_object(path, self.folder, compiler) for path in shared]
        libraries = ["-lm", "-lpthread", *["-lOpenCL"] * ("opencl" in flags)]
        execute(*compiler, "-pipe", *own, *objects, *libraries, "-o", "driver", folder=self.folder)
        return self

    def run(
        self,
        requests: Sequence[Request],
        threads: int = 2,
        contexts: int = 0,
        repeats: int = 0,
        pool_bytes: int = 0,
    ) -> list[Result]:
        """One context serves the requests in turn. Then `contexts` more repeat them, at once."""
        with (self.folder / "request").open("wb") as file:
            for request in requests:
                file.writelines(header_of(array) + array.tobytes() for array in request.inputs)
                file.writelines(map(header_of, request.outputs))
        numbers = threads, contexts, repeats, pool_bytes
        command = self.folder / "driver", "request", "result", *numbers
        printed = execute(
            *command, folder=self.folder, environment=self.environment, time_limit=self.time_limit
        )
        sizes = re.findall(r"resident (\d+) (\d+)", printed)
        self.growth = max((int(late) - int(early) for early, late in sizes), default=0)
        results = []
        with (self.folder / "result").open("rb") as file:
            for request in requests:
                status, message = file.readline().decode(errors="replace").split(" ", 1)
                outputs = [read_tensor(file) for _ in request.outputs if status == "0"]
                results.append(Result(int(status), message.strip(), outputs))
        return results
