"""Each program here runs on ONNX Runtime and on dnnc.onnxruntime, and must see the same on both."""

import importlib
import json
import queue
import warnings

import numpy as np
import onnx
import onnxruntime
from onnx import helper

import dnnc.onnxruntime

CPU = "CPUExecutionProvider"


def model(text, weights=(), ir_version=10):
    header = f'<ir_version: {ir_version}, opset_import: ["" : 18, "ai.onnx.ml" : 3]>'
    proto = onnx.parser.parse_model(header + text)
    for name in weights:
        proto.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([2, 3]), name))
    return proto


def described(proto):
    proto.producer_name, proto.domain, proto.model_version = "a tool", "org.example", 7
    proto.doc_string, proto.graph.doc_string = "the model", "its graph"
    helper.set_model_props(proto, {"character": "a\n字\n\0\\", "empty": ""})
    return proto


MAIN = described(
    model(
        """main (float[n, 2] x, int64[?] i, float[2] gain)
            => (float[?, ?] y, float[m, 2] picked, float[] size, float[?, ?] twice) {
            y = Mul(x, gain) picked = Gather(x, i) size = Abs(x) twice = Concat<axis = 0>(x, x)
        }""",
        weights=["gain"],
    )
).SerializeToString()
X = np.float32([[1, -2], [3, 4]])


def feed(**changes):
    return {"x": X.copy(), "i": np.int64([1])} | changes


def seen(value):
    """With every type and order spelled out, so that == misses nothing."""
    if isinstance(value, np.ndarray):
        return "array", str(value.dtype), value.shape, seen(value.tolist())
    if isinstance(value, dict):
        return "dict", seen(list(value.items()))
    if isinstance(value, list | tuple):
        return type(value).__name__, [seen(item) for item in value]
    return type(value).__name__, value


def outcome(function, *arguments, **keywords):
    try:
        return function(*arguments, **keywords)
    except Exception as error:
        code = str(error).split(" : ")[:3] if str(error).startswith("[ONNX") else None
        return type(error).__name__, code


def signature(session):
    arguments = session.get_inputs(), session.get_overridable_initializers(), session.get_outputs()
    return [[(it.name, it.type, it.shape, str(it)) for it in group] for group in arguments]


def on_both(function):
    def test(tmp_path):
        def observe(ort):
            folder = tmp_path / ort.__name__
            folder.mkdir()
            return [seen(it) for it in function(ort, folder)]

        expected = observe(onnxruntime)
        assert expected
        assert observe(dnnc.onnxruntime) == expected

    return test


@on_both
def test_what_a_session_tells(ort, folder):
    session = ort.InferenceSession(MAIN)
    yield signature(session)
    meta = session.get_modelmeta()
    yield meta.producer_name, meta.domain, meta.version, meta.description, meta.graph_name
    yield meta.graph_description, sorted(meta.custom_metadata_map.items())
    yield session.get_providers(), session.get_provider_options(), session.end_profiling()
    yield ort.__version__, ort.get_version_string(), ort.get_device(), ort.package_name
    yield isinstance(meta, ort.ModelMetadata), isinstance(session.get_inputs()[0], ort.NodeArg)


@on_both
def test_a_subclass_finds_the_usual_private_attributes(ort, folder):
    class Wrapper(ort.InferenceSession):
        def __init__(self, source):
            super().__init__(source)
            self._model = self._inputs = self._metadata = "its own"

    session = Wrapper(MAIN)
    yield session._providers, session._provider_options, session._model_bytes, session._model_path
    yield [it.name for it in session._inputs_meta + session._outputs_meta]
    yield session._model_meta.producer_name, signature(session), session.run(None, feed())


@on_both
def test_a_scalar_takes_any_rank_and_a_sequence_takes_no_array(ort, folder):
    text = """g (float k, seq(float[2]) s) => (float y, float[2] z) {
        y = Neg(k) all = ConcatFromSequence<axis = 0>(s) z = Mul(all, k)
    }"""
    session = ort.InferenceSession(model(text).SerializeToString())
    for k in [np.array(3, np.float32), [3], X[1]]:
        yield session.run(None, {"k": k, "s": [X[0]]})
    yield outcome(session.run, None, {"k": [3], "s": X[:1]})


@on_both
def test_runs_and_their_errors(ort, folder):
    session = ort.InferenceSession(MAIN)
    yield session.run(None, feed())
    yield session.run([], feed(x=X[:0], i=[]))
    yield session.run(("twice", "y", "y"), feed(gain=np.float32([10, 20])))
    for x in [X.T, [[1, 2], [3, 4]], list(X), ort.OrtValue.ortvalue_from_numpy(X)]:
        yield session.run(["y"], feed(x=x))
    yield session.run(["picked"], feed(i=[0.5], unknown=None))
    for x in [X.astype(np.float64), X[0], np.ones((2, 3), np.float32), [[1], [1, 2]], 1.0, "a"]:
        yield outcome(session.run, None, feed(x=x))
    yield outcome(session.run, None, feed(i=[5]))
    yield outcome(session.run, None, feed(unknown=X))
    yield outcome(session.run, None, {"x": X})
    yield outcome(session.run, ["unknown"], feed())
    yield outcome(session.run, "y", feed())
    options = ort.RunOptions()
    for options.terminate in True, False:
        yield outcome(session.run, ["y"], feed(), options)

    answers = queue.Queue()
    for x in X, X[0]:
        session.run_async(["y"], feed(x=x), lambda *answer: answers.put(answer), "mine")
        outputs, user_data, error = answers.get(timeout=300)
        yield outputs, user_data, bool(error)


@on_both
def test_bad_models(ort, folder):
    unknown = model("g (float[1] x) => (float[1] y) { y = Frobnicate(x) }")
    clash = model("g (float[2] x, float[3] z) => (float[2] y) { y = Add(x, z) }")
    for source in folder / "absent.onnx", b"junk", 5, unknown:
        yield outcome(ort.InferenceSession, source)
    for proto in unknown, clash:
        yield outcome(ort.InferenceSession, proto.SerializeToString())


@on_both
def test_options(ort, folder):
    for options in ort.SessionOptions(), ort.RunOptions():
        names = dir(getattr(onnxruntime, type(options).__name__))
        values = {name: getattr(options, name, print) for name in names if name[0] != "_"}
        yield [(k, getattr(it, "name", it)) for k, it in values.items() if not callable(it)]
        yield outcome(setattr, options, "misspelt", 1)
    for kind in ort.GraphOptimizationLevel, ort.ExecutionMode, ort.ExecutionOrder, ort.OrtMemType:
        yield [(name, int(member)) for name, member in kind.__members__.items()]

    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_profiling, options.profile_file_prefix = True, str(folder / "profile")
    options.optimized_model_filepath = str(folder / "optimized.onnx")
    options.add_free_dimension_override_by_name("n", 2)
    options.add_free_dimension_override_by_name("absent", 5)
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    yield options.get_session_config_entry("session.intra_op.allow_spinning")
    yield outcome(options.get_session_config_entry, "absent")
    session = ort.InferenceSession(MAIN, options)
    yield signature(session), session.get_session_options().intra_op_num_threads
    yield session.run(None, feed())
    with open(session.end_profiling()) as file:
        yield [event["name"] for event in json.load(file)].count("model_run")
    yield outcome(session.run, None, feed(x=X[:1], i=[0]))
    yield onnxruntime.InferenceSession(folder / "optimized.onnx").run(None, feed())


@on_both
def test_an_absent_provider_warns_and_falls_back(ort, folder):
    cuda = "CUDAExecutionProvider"
    for providers, settings in [
        ([cuda], None),
        ([(cuda, {"device_id": 1}), (CPU, {"arena_extend_strategy": "kSameAsRequested"})], None),
        ([cuda, CPU, CPU], [{}, {}, {}]),
    ]:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            session = ort.InferenceSession(MAIN, None, providers, settings)
        yield [str(it.message).partition("Available")[0] for it in caught]
        yield session.get_providers(), session.get_provider_options()
    session.set_providers([CPU])
    yield session.run(None, feed())
    yield outcome(ort.InferenceSession, MAIN, providers=[3], enable_fallback=0)


def ort_value(value):
    kinds = value.is_tensor(), value.is_tensor_sequence(), value.has_value(), value.data_type()
    if not value.is_tensor():
        return kinds
    return kinds, value.numpy(), value.shape(), value.element_type(), value.device_name()


@on_both
def test_ort_values(ort, folder):
    make, x = ort.OrtValue.ortvalue_from_numpy, X.copy()
    value = make(x)
    yield ort_value(value), value.data_ptr() == x.ctypes.data, value.tensor_size_in_bytes()
    value.update_inplace(np.float32([5, 6, 7, 8]))
    yield x, np.asarray(value), outcome(value.update_inplace, np.float32([1]))
    yield ort_value(make(np.arange(4)[::2])), ort_value(make(np.array(True)))
    yield ort_value(ort.OrtValue.from_dlpack(x))
    yield ort.OrtValue.ortvalue_from_numpy_with_onnx_type(np.uint16([1]), 16).data_type()
    yield ort.OrtValue.ortvalue_from_shape_and_type([3, 1], np.int32).tensor_size_in_bytes()
    yield outcome(make, x, "cuda", 0), outcome(make, np.array(["text"]))
    values = {name: make(it) for name, it in feed().items()}
    yield [ort_value(it) for it in ort.InferenceSession(MAIN).run_with_ort_values(None, values)]


@on_both
def test_io_binding(ort, folder):
    session = ort.InferenceSession(MAIN)
    binding, x, i, twice = session.io_binding(), X.copy(), np.int64([1]), np.zeros((4, 2), "f")
    binding.bind_cpu_input("x", x)
    binding.bind_input("i", "cpu", 0, np.int64, i.shape, i.ctypes.data)
    yield outcome(session.run_with_iobinding, binding), outcome(binding.bind_cpu_input, "no", x)
    binding.bind_output("picked")
    binding.bind_output("twice", "cpu", 0, onnx.TensorProto.FLOAT, twice.shape, twice.ctypes.data)
    binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_shape_and_type([2, 2], np.float32))
    session.run_with_iobinding(binding)
    first, held = binding.copy_outputs_to_cpu(), binding.get_outputs()
    x += 10
    i[0] = 0
    binding.synchronize_inputs()
    session.run_with_iobinding(binding)
    yield first, twice, [ort_value(it) for it in held]

    binding.bind_cpu_input("x", X[:1])
    yield outcome(session.run_with_iobinding, binding)
    yield outcome(ort.InferenceSession(MAIN).run_with_iobinding, binding)

    binding.clear_binding_outputs()
    state = ort.OrtValue.ortvalue_from_numpy(X.copy())
    binding.bind_ortvalue_input("x", state)
    binding.bind_ortvalue_output("y", state)
    for _ in range(2):
        session.run_with_iobinding(binding)
    yield state.numpy()
    binding.clear_binding_inputs()
    yield outcome(session.run_with_iobinding, binding)


@on_both
def test_classes_maps_sequences_and_optionals(ort, folder):
    proto = model("""g (float[n, 2] x, seq(float[?]) items, optional(float[2]) maybe)
        => (string[n] label, seq(map(string, float)) named, seq(map(int64, float)) numbered,
            seq(float[?]) same, optional(float[2]) perhaps) {
        label, scores = ai.onnx.ml.LinearClassifier<classlabels_strings = ["pear", "apple"],
            coefficients = [1.0, 2.0, 3.0, 4.0], intercepts = [0.0, 0.5]>(x)
        named = ai.onnx.ml.ZipMap<classlabels_strings = ["pear", "apple"]>(scores)
        numbered = ai.onnx.ml.ZipMap<classlabels_int64s = [10, 9]>(scores)
        same = Identity(items)
        perhaps = Identity(maybe)
    }""")
    session = ort.InferenceSession(proto.SerializeToString())
    yield signature(session), session.get_modelmeta().version
    yield session.run(None, {"x": X, "items": []})
    yield session.run(None, {"x": X[:1], "items": [X[0], X[1, :1]], "maybe": X[0]})


@on_both
def test_strings(ort, folder):
    proto = model("""g (string[n, 1] text)
        => (string[?, 1] same, int64[n, 1] code, string[n, 1] name) {
        same = Identity(text)
        code = ai.onnx.ml.LabelEncoder<keys_strings = ["é", "nan"], values_int64s = [1, 2]>(text)
        name = ai.onnx.ml.LabelEncoder<keys_int64s = [1], values_strings = ["one"]>(code)
    }""")
    session = ort.InferenceSession(proto.SerializeToString())
    yield signature(session)
    mixed = np.array([["é"], [b"a"], [np.nan], [None], [5], [""]], object)
    for text in (
        [["é"], ["字"]],
        np.array([["a"], ["é"]]),
        mixed,
        mixed[:0],
        mixed[0],
        X[:, :1],
        "é",
    ):
        yield outcome(session.run, None, {"text": text})


@on_both
def test_inputs_without_ranks_and_labels_that_differ(ort, folder):
    text = """g (float[] any, float[n, k] x, float[n, k] y) => (float[] a, float[?, ?] b) {
        a = Neg(any) b = Concat<axis = 0>(x, y)
    }"""
    onnx.save(model(text), folder / "model.onnx")
    session = ort.InferenceSession(folder / "model.onnx")
    (folder / "model.onnx").unlink()
    yield signature(session)[0]
    for any_rank, y in (X, X), (np.array(5, "f"), X[:1]), (np.array(6, "f"), X):
        yield session.run(None, {"any": any_rank, "x": X, "y": y})


@on_both
def test_old_models_have_no_overridable_weights(ort, folder):
    text = "g (float[2] x, float[2] w) => (float[2] y) { y = Add(x, w) }"
    session = ort.InferenceSession(model(text, ["w"], ir_version=3).SerializeToString())
    yield signature(session), outcome(session.run, None, {"x": X[0], "w": X[0]})


@on_both
def test_the_backend(ort, folder):
    backend = importlib.import_module(f"{ort.__name__}.backend")
    yield backend.supports_device("CPU"), backend.supports_device("CUDA")
    yield backend.run(MAIN, list(feed().values()), "CPU")
