"""CLBlast's SGEMM with its default parameters. As in a bundle, the weights are uploaded once, and a
run goes from the host's memory to the host's memory."""

import ctypes
import ctypes.util
import os
from ctypes import byref, c_float, c_int32, c_size_t, c_uint32, c_uint64, c_void_p

from bench import BenchmarkError
from bench.runtimes.arrays import Array, aligned_array

ALL_DEVICES = c_uint64(0xFFFFFFFF)
READ_WRITE = c_uint64(1)
ROW_MAJOR, NOT_TRANSPOSED = 101, 111
MOST_DEVICES = 64


def _library(name: str, package: str) -> ctypes.CDLL:
    if not (path := ctypes.util.find_library(name)):
        raise BenchmarkError(f"lib{name} is missing; on Debian, install {package}")
    return ctypes.CDLL(path)


def _check(status: int, action: str) -> None:
    if status:
        raise BenchmarkError(f"{action} failed with {status}")


class Gemm:
    def __init__(self, data: Array, weights: Array) -> None:
        self._cl = _library("OpenCL", "ocl-icd-opencl-dev")
        self._clblast = _library("clblast", "libclblast-dev")
        self._data = data
        self._result = aligned_array((len(data), weights.shape[1]), "float32")
        device = c_void_p(self._devices()[int(os.environ["DNNC_DEVICE"])])
        context = self._create("clCreateContext", None, 1, byref(device), None, None)
        self._queue = self._create("clCreateCommandQueue", context, device, c_uint64(0))
        self._a, self._b, self._c = (
            self._create("clCreateBuffer", context, READ_WRITE, c_size_t(array.nbytes), None)
            for array in (data, weights, self._result)
        )
        self._move("clEnqueueWriteBuffer", self._b, weights, waits=True)
        self._move("clEnqueueWriteBuffer", self._c, self._result, waits=True)

    def run(self) -> list[Array]:
        rows, depth, columns = map(c_size_t, (*self._data.shape, self._result.shape[1]))
        start = c_size_t(0)
        self._move("clEnqueueWriteBuffer", self._a, self._data, waits=False)
        status = self._clblast.CLBlastSgemm(
            *(ROW_MAJOR, NOT_TRANSPOSED, NOT_TRANSPOSED, rows, columns, depth, c_float(1)),
            *(self._a, start, depth, self._b, start, columns, c_float(0), self._c, start, columns),
            *(byref(self._queue), None),
        )
        _check(status, "CLBlastSgemm")
        self._move("clEnqueueReadBuffer", self._c, self._result, waits=True)
        return [self._result]

    def _devices(self) -> list[int | None]:
        """In the order of `dnnc devices`."""
        platforms, found = (c_void_p * MOST_DEVICES)(), (c_void_p * MOST_DEVICES)()
        count = c_uint32()
        _check(self._cl.clGetPlatformIDs(MOST_DEVICES, platforms, byref(count)), "clGetPlatformIDs")
        devices = []
        for platform in map(c_void_p, platforms[: count.value]):
            if not self._cl.clGetDeviceIDs(platform, ALL_DEVICES, len(found), found, byref(count)):
                devices += found[: count.value]
        return devices

    def _create(self, name: str, *arguments: object) -> c_void_p:
        function, status = getattr(self._cl, name), c_int32()
        function.restype = c_void_p
        handle = function(*arguments, byref(status))
        _check(status.value, name)
        return c_void_p(handle)

    def _move(self, name: str, buffer: c_void_p, array: Array, waits: bool) -> None:
        place = (c_size_t(0), c_size_t(array.nbytes), c_void_p(array.ctypes.data))
        _check(getattr(self._cl, name)(self._queue, buffer, waits, *place, 0, None, None), name)
