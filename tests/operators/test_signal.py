"""Fourier transforms against NumPy's, on each of their three paths: short, split and symbolic."""

from pathlib import Path

import numpy as np
from many_nodes import Model
from support import normal


def as_parts(values: np.ndarray) -> np.ndarray:
    return np.stack([values.real, values.imag], -1).astype(np.float32)


def test_transforms(tmp_path: Path) -> None:
    model = Model(20)
    values = normal(2, 700, 3) + 1j * normal(2, 700, 3, seed=1)
    whole = model.input(as_parts(values), ["n", 700, 3, 2])
    real = model.input(as_parts(values)[..., :1], ["n", 700, 3, 1])
    axis = np.array(1)
    expected = []
    for size, length in (
        (45, np.array(45)),
        (1024, np.array(1024)),
        (521, model.input(np.array(521))),
    ):
        model.output("DFT", whole, length, axis, inverse=1)
        model.output("DFT", real, length, axis, onesided=1)
        model.output("DFT", whole, length, axis, onesided=1, inverse=1)
        expected += [
            as_parts(np.fft.ifft(values, size, 1)),
            as_parts(np.fft.rfft(values.real, size, 1)),
            as_parts(np.fft.irfft(values, size, 1))[..., :1],
        ]
    model.check(tmp_path, expected)


def test_spectrogram(tmp_path: Path) -> None:
    model = Model(17)
    signal = model.input(normal(2, 900, 1), ["n", "samples", 1])
    for kind in ("Hann", "Hamming", "Blackman"):
        model.output(f"{kind}Window", model.input(np.array(9)), periodic=0)
    model.output("STFT", signal, np.array(160), model.output("HannWindow", np.array(400)))
    model.output("STFT", signal, np.array(7), "", np.array(32), onesided=0)
    edges = [np.array(hertz, np.float32) for hertz in (20, 7600)]
    model.output("MelWeightMatrix", np.array(80), np.array(400), np.array(16000), *edges)
    model.check(tmp_path)
