"""The Python package, from python/, with the program that the other tests use."""

import gc
import os
import sys
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
import support
from networks import DIGITS
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper
from support import ROOT, normal, reference, run
from text_models import int64, parse

import dnnc
import dnnc.backend
from dnnc import _build

WEIGHTS = normal(8, 5)
SIZES = parse(
    """
    sizes (float[batch, 8] x, int64[k] picks, int64[1] repeats)
        => (float[batch, 5] y, float[?, 8] twice, int64[2, ?] positive, float[k, 8] picked,
            float[1] total) {
        y = MatMul(x, w)
        twice = Concat<axis = 0>(x, x)
        rectified = Relu(x)
        positive = NonZero(rectified)
        picked = Gather(x, picks)
        ones = ConstantOfShape<value = float[1] {1}>(repeats)
        axis = Constant<value = int64 {0}>()
        sums = CumSum(ones, axis)
        total = ReduceMax(sums)
    }""",
    weights={"w": WEIGHTS},
)


def feed(batch, repeats=3, seed=0):
    return {"x": normal(batch, 8, seed=seed), "picks": int64([0, -1]), "repeats": int64([repeats])}


def assert_matches(actual, expected):
    assert [(it.dtype, it.shape) for it in actual] == [(it.dtype, it.shape) for it in expected]
    for got, wanted in zip(actual, expected, strict=True):
        assert_allclose(got, wanted, rtol=1e-5, atol=1e-5)


@pytest.fixture(scope="module", autouse=True)
def environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DNNC", support.DNNC)
        patch.setenv("DNNC_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("CFLAGS", "-O0")  # quicker to build
        yield


@pytest.fixture(scope="module")
def session():
    return dnnc.InferenceSession(SIZES, threads=2)


@pytest.mark.quick
def test_the_calls_of_onnx_runtime():
    options = dnnc.SessionOptions(intra_op_num_threads=1)
    with pytest.warns(UserWarning, match="CUDA"):
        providers = ["CUDAExecutionProvider", "CPUExecutionProvider"]
        digits = dnnc.InferenceSession(str(DIGITS / "model.onnx"), options, providers=providers)
    assert digits.get_providers() == ["CPUExecutionProvider"]
    assert digits.get_inputs() == [dnnc.NodeArg("image", "tensor(float)", [1, 1, 8, 8])]
    inputs = {"image": np.load(DIGITS / "sample.npy")}
    expected = reference(onnx.load(DIGITS / "model.onnx"), inputs)
    assert_matches(digits.run([digits.get_outputs()[0].name], inputs), expected)


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_sizes_change_from_run_to_run(target):
    sized = dnnc.InferenceSession(SIZES, target=target)
    assert sized.get_inputs()[0].shape == ["batch", 8]
    inputs = [feed(batch, seed=batch) for batch in (3, 1, 40, 41, 2)]
    results = [sized.run(None, it) for it in inputs]
    sized.close()
    for outputs, it in zip(results, inputs, strict=True):  # later runs left earlier results alone
        assert_matches(outputs, reference(SIZES, it))
    with pytest.raises(dnnc.InvalidArgument, match="closed"):
        sized.run(None, feed(1))


def test_outputs_come_in_the_order_asked(session):
    total, y = session.run(["total", "y"], feed(2))
    assert total.tolist() == [3]
    assert y.shape == (2, 5)


def test_the_pool_grows_up_to_max_memory(session):
    assert session.run(["total"], feed(1, repeats=5_000_000))[0] == 5_000_000
    frugal = dnnc.InferenceSession(SIZES, max_memory=1 << 20)
    with pytest.raises(dnnc.RunError, match="max_memory"):
        frugal.run(None, feed(1, repeats=5_000_000))
    with pytest.raises(dnnc.RunError, match=r"'twice'.*max_memory"):
        frugal.run(None, feed(20_000))
    assert frugal.run(["total"], feed(1))[0] == 3


def test_nothing_is_copied(session):
    inputs = feed(20_000)
    expected = session.run(None, inputs)
    out = {
        port.name: np.zeros_like(it)
        for port, it in zip(session.get_outputs(), expected, strict=True)
    }
    tracemalloc.start()  # NumPy reports its arrays to it
    results = session.run(None, inputs, out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < inputs["x"].nbytes / 20
    assert all(result is given for result, given in zip(results, out.values(), strict=True))
    assert_matches(results, expected)


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "disguise", [np.asfortranarray, unaligned, np.ndarray.tolist, lambda x: x.astype(">f4")]
)
def test_other_layouts_are_converted(session, disguise):
    inputs = feed(3)
    assert_matches(
        session.run(None, inputs | {"x": disguise(inputs["x"])}), reference(SIZES, inputs)
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"x": np.zeros((2, 8))}, "'x' must be float32, but is float64"),
        ({"x": normal(2, 9)}, "axis 1 of input 'x' must be 8"),
        ({"x": normal(8)}, "'x' must have 2 axes"),
        ({"x": None}, "'x' is missing"),
        ({"x": [[1], [2, 3]]}, "'x' is not an array"),
        ({"x": "text"}, "'x' must be float32"),
        ({"picks": [0.5]}, "'picks' must be int64"),
        ({"picks": int64([7])}, "Gather"),
        ({"z": 1}, "no input 'z'; it has: x, picks, repeats"),
    ],
)
def test_bad_input_leaves_the_session_usable(session, change, cause):
    with pytest.raises(dnnc.InvalidArgument, match=cause):
        session.run(None, feed(2) | change)
    assert_matches(session.run(None, feed(2)), reference(SIZES, feed(2)))


def test_bad_outputs(session):
    inputs = feed(2)
    for out, cause in [
        ({"y": normal(1, 5)}, r"\(2, 5\)"),
        ({"y": normal(3, 5)}, r"\(2, 5\)"),
        ({"y": np.zeros((2, 5))}, "float32"),
        ({"y": normal(2, 10)[:, ::2]}, "contiguous"),
        ({"picked": inputs["x"]}, "overlaps"),
        ({"z": normal(1)}, "no output 'z'"),
    ]:
        with pytest.raises(dnnc.InvalidArgument, match=cause):
            session.run(None, inputs, out=out)


def test_bad_models_and_options(tmp_path, monkeypatch):
    with pytest.raises(dnnc.CompileError, match="Frobnicate"):
        dnnc.InferenceSession(parse("g (float[1] x) => (float[1] y) { y = Frobnicate(x) }"))
    with pytest.raises(dnnc.CompileError, match=r"absent\.onnx.*No such file"):
        dnnc.InferenceSession(tmp_path / "absent.onnx")
    with pytest.raises(dnnc.InvalidArgument, match="no such dimension"):
        dnnc.InferenceSession(SIZES, dims={"absent": (1, 4)})
    with pytest.raises(dnnc.InvalidArgument, match="CUDA"):
        dnnc.InferenceSession(SIZES, providers=["CUDAExecutionProvider"])
    with pytest.raises(dnnc.RunError, match="abacus"):
        dnnc.InferenceSession(SIZES, target="opencl", device="abacus")
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(dnnc.CompileError, match="no-such-compiler"):
        dnnc.InferenceSession(SIZES)
    with _build.cache_folder() as cache:
        assert not list(cache.glob("building-*"))


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_threads_share_a_session(target):
    inputs = [feed(1 + 37 * i % 200, seed=i) for i in range(60)]
    alone, fresh = (dnnc.InferenceSession(SIZES, target=target, threads=n) for n in (2, 1))
    expected = [alone.run(None, it) for it in inputs]
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda it: fresh.run(None, it), inputs))
    for outputs, wanted in zip(results, expected, strict=True):
        for got, it in zip(outputs, wanted, strict=True):
            assert_array_equal(got, it, strict=True)


def test_a_dropped_session_stops_its_threads():
    gc.collect()
    before = set(os.listdir("/proc/self/task"))
    short_lived = dnnc.InferenceSession(SIZES, threads=4)
    short_lived.run(None, feed(1))
    started = set(os.listdir("/proc/self/task")) - before
    assert len(started) == 3
    del short_lived
    for _ in range(1000):  # a thread that has been joined is listed for a moment more
        if not started & set(os.listdir("/proc/self/task")):
            return
        time.sleep(0.01)
    pytest.fail("the threads are still there")


def test_a_forked_child_can_run_and_close(session, tmp_path):
    script = """if True:
        import os, sys, dnnc
        session = dnnc.InferenceSession(sys.stdin.buffer.read(), threads=2)
        inputs = {"x": [[1.0] * 8], "picks": [0], "repeats": [4]}
        session.run(None, inputs)
        if os.fork():
            sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
        print(session.run(["total"], inputs)[0][0])
        session.close()
    """
    onnx.save(SIZES, tmp_path / "model.onnx")
    with open(tmp_path / "model.onnx") as model:
        result = run(sys.executable, "-c", script, stdin=model, cwd=ROOT / "python", timeout=300)
    assert result.stdout == "4.0\n"


def test_the_cache_follows_the_model_and_its_external_data(tmp_path, monkeypatch):
    folder = tmp_path / "odd $name; #1: [it's]"
    folder.mkdir()
    path, data = folder / "model.onnx", folder / "data"
    text = "g (float[1, 8] x) => (float[1, 5] y) { y = MatMul(x, w) }"
    model = parse(text, weights={"w": WEIGHTS})
    onnx.save(model, path, save_as_external_data=True, location="data", size_threshold=0)
    x = normal(1, 8)
    assert_matches(dnnc.InferenceSession(path).run(None, {"x": x}), [x @ WEIGHTS])

    with monkeypatch.context() as patch:
        patch.setenv("PATH", "")  # nothing can be built
        assert_matches(dnnc.InferenceSession(path).run(None, {"x": x}), [x @ WEIGHTS])
        onnx.save(parse(text, weights={"w": -WEIGHTS}), path)
        with pytest.raises(dnnc.CompileError, match="'cc'"):
            dnnc.InferenceSession(path)
        onnx.save(model, path)

    times = data.stat()
    data.write_bytes((2 * WEIGHTS).tobytes())
    os.utime(data, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert_matches(dnnc.InferenceSession(path).run(None, {"x": x}), [2 * x @ WEIGHTS])


def flip_a_bit(path):
    contents = bytearray(path.read_bytes())
    contents[len(contents) // 2] ^= 1
    path.unlink()  # this process may have it mapped
    path.write_bytes(contents)


def test_the_cache_rebuilds_whatever_is_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("DNNC_CACHE", str(tmp_path))
    text = "g (float[1, 8] x) => (float[1, 5] y) { y = MatMul(x, w) }"
    model, x = parse(text, weights={"w": WEIGHTS}), normal(1, 8)

    def outputs(**options):
        return dnnc.InferenceSession(model, flags=["-O0"], **options).run(None, {"x": x})

    assert_matches(outputs(), [x @ WEIGHTS])
    for pattern, damage in [
        ("*.weights", flip_a_bit),
        ("*.weights", os.unlink),
        ("*.so", flip_a_bit),
        ("*.json", lambda path: path.write_text("5")),
    ]:
        (path,) = tmp_path.rglob(pattern)
        damage(path)
        with monkeypatch.context() as patch:
            patch.setenv("PATH", "")  # nothing can be built
            if damage is flip_a_bit and pattern == "*.weights":
                assert not np.array_equal(outputs(check_weights=False)[0], x @ WEIGHTS)
            with pytest.raises(dnnc.CompileError, match="'cc'"):
                outputs()
        assert_matches(outputs(), [x @ WEIGHTS])


DEFAULTS = parse(
    """g (float[n] gain, float[n] x, float[1] bias) => (float[n] y) {
        scaled = Mul(x, gain) y = Add(scaled, bias)
    }""",
    weights={"gain": np.float32([2, 3]), "bias": np.float32([1])},
)


def test_an_input_with_a_default_may_be_fed():
    def described(arguments):
        return sorted((it.name, it.type, it.shape) for it in arguments)

    ours, theirs = (it.InferenceSession(DEFAULTS.SerializeToString()) for it in (dnnc, onnxruntime))
    assert [it.name for it in ours.get_inputs()] == [it.name for it in theirs.get_inputs()]
    assert described(ours.get_overridable_initializers()) == [
        ("bias", "tensor(float)", [1]),
        ("gain", "tensor(float)", ["n"]),
    ]
    x, gain = np.float32([1, 2]), np.float32([10, 20])
    for inputs in [{"x": x, "gain": gain}, {"x": x}, {"x": x[:1], "gain": gain[1:]}]:
        assert_matches(ours.run(None, inputs), theirs.run(None, inputs))
    with pytest.raises(dnnc.InvalidArgument, match="no input 'scaled'"):
        ours.run(None, {"x": x, "scaled": x})

    prepared = dnnc.backend.prepare(DEFAULTS)
    assert prepared.run([x])[0].tolist() == [3, 7]
    assert prepared.run([gain, x])[0].tolist() == [11, 41]
    assert prepared.run({"x": x, "gain": gain})[0].tolist() == [11, 41]


def test_feeding_never_mixes_two_models_or_two_states(tmp_path):
    text = "g (float[1] x, float[1] sum, float[1] step) => (float[1] y) { y = Sum(x, sum, step) }"
    one = np.float32([1])
    path = support.saved(tmp_path, parse(text, weights={"step": one}))
    with pytest.raises(dnnc.InvalidArgument, match="--feed=step"):
        dnnc.InferenceSession(path, flags=["--state=sum=y"]).run(None, {"x": one, "step": one})
    session = dnnc.InferenceSession(path)
    onnx.save(parse(text.replace("Sum", "Max"), weights={"step": one}), path)
    with pytest.raises(dnnc.CompileError, match="have changed"):
        session.run(None, {"x": one, "sum": one, "step": one})


def test_the_cache_drops_what_was_used_longest_ago(tmp_path, monkeypatch):
    monkeypatch.setattr(_build, "MOST_CACHED_BYTES", 25)
    for name, hours in {"now": 0, "today": 2, "old": 50}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "weights").write_bytes(bytes(10))
        os.utime(tmp_path / name, (0, time.time() - 3600 * hours))
    _build._trim(tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["now", "today"]


def test_sequences_optionals_and_narrow_types():
    model = parse("""
        g (seq(float[?]) items, optional(float[2]) maybe, int4[3] small, bfloat16[2] half)
            => (seq(float[?]) longer, optional(float[2]) same, int32[3] wide, int4[3] back,
                bfloat16[2] doubled) {
            last = Cast<to = 1>(half)
            longer = SequenceInsert(items, last)
            same = Identity(maybe)
            wide = Cast<to = 6>(small)
            back = Cast<to = 22>(wide)
            doubled = Add(half, half)
        }""")
    odd = dnnc.InferenceSession(model)
    assert [it.type for it in odd.get_inputs()] == [
        "seq(tensor(float))",
        "optional(tensor(float))",
        "tensor(int4)",
        "tensor(bfloat16)",
    ]
    small = np.array([-8, -1, 7], ml_dtypes.int4)
    inputs = {"items": [], "small": small, "half": np.array([1.5, -2], ml_dtypes.bfloat16)}
    longer, same, wide, back, doubled = odd.run(None, inputs)
    assert [it.tolist() for it in longer] == [[1.5, -2]]
    assert same is None
    assert wide.tolist() == [-8, -1, 7]
    assert back.tobytes() == small.tobytes()
    assert (doubled.dtype, doubled.tolist()) == (ml_dtypes.bfloat16, [3, -4])
    longer, same = odd.run(
        ["longer", "same"], inputs | {"items": [[1], [], [2, 3]], "maybe": [4, 5]}
    )
    assert [it.tolist() for it in longer] == [[1], [], [2, 3], [1.5, -2]]
    assert same.tolist() == [4, 5]


def test_state_stays_between_runs():
    model = parse("""
        g (float[n] x, float[past] seen) => (float[?] all, float[?] doubled, float[n] negated) {
            all = Concat<axis = 0>(seen, x)
            doubled = Add(all, all)
            negated = Neg(x)
        }""")
    flags = ["--state", "seen=all"]
    kept = dnnc.InferenceSession(model, flags=flags, dims={"n": (1, 2), "past": (0, 4)})
    assert [it.name for it in kept.get_inputs() + kept.get_outputs()] == ["x", "doubled", "negated"]
    with pytest.raises(dnnc.InvalidArgument, match="its array in `out`"):
        kept.run(None, {"x": [9]}, out={"negated": np.empty(2, np.float32)})
    assert kept.run(None, {"x": [1]})[0].tolist() == [2]
    assert kept.run(None, {"x": [2, 3]})[0].tolist() == [2, 4, 6]
    with pytest.raises(dnnc.RunError, match="past"):
        kept.run(None, {"x": [4, 5]})
    assert kept.run(None, {"x": [4]})[0].tolist() == [2, 4, 6, 8]
    kept.reset()
    assert kept.run(None, {"x": [7]})[0].tolist() == [14]


def test_the_onnx_backend():
    assert dnnc.backend.supports_device("CPU")
    assert not dnnc.backend.supports_device("CUDA:0")
    inputs = feed(3)
    outputs = dnnc.backend.prepare(SIZES, rtol=1e-3).run(list(inputs.values()))
    assert_matches(outputs, reference(SIZES, inputs))
    assert outputs["total"] is outputs[4]
    node = helper.make_node("Clip", ["x", "", "most"], ["y"])
    (clipped,) = dnnc.backend.run_node(node, [int64([1, 5]), int64(3)])
    assert clipped.tolist() == [1, 3]
