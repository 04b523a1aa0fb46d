"""Operators on images and sounds: pools, resampling, regions and Fourier transforms."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bench.runtimes.arrays import Array
from bench.workloads.operators.graphs import (
    BATCH,
    HEIGHT,
    IMAGE,
    LENGTH,
    PHOTO,
    ROWS,
    WIDTH,
    Case,
    Input,
    Size,
    codes,
    floats,
    integers,
    op,
    sizes,
    uniform,
    weights,
)

REGIONS = Size("regions", 30, 300)


def pools() -> Iterator[Case]:
    x = floats(*IMAGE)
    for name in ("MaxPool", "AveragePool"):
        for side, stride, pad in (
            (2, 2, 0),
            (3, 2, 1),
            (3, 1, 1),
            (5, 1, 2),
            (13, 1, 6),
            (7, 7, 0),
        ):
            pool = op(name, x, kernel_shape=[side] * 2, strides=[stride] * 2, pads=[pad] * 4)
            yield Case(pool, f"{side}x{side} stride {stride}")
        yield Case(op(name, floats(BATCH, 512, LENGTH), kernel_shape=[4], strides=[4]), "1-D")
        volume = floats(BATCH, 8, 8, HEIGHT, WIDTH)
        yield Case(op(name, volume, kernel_shape=[2] * 3, strides=[2] * 3), "3-D")
    halving: dict[str, Any] = {"kernel_shape": [2, 2], "strides": [2, 2]}
    yield Case(op("MaxPool", x, results=2, kernel_shape=[2, 2], strides=[2, 2]), "with indices")
    yield Case(op("MaxPool", codes(*IMAGE), kernel_shape=[2, 2], strides=[2, 2]), "uint8")
    yield Case(op("com.microsoft.NhwcMaxPool", codes(BATCH, HEIGHT, WIDTH, 64), **halving))
    yield Case(op("LpPool", x, kernel_shape=[3, 3], strides=[2, 2]))
    for name in ("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"):
        yield Case(op(name, x))
    yield Case(op("GlobalAveragePool", floats(Size("images", 2, 20), 2048, 7, 7)), "7x7")
    places = Input(IMAGE, "int64", lambda shape, _: 4 * np.arange(np.prod(shape)).reshape(shape))
    yield Case(op("MaxUnpool", x, places, **halving))
    columns = floats(Size("images", 2, 20), 16 * 9, 28 * 28)
    yield Case(op("Col2Im", columns, [28, 28], [3, 3], pads=[1] * 4))


def resizes() -> Iterator[Case]:
    x, photo = floats(BATCH, 16, HEIGHT, WIDTH), floats(*PHOTO)
    for mode in ("nearest", "linear", "cubic"):
        yield Case(
            op("Resize", x, None, np.array([1, 1, 2, 2], np.float32), mode=mode), f"{mode} x2"
        )
        # At 150, some pixels lie halfway between two, and ONNX Runtime's rounding picks either.
        side = 128 if mode == "nearest" else 150
        yield Case(
            op("Resize", photo, None, None, [1, 3, side, side], mode=mode), f"{mode} smaller"
        )
    smaller = np.array([1, 1, 0.25, 0.25], np.float32)
    yield Case(op("Resize", photo, None, smaller, mode="linear", antialias=1), "antialias")
    channels_last = floats(BATCH, HEIGHT, WIDTH, 16)
    yield Case(
        op("Resize", channels_last, None, np.array([1, 2, 2, 1], np.float32), mode="linear"), "NHWC"
    )
    yield Case(op("Upsample", x, np.array([1, 1, 2, 2], np.float32)), opset=9)


def flow(shape: tuple[int, ...], _: bool) -> Array:
    """Each pixel looks a little way from its own place, as in optical flow."""
    axes = np.meshgrid(*(np.linspace(-1, 1, extent) for extent in shape[1:-1]), indexing="ij")
    places: Array = np.stack(axes[::-1], -1) + 0.2 * (uniform(shape) - 0.5)
    return places


def boxes(*shape: int | Size, side: float, first_column: int = 0) -> Input:
    def make(extents: tuple[int, ...], _: bool) -> Array:
        corners = uniform(extents) * side / 2
        corners[..., :first_column] = 0
        corners[..., -2:] += corners[..., -4:-2] + side / 50
        return corners

    return Input(shape, "float32", make)


def samplers() -> Iterator[Case]:
    x, grid = floats(BATCH, 32, HEIGHT, WIDTH), Input((BATCH, HEIGHT, WIDTH, 2), "float32", flow)
    for mode in ("nearest", "linear", "cubic"):
        yield Case(op("GridSample", x, grid, mode=mode), mode)
    for border in ("border", "reflection"):
        yield Case(op("GridSample", x, grid, padding_mode=border), border)
    yield Case(op("com.microsoft.GridSample", x, grid))
    photo_grid = Input((BATCH, *PHOTO[2:], 2), "float32", flow)
    yield Case(op("GridSample", floats(*PHOTO), photo_grid), "of a photo")
    volume_grid = Input((BATCH, 4, HEIGHT, WIDTH, 3), "float32", flow)
    yield Case(op("GridSample", floats(BATCH, 4, 4, HEIGHT, WIDTH), volume_grid), "3-D")
    yield Case(op("AffineGrid", floats(1, 2, 3), sizes(1, 3, *PHOTO[2:])))
    features, batches = floats(1, 64, 56, 56), integers(REGIONS, below=1)
    for samples in (2, 0):
        align = op(
            "RoiAlign",
            features,
            boxes(REGIONS, 4, side=56),
            batches,
            output_height=7,
            output_width=7,
            sampling_ratio=samples,
        )
        yield Case(align, f"{samples or 'adaptive'} samples")
    regions = boxes(REGIONS, 5, side=56, first_column=1)
    yield Case(op("MaxRoiPool", features, regions, pooled_shape=[7, 7]))
    batches = integers(REGIONS, below=1, dtype="int32")
    crops = boxes(REGIONS, 4, side=0.9)
    yield Case(
        op("com.microsoft.CropAndResize", features, crops, batches, np.array([7, 7], np.int32))
    )
    candidates, scores = boxes(1, ROWS, 4, side=640), floats(1, 4, ROWS, low=0, high=1, seed=1)
    yield Case(op("NonMaxSuppression", candidates, scores, [100], 0.5, 0.25))


def fourier() -> Iterator[Case]:
    signals = Size("signals", 32, 320)
    for length in (64, 400, 1024):
        yield Case(op("DFT", floats(signals, length, 2), None, 1), f"of {length}")
    yield Case(op("DFT", floats(signals, 521, 2), None, 1), "of a prime")
    yield Case(op("DFT", floats(signals, 1024, 1), None, 1, onesided=1), "real")
    yield Case(op("DFT", floats(signals, 1024, 2), None, 1, inverse=1), "inverse")
    yield Case(op("DFT", floats(1, 256, signals, 2), None, 1), "of columns")
    yield Case(op("DFT", floats(1, Size("samples", 4096, 32768), 2), None, 1), "of one signal")
    sound = floats(BATCH, Size("samples", 16000, 160000), 1)
    for length, step in ((400, 160), (512, 160), (2048, 512)):
        yield Case(op("STFT", sound, step, np.hanning(length).astype("float32")), f"of {length}")
    spectrum = op("STFT", sound, 160, op("HannWindow", 512))
    power = op("ReduceSumSquare", spectrum, [-1], keepdims=0)
    mel = op("MatMul", power, op("MelWeightMatrix", 80, 512, 16000, 0.0, 8000.0))
    yield Case(op("Sqrt", op("Add", mel, weights(80) + 1)), title="STFT front end")
    for name in ("HammingWindow", "BlackmanWindow"):
        yield Case(op(name, op("Size", floats(ROWS))))


def cases() -> Iterator[Case]:
    for group in (pools, resizes, samplers, fourier):
        yield from group()
