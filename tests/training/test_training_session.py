"""`dnnc.TrainingSession`, against the same steps in NumPy's float64."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import numpy_helper
from support import normal, reference
from text_models import int64, parse

import dnnc

START = {"w": normal(7, 20) / 2, "b": normal(20), "v": normal(5, 20) / 4}
LAYERS = """a = MatMul(x, w)  c = Add(a, b)  h = Tanh(c)  y = Gemm <transB = 1> (h, v)"""
NETWORK = parse(f"g (float[n, 7] x) => (float[n, 5] y) {{ {LAYERS} }}", weights=START)
WITH_OWN_LOSS = parse(
    f"g (float[n, 7] x) => (float loss) {{ {LAYERS} e = Exp(y) loss = ReduceMean(e) }}",
    weights=START,
)


def cross_entropy(y, labels):
    counts = (labels >= 0)[:, None]
    chances = np.exp(y) / np.exp(y).sum(axis=1, keepdims=True)
    is_right = labels[:, None] == np.arange(5)
    terms = counts.sum()
    return -np.log(chances[is_right]).sum() / terms, (chances - is_right) * counts / terms


# Each gives the mean, and its gradient.
LOSSES = {
    "cross-entropy": cross_entropy,
    "bce": lambda y, t: (np.mean(np.logaddexp(0, y) - y * t), (1 / (1 + np.exp(-y)) - t) / y.size),
    "mse": lambda y, t: (np.mean((y - t) ** 2), 2 * (y - t) / y.size),
    "l1": lambda y, t: (np.mean(abs(y - t)), np.sign(y - t) / y.size),
    "output": lambda y, _: (np.mean(np.exp(y)), np.exp(y) / y.size),
}


def batch(loss, size, seed=0):
    random = np.random.default_rng(seed)
    classes = np.where(np.arange(size) == 1, -100, random.integers(0, 5, size))
    labels = classes if loss == "cross-entropy" else random.random((size, 5), np.float32)
    return {"x": normal(size, 7, seed=seed)}, None if loss == "output" else labels


def gradients(weights, loss, inputs, labels):
    x = inputs["x"].astype(np.float64)
    h = np.tanh(x @ weights["w"] + weights["b"])
    value, dy = LOSSES[loss](h @ weights["v"].T, labels)
    dc = dy @ weights["v"] * (1 - h * h)
    return value, {"w": x.T @ dc, "b": dc.sum(axis=0), "v": dy.T @ h}


def assert_close(actual, expected):
    assert actual.keys() == expected.keys()
    for name, values in expected.items():
        assert_allclose(actual[name], values, rtol=2e-5, atol=2e-6, err_msg=name)


@pytest.mark.parametrize(
    ("loss", "optimizer", "target"),
    [
        ("cross-entropy", "adamw", "cpu"),
        ("bce", "sgd", "cpu"),
        ("mse", "adam", "cpu"),
        ("l1", "sgd", "opencl"),
        ("output", "adamw", "cpu"),
    ],
)
def test_steps_follow_the_formulas(loss, optimizer, target):
    rate, decay, clip = 0.01, 0.1, 0.5
    model = WITH_OWN_LOSS if loss == "output" else NETWORK
    session = dnnc.TrainingSession(
        model, loss, optimizer=optimizer, target=target, lr=rate, weight_decay=decay, clip=clip
    )
    session.configure(momentum=0.8)
    weights = {name: it.astype(np.float64) for name, it in START.items()}
    first, second = dict.fromkeys(START, 0), dict.fromkeys(START, 0)
    for step, size in enumerate([3, 19, 4, 33], 1):  # so the context has to grow
        result = session.step(*batch(loss, size, step))
        value, slopes = gradients(weights, loss, *batch(loss, size, step))
        norm = np.sqrt(sum(np.sum(it**2) for it in slopes.values()))
        assert_allclose([result.loss, result.gradient_norm], [value, norm], rtol=1e-5)
        for name, slope in slopes.items():
            slope *= min(1, clip / (norm + 1e-6))
            if optimizer == "adamw":
                weights[name] *= 1 - rate * decay
            else:
                slope += decay * weights[name]
            first[name] = 0.8 * first[name] + slope * (1 if optimizer == "sgd" else 0.2)
            second[name] = 0.999 * second[name] + 0.001 * slope**2
            scale = (1 - 0.8**step) * (np.sqrt(second[name] / (1 - 0.999**step)) + 1e-8)
            weights[name] -= rate * first[name] / (1 if optimizer == "sgd" else scale)
    assert_close(session.get_parameters(), weights)


@pytest.fixture
def session():
    return dnnc.TrainingSession(NETWORK, "cross-entropy", optimizer="adamw")


def test_accumulated_parts_give_the_gradient_of_the_whole(session):
    inputs, labels = batch("cross-entropy", 30)
    for part in (slice(0, 4), slice(4, 30)):
        session.accumulate({"x": inputs["x"][part]}, labels[part])
    value, slopes = gradients(START, "cross-entropy", inputs, labels)
    assert_close(session.get_gradients(), slopes)
    assert_allclose(session.evaluate(inputs, labels).loss, value, rtol=1e-5)
    assert_allclose(session.run(None, inputs)[0], reference(NETWORK, inputs)[0], atol=1e-5)
    result = session.apply_gradients()
    assert (result.terms, session.steps) == (29, 1)
    assert_allclose(result.loss, value, rtol=1e-5)


@pytest.mark.parametrize(
    ("loss", "ending"),
    [
        ("cross-entropy", "p = Softmax(y) q = Cast <to = 11> (p) out = Flatten(q)"),
        (
            "bce",
            "u = Unsqueeze(y, one) p = Sigmoid(u) q = Squeeze(p, one) out = Cast <to = 11> (q)",
        ),
    ],
)
def test_the_logits_are_found_behind_casts_and_reshapes(loss, ending):
    text = f"g (float[n, 7] x) => (double[n, 5] out) {{ {LAYERS} {ending} }}"
    session = dnnc.TrainingSession(parse(text, weights=START | {"one": int64([1])}), loss)
    value, slopes = gradients(START, loss, *batch(loss, 6))
    assert_allclose(session.accumulate(*batch(loss, 6)).loss, value, rtol=1e-5)
    assert_close(session.get_gradients(), slopes)


def test_the_classes_lie_along_the_softmax():
    text = "g (float[n, 3, 3] x) => (float[n, 3, 3] y) { z = Mul(x, w) y = Softmax <axis = 1> (z) }"
    model = parse(text, weights={"w": normal(3, 3)})
    inputs, labels = {"x": normal(2, 3, 3)}, int64([[0, 2, 2], [1, 0, 1]])
    chances = np.take_along_axis(reference(model, inputs)[0], labels[:, None], axis=1)
    loss = dnnc.TrainingSession(model, "cross-entropy").evaluate(inputs, labels).loss
    assert_allclose(loss, -np.log(chances).mean(), rtol=1e-5)


def test_a_scalar_input_does_not_count_the_examples():
    text = f"""g (float t, float[n, 7] x) => (float loss) {{
        {LAYERS} z = Mul(y, t) e = Exp(z) loss = ReduceMean(e) }}"""
    session = dnnc.TrainingSession(parse(text, weights=START), "output")
    inputs, _ = batch("output", 9)
    for part in np.split(inputs["x"], [2]):
        session.accumulate({"t": np.float32(1), "x": part})
    assert_close(session.get_gradients(), gradients(START, "output", inputs, None)[1])


def test_fit_takes_arrays_as_the_command_does(session):
    inputs, labels = batch("cross-entropy", 6)
    (epoch,) = session.fit({"x": inputs["x"].astype(np.float64)}, labels[:, None])
    value, _ = gradients(START, "cross-entropy", inputs, labels)
    assert_allclose(epoch.training.loss, value, rtol=1e-5)


def test_a_refused_step_changes_nothing(session, tmp_path):
    inputs, labels = batch("cross-entropy", 6)
    session.step(inputs, labels)
    session.save_checkpoint(tmp_path / "before")
    infinite = inputs["x"].copy()
    infinite[0, 0] = np.inf  # Tanh keeps the loss finite, but not the gradient
    for error, complaint, x, y in [
        (dnnc.NotFinite, "the gradient is not", infinite, labels),
        (dnnc.NotFinite, "is not finite", inputs["x"] * np.nan, labels),
        (dnnc.NotFinite, "no label counts", inputs["x"], np.full(6, -100)),
        (dnnc.InvalidArgument, "not one of the 5 classes", inputs["x"], int64([0, 1, 2, 3, 4, 5])),
        (dnnc.InvalidArgument, "labels", inputs["x"], labels[:5]),
        (dnnc.InvalidArgument, "needs labels", inputs["x"], None),
    ]:
        with pytest.raises(error, match=complaint):
            session.step({"x": x}, y)
    with pytest.raises(dnnc.InvalidArgument, match="must be finite"):
        session.configure(lr=-1)
    with pytest.raises(dnnc.InvalidArgument, match="has the shape"):
        session.set_parameters({"b": START["b"], "w": START["v"]})
    session.save_checkpoint(tmp_path / "after")
    assert (tmp_path / "after").read_bytes() == (tmp_path / "before").read_bytes()


def test_lora_is_merged_into_the_weights_of_products(tmp_path):
    source = tmp_path / "model.onnx"
    onnx.save(
        onnx.load_from_string(NETWORK.SerializeToString()),
        source,
        save_as_external_data=True,
        size_threshold=0,
    )
    session = dnnc.TrainingSession(source, "cross-entropy", lora=2, lr=0.05)
    inputs, labels = batch("cross-entropy", 12)
    value, slopes = gradients(START, "cross-entropy", inputs, labels)
    start = session.get_parameters()
    assert_allclose(session.accumulate(inputs, labels).loss, value, rtol=1e-5)
    expected = {}
    for name in "wv":
        expected[f"{name}.lora_left"] = slopes[name] @ start[f"{name}.lora_right"].T
        expected[f"{name}.lora_right"] = start[f"{name}.lora_left"].T @ slopes[name]
    assert_close(session.get_gradients(), expected)

    assert [session.step(inputs, labels).loss for _ in range(20)][-1] < value / 3
    session.save(tmp_path / "tuned.onnx")
    assert (tmp_path / "tuned.onnx.data").exists()
    tuned = onnx.load(tmp_path / "tuned.onnx")
    assert_allclose(reference(tuned, inputs)[0], session.run(None, inputs)[0], atol=1e-4)
    merged = {it.name: numpy_helper.to_array(it) for it in tuned.graph.initializer}
    assert_array_equal(merged["b"], START["b"])
    assert [np.linalg.matrix_rank(merged[it] - START[it], tol=1e-4) for it in "wv"] == [2, 2]
