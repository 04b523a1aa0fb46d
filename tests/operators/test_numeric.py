"""Attention, quantisation, normalisation, losses, Einsum and random numbers, past the suite."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from support import check, dnnc, make_model, write_case

RANDOM = np.random.default_rng(0)
MICROSOFT = "com.microsoft"


class Net:
    """Independent nodes in one model, which gives all of their outputs."""

    def __init__(self, folder, opset):
        self.folder, self.opset = folder, opset
        self.nodes, self.outputs = [], []
        self.inputs, self.shapes, self.weights = {}, {}, {}

    def input(self, value, shape=None):
        name = f"x{len(self.inputs)}"
        self.inputs[name] = np.asarray(value)
        self.shapes[name] = shape or np.shape(value)
        return name

    def weight(self, value):
        name = f"w{len(self.weights)}"
        self.weights[name] = value
        return name

    def node(self, operator, *operands, outputs=1, **attributes):
        """An operand is a name, or an array that becomes a weight. Returns the first output."""
        names = [it if isinstance(it, str) else self.weight(it) for it in operands]
        results = [f"{operator}_{len(self.outputs) + i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(operator, names, results, **attributes))
        self.outputs += results
        return results[0]

    def model(self):
        parts = self.nodes, self.inputs, self.outputs, self.weights
        return make_model(*parts, self.opset, self.shapes, {MICROSOFT: 1})

    def check(self, *flags):
        check(self.folder, self.model(), self.inputs, flags=flags)

    def run(self, *flags, status=0):
        write_case(self.folder, self.model(), (self.inputs, []))
        data = self.folder / "test_data_set_0"
        return dnnc("run", self.folder / "model.onnx", "--data", data, *flags, status=status)

    def results(self, *flags):
        self.run("--save", self.folder, *flags)
        return [np.load(self.folder / f"output_{i}.npy") for i in range(len(self.outputs))]


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def codes(dtype, *shape):
    limits = np.iinfo(dtype)
    return RANDOM.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def scales(*shape):
    return np.asarray(RANDOM.uniform(0.01, 0.03, shape), np.float32)


def test_attention_with_a_symbolic_cache(tmp_path):
    net = Net(tmp_path, 24)
    query = net.input(floats(2, 4, 3, 8), ["b", 4, "new", 8])
    key, value = (net.input(floats(2, 2, 3, 8), ["b", 2, "new", 8]) for _ in "kv")
    past = [net.input(floats(2, 2, 5, 8), ["b", 2, "old", 8]) for _ in "kv"]
    visible = floats(2, 1, 3, 8) > 0
    visible[0, 0, 1] = False
    mask = net.input(visible, ["b", 1, "new", "all"])
    net.node("Attention", query, key, value, mask, *past, outputs=3, softcap=2.0)
    net.node("Attention", query, key, value, "", *past, outputs=3, is_causal=1, scale=0.2)
    counts = net.input(np.array([4, 5]), ["b"])
    net.node("Attention", query, *past, "", "", "", counts, is_causal=1)
    positions = net.input(RANDOM.integers(0, 9, (2, 3)), ["b", "new"])
    for interleaved, pairs in [(0, 4), (1, 4), (0, 2), (1, 3)]:
        angles = floats(9, pairs), floats(9, pairs)
        options = {"interleaved": interleaved, "rotary_embedding_dim": 2 * pairs}
        net.node("RotaryEmbedding", query, *angles, positions, **options)
    net.check()


def test_elementwise_extremes(tmp_path):
    net = Net(tmp_path, 22)
    extremes = [0, -0.0, 0.5, -1.5, 2.5, 30, -30, 200, -200, 3e38, -3e38, np.inf, -np.inf, np.nan]
    x = net.input(np.array(extremes, np.float32), ["n"])
    for operator in ["Abs", "Ceil", "Elu", "Erf", "Exp", "Log", "Round", "Softplus", "Tanh"]:
        net.node(operator, x)
    for exponent in [0, 0.5, 3, -1]:
        net.node("Pow", x, np.float32(exponent))
    for to in [TensorProto.BOOL, TensorProto.FLOAT16, TensorProto.DOUBLE]:
        net.node("Cast", x, to=to)
    for dtype in [np.int8, np.int32, np.int64]:
        a = net.input(np.array([[-128], [-7], [0], [7], [127]], dtype))
        b = net.input(np.array([-3, 2, 7], dtype))
        net.node("Div", a, b)
        net.node("Mod", a, b)
        net.node("Mod", a, b, fmod=1)
        net.node("Sign", a)
    net.node("Pow", a, np.array([0, 1, 5]))
    for dtype in [np.uint32, np.int64, np.uint64]:
        matrix = net.input(RANDOM.integers(0, 2**14, (3, 3)).astype(dtype))
        net.node("MatMul", matrix, matrix)
    net.check("--rtol", 1e-5, "--atol", 1e-30)


def test_empty_tensors(tmp_path):
    net = Net(tmp_path, 27)
    tokens = net.input(floats(2, 0, 8), [2, "none", 8])
    state = floats(2, 2, 4, 4)
    heads = {"q_num_heads": 2, "kv_num_heads": 2}
    net.node("LinearAttention", *[tokens] * 3, state, outputs=2, update_rule="linear", **heads)
    net.node("Attention", net.input(floats(2, 3, 8)), tokens, tokens, **heads)
    net.node("Einsum", tokens, tokens, equation="bti,btj->ij")
    net.node("Det", net.input(floats(2, 0, 0), [2, "none", "none"]))
    answers, present, attended, products, determinants = net.results()
    assert answers.shape == (2, 0, 8)
    np.testing.assert_array_equal(present, state)
    assert attended.tolist() == np.zeros((2, 3, 8)).tolist()
    assert products.tolist() == np.zeros((8, 8)).tolist()
    assert determinants.tolist() == [1, 1]


def test_einsum(tmp_path):
    net = Net(tmp_path, 17)
    for equation, *shapes in [
        ("bhqd,bhkd->bhqk", (2, 3, 5, 20), (2, 3, 17, 20)),
        ("ij,kl,jk->li", (3, 4), (5, 6), (4, 5)),
        ("...ij,...jk", (2, 1, 3, 4), (1, 5, 4, 2)),
        ("i...i", (3, 2, 3)),
        ("iij,jk,m->k", (3, 3, 4), (4, 5), (6,)),
        ("ba", (2, 3)),
        ("i,j", (3,), (4,)),
        ("ij,ij->i", (3, 1), (3, 4)),
        ("ij,->ji", (3, 2), ()),
    ]:
        net.node("Einsum", *(net.input(floats(*shape)) for shape in shapes), equation=equation)
    rows = net.input(floats(3, 7, 4), ["b", "n", 4])
    net.node("Einsum", rows, rows, equation="b n d, b m d -> b n m")
    whole = net.input(RANDOM.integers(-9, 9, (3, 3)))
    net.node("Einsum", whole, whole, equation="ij,jk")
    matrices = floats(3, 5, 5)
    matrices[0, 0, 0] = matrices[1, :, 1] = 0
    net.node("Det", net.input(matrices, ["b", "size", "size"]))
    net.check()


@pytest.mark.parametrize("equation", ["ij,jk->iz", "ij,jk->ii", "i,jk", "i.j,jk", "ij", "ij,ik"])
def test_bad_equation_is_refused(tmp_path, equation):
    net = Net(tmp_path, 17)
    net.node("Einsum", net.input(floats(2, 3)), net.input(floats(3, 4)), equation=equation)
    assert "Einsum" in net.run(status=1).stderr


def test_normalisations_and_losses(tmp_path):
    net = Net(tmp_path, 23)
    x = net.input(floats(2, 20, 3, 5), ["n", 20, "h", "w"])
    scale, bias = floats(20), floats(20)
    net.node("InstanceNormalization", x, scale, bias)
    net.node("GroupNormalization", x, scale, bias, num_groups=4)
    net.node("RMSNormalization", net.input(floats(3, 20), ["rows", 20]), scale)
    net.node("BatchNormalization", x, scale, bias, bias, scales(20), outputs=3, training_mode=1)
    net.node("MeanVarianceNormalization", x, axes=[1, 3])
    net.node("LpNormalization", x, axis=1, p=1)
    for size, beta in [(5, 0.75), (3, 0.5), (7, 0.6)]:
        net.node("LRN", x, size=size, beta=beta, alpha=0.5)
    targets = net.input(RANDOM.choice([-100, 0, 7, 19], (2, 3, 5)), ["n", "h", "w"])
    for reduction in ["mean", "sum", "none"]:
        options = {"reduction": reduction, "ignore_index": -100}
        net.node("SoftmaxCrossEntropyLoss", x, targets, scales(20), **options)
    net.check()


def test_batch_normalisation_of_each_place(tmp_path):
    net = Net(tmp_path, 7)
    parameters = floats(3, 4), floats(3, 4), floats(3, 4), scales(3, 4)
    net.node("BatchNormalization", net.input(floats(2, 3, 4)), *parameters, spatial=0)
    net.check()


def test_target_outside_the_classes_is_an_error(tmp_path):
    net = Net(tmp_path, 13)
    net.node("NegativeLogLikelihoodLoss", net.input(floats(2, 3)), net.input(np.array([1, 3])))
    assert "not one of the classes" in net.run(status=1).stderr


def test_quantised_operators(tmp_path):
    net = Net(tmp_path, 21)
    scale, zero = np.float32(0.0213), np.uint8(121)
    a, b = ((net.input(codes(np.uint8, 2, 4, 6, 5), ["n", 4, 6, 5]), scale, zero) for _ in "ab")
    out = np.float32(0.0371), np.uint8(97)
    for operator, operands, options in [
        ("Add", a + b, {}),
        ("Mul", a + b, {}),
        ("Sigmoid", a, {}),
        ("LeakyRelu", a, {"alpha": 0.3}),
        ("AveragePool", a, {"kernel_shape": [3, 3], "pads": [1, 0, 1, 0]}),
        ("AveragePool", a, {"kernel_shape": [2, 3], "channels_last": 1}),
        ("GlobalAveragePool", a, {"channels_last": 1}),
        ("Where", (floats(6, 5) > 0, *a, *b), {}),
    ]:
        net.node("QLinear" + operator, *operands, *out, domain=MICROSOFT, **options)
    net.node("QLinearConcat", *out, *a, *b, domain=MICROSOFT, axis=1)
    for opset in [11, 13]:
        unit = np.float32(1 / 256), np.uint8(0)
        net.node("QLinearSoftmax", *a, *unit, domain=MICROSOFT, axis=2, opset=opset)
    wide = np.float32(0.1), np.uint8(128)
    bias = RANDOM.integers(-999, 999, 4, np.int32)
    for group in [1, 2, 4]:
        weights = codes(np.uint8, 4, 4 // group, 3, 3), scales(4), np.full(4, 130, np.uint8)
        net.node("QLinearConv", *a, *weights, *wide, bias, group=group, pads=[1, 1, 1, 1])
    matrix, columns = codes(np.uint8, 5, 4), (scales(4), codes(np.uint8, 4))
    net.node("QLinearMatMul", *a, matrix, *columns, *wide)
    net.node("MatMulInteger", a[0], matrix, zero, columns[1])
    rows = net.input(codes(np.uint8, 3, 5)), scale, zero
    net.node("QGemm", *rows, matrix.T, *columns, bias, *wide, domain=MICROSOFT, transB=1)
    net.node("QGemm", *rows, matrix, *columns, bias, domain=MICROSOFT, alpha=0.5)
    parameters = scale, columns[0], zero, columns[1], floats(4)
    net.node("MatMulIntegerToFloat", a[0], matrix, *parameters, domain=MICROSOFT)
    real = net.input(floats(3, 5), ["rows", 5])
    net.node("DynamicQuantizeMatMul", real, matrix, *columns, floats(4), domain=MICROSOFT)
    net.node("DynamicQuantizeLinear", real, outputs=3)
    blocks = net.input(scales(3, 3), ["rows", 3]), net.input(codes(np.int8, 3, 3), ["rows", 3])
    blocked = net.node("QuantizeLinear", real, *blocks, block_size=2)
    net.node("DequantizeLinear", blocked, *blocks, block_size=2)
    net.check()


def test_matmul_with_packed_weights(tmp_path):
    net = Net(tmp_path, 21)
    x = net.input(floats(2, 3, 40), ["n", 3, 40])
    for bits, zero_points in [(4, ""), (4, codes(np.uint8, 6, 2)), (4, floats(6, 3)), (8, "")]:
        weights = codes(np.uint8, 6, 3, 2 * bits), scales(6, 3), zero_points
        options = {"K": 40, "N": 6, "bits": bits, "block_size": 16}
        net.node("MatMulNBits", x, *weights, "", floats(6), domain=MICROSOFT, **options)
    net.check()


def test_random_distributions(tmp_path):
    count = 40_000
    net = Net(tmp_path, 22)
    ones = net.input(np.ones(count, np.float32), ["n"])
    net.node("RandomUniform", shape=[count], low=2.0, high=4.0)
    net.node("RandomUniformLike", ones, low=2.0, high=4.0)
    net.node("RandomNormal", shape=[count], mean=1.0, scale=3.0, seed=5.0)
    net.node("RandomNormalLike", ones, scale=0.0)
    net.node("Bernoulli", np.full(count, 0.3, np.float32))
    logits = np.array([[-np.inf, 0, np.log(3), -np.inf]], np.float32)
    net.node("Multinomial", logits, sample_size=count, dtype=TensorProto.INT64)
    net.node("Dropout", ones, net.input(np.float32(0.2)), net.input(np.True_), outputs=2)
    uniform, other, normal, silent, hits, classes, dropped, kept = net.results()
    assert 2 <= uniform.min() < 2.01 and 3.99 < uniform.max() <= 4
    assert abs(np.corrcoef(uniform, other)[0, 1]) < 0.02
    assert abs(np.corrcoef(uniform[1:], uniform[:-1])[0, 1]) < 0.02
    assert np.quantile(normal, [0.1587, 0.5, 0.8413]) == pytest.approx([-2, 1, 4], abs=0.1)
    assert not silent.any()
    assert hits.mean() == pytest.approx(0.3, abs=0.01)
    assert set(classes.flat) == {1, 2}
    assert classes.mean() == pytest.approx(1.75, abs=0.01)
    assert kept.mean() == pytest.approx(0.8, abs=0.01)
    np.testing.assert_allclose(dropped, kept / 0.8, rtol=1e-6)


def test_random_numbers_depend_on_the_trip_and_not_on_the_threads(tmp_path):
    body = helper.make_graph(
        [helper.make_node("RandomUniform", [], ["noise"], shape=[100_000], seed=1.0)],
        "body",
        [
            helper.make_tensor_value_info("trip", TensorProto.INT64, []),
            helper.make_tensor_value_info("again", TensorProto.BOOL, []),
        ],
        [helper.make_empty_tensor_value_info(name) for name in ["again", "noise"]],
    )
    net = Net(tmp_path, 22)
    net.node("Loop", net.input(np.int64(2)), "", body=body)
    (alone,) = net.results("--threads", 1)
    (together,) = net.results("--threads", 3)
    np.testing.assert_array_equal(alone, together)
    assert abs(np.corrcoef(alone)[0, 1]) < 0.02
