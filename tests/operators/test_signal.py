"""Fourier transforms against NumPy's: short, split, prime and of open length."""

from pathlib import Path

import numpy as np
import pytest
from many_nodes import Model
from support import check, dnnc, normal, saved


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


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_open_lengths(tmp_path: Path, target: str) -> None:
    """The last two are out of reach of a quadratic transform, at 10^12 products each."""
    model = Model(20)
    signal = model.input(normal(2, 8, 2), ["n", "length", 2])
    model.output("DFT", signal)
    data_sets = []
    for rows, length in (
        *((2, length) for length in (1, 2, 3, 4, 5, 8, 17, 33, 1000, 4096, 4099)),
        (0, 7),
        (1, 2**19),
        (1, 524287),
    ):
        x = normal(rows, length, 2)
        spectrum = np.fft.fft(x[..., 0].astype(np.float64) + 1j * x[..., 1])
        data_sets.append(({signal: x}, [as_parts(spectrum)]))
    check(tmp_path, model.proto(), *data_sets, flags=["-t", target])


def test_lengths_of_every_factorisation(tmp_path: Path) -> None:
    model = Model(20)
    x = normal(2, 1100, 1)
    signal = model.input(x)
    expected = []
    for length in (1031, 2 * 521, 512, 1000):
        model.output("DFT", signal, np.array(length), onesided=1)
        expected.append(as_parts(np.fft.rfft(x[..., 0].astype(np.float64), length)))
    model.output("STFT", signal, np.array(500), "", model.input(np.array(600)))
    expected.append(as_parts(np.fft.rfft(np.stack([x[:, :600, 0], x[:, 500:, 0]], 1))))
    model.check(tmp_path, expected)


def test_real_bins_have_no_imaginary_part(tmp_path: Path) -> None:
    model = Model(20)
    x = normal(3, 90, 1)
    name = model.output("DFT", model.input(x, [3, "length", 1]))
    np.save(tmp_path / "x.npy", x)
    path = saved(tmp_path, model.proto())
    dnnc("run", path, "-i", f"input_0={tmp_path / 'x.npy'}", "--save", tmp_path / name)
    spectrum = np.load(tmp_path / name / "output_0.npy")
    assert spectrum[:, [0, 45], 1].tobytes() == bytes(24)


def test_work_for_a_prime_length_is_not_quadratic(tmp_path: Path) -> None:
    model = Model(20)
    model.output("DFT", model.input(normal(1, 4099, 2)))
    assert model.flops(tmp_path) < 4099**2
