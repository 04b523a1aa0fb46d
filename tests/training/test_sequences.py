"""Training with open batch and sequence sizes, and through a loop whose length the data decide."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import ROOT, dnnc, normal, run, saved
from text_models import parse

from dnnc import TrainingSession
from training.sequence_model import LANGUAGE_MODEL


def test_a_step_from_c_allocates_nothing(tmp_path):
    flags = ["--loss", "cross-entropy", "--name", "lm", "--amalgamate", "-o", tmp_path]
    dnnc(saved(tmp_path, LANGUAGE_MODEL), *flags)
    sources = [Path(__file__).with_name("steps.c"), ROOT / "tests/guarded/allocations.c"]
    sources += tmp_path.glob("*.c")
    run("cc", "-Wall", "-Wextra", "-Werror", "-I.", *sources, "-lm", "-lpthread", cwd=tmp_path)
    before, after = map(float, run(tmp_path / "a.out").stdout.split())
    assert before > 2 and after < 0.01


@pytest.mark.parametrize("flags", [["-t", "opencl"], ["--freestanding", "--dim=n=2", "--dim=s=3"]])
def test_the_other_runtimes_can_be_amalgamated(flags, tmp_path):
    dnnc(saved(tmp_path, LANGUAGE_MODEL), "--loss=mse", "--amalgamate", "-o", tmp_path, *flags)
    run("cc", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", *tmp_path.glob("*.c"))


def test_dropout_draws_the_same_for_a_batch_in_parts():
    session = TrainingSession(LANGUAGE_MODEL, "cross-entropy", lr=0)
    tokens = np.random.default_rng(0).integers(0, 11, (7, 6))

    def gradient(*cuts):
        session.discard_gradients()
        for part in np.split(tokens, cuts):
            session.accumulate({"tokens": part}, part)
        return session.get_gradients()["w"]

    whole = gradient()
    assert_allclose(gradient(2, 3), whole, atol=1e-6)
    session.apply_gradients()  # which leaves the weights, and begins the next step
    assert abs(gradient() - whole).max() > 0.01


def test_each_step_has_its_own_number_of_trips():
    """The loop multiplies by `gain` n times, so the gradient is n * y / gain."""
    model = parse(
        """
        g (float[1, 1024] x, int64 n) => (float[1, 1024] y) {
            y = Loop (n, "", x) <body = trip (int64 i, bool a, float[1, 1024] h)
                => (bool b, float[1, 1024] next) { b = Identity(a) next = Mul(h, gain) }>
        }""",
        weights={"gain": np.ones(1024, np.float32)},
    )
    session = TrainingSession(model, "mse", optimizer="sgd", lr=0)
    x = normal(1, 1024)
    for trips in (3, 5000, 0):
        session.accumulate({"x": x, "n": trips}, 0 * x)
        assert_allclose(session.get_gradients()["gain"], 2 * trips * x[0] ** 2 / 1024, rtol=1e-3)
        session.apply_gradients()
    assert session.steps == 3
