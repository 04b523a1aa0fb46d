"""One language model in each runtime. A decoder remembers the tokens that it has been fed.

No cache is copied outside its runtime, and whatever can be prepared before a run is.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from bench import BenchmarkError
from bench.runtimes.arrays import Array, aligned_array
from bench.runtimes.bundle_api import Bundle

# Runs the model, and returns its logits.
Step = Callable[[], Array]


@dataclass(frozen=True)
class LanguageModel:
    path: Path
    inputs: list[str]  # Without the past.
    pairs: dict[str, str]  # The present of each past.
    heads: int
    features: int
    words: int
    weight_bytes: int  # That a step reads: all but the tables that are only looked up.

    @staticmethod
    def read(path: Path) -> "LanguageModel":
        graph = onnx.load(path).graph
        pasts = [port for port in graph.input if port.name.startswith("past")]
        presents = [port.name for port in graph.output[1:]]
        if not pasts or len(pasts) != len(presents):
            raise BenchmarkError(f"{path} must return logits, and then a present for each past")
        _, heads, _, features = (dim.dim_value for dim in pasts[0].type.tensor_type.shape.dim)
        read_whole = {name for n in graph.node if n.op_type != "Gather" for name in n.input}
        return LanguageModel(
            path,
            [port.name for port in graph.input if port not in pasts],
            {past.name: present for past, present in zip(pasts, presents, strict=True)},
            heads,
            features,
            graph.output[0].type.tensor_type.shape.dim[-1].dim_value,
            sum(
                onnx.numpy_helper.to_array(w).nbytes
                for w in graph.initializer
                if w.name in read_whole
            ),
        )

    def cache_shape(self, length: int) -> tuple[int, ...]:
        return 1, self.heads, length, self.features

    def step_bytes(self, length: int) -> int:
        return self.weight_bytes + 4 * len(self.pairs) * self.heads * length * self.features


class Decoder:
    stored_bytes = 0  # Of its weights, if it has a file of its own for them.

    def __init__(self, model: LanguageModel, longest: int) -> None:
        self.model = model
        self.length = 0
        self._logits = aligned_array([longest * model.words], "float32")

    def reset(self) -> None:
        self.length = 0

    def prepare(self, tokens: list[int]) -> Step:
        """The step must be run once, before the next is prepared."""
        past, self.length = self.length, self.length + len(tokens)
        values = {
            "input_ids": np.array([tokens], np.int64),
            "attention_mask": np.ones((1, self.length), np.int64),
            "position_ids": np.arange(past, self.length, dtype=np.int64)[None],
        }
        logits = self._logits[: len(tokens) * self.model.words].reshape(1, len(tokens), -1)
        return self._prepare({name: values[name] for name in self.model.inputs}, past, logits)

    def _prepare(self, inputs: dict[str, Array], past: int, logits: Array) -> Step:
        raise NotImplementedError


class Dnnc(Decoder):
    def __init__(self, model: LanguageModel, longest: int, folder: Path, threads: int) -> None:
        super().__init__(model, longest)
        self._bundle = Bundle(folder, dict.fromkeys(model.inputs, (1, longest)), threads, longest)
        self.stored_bytes = (folder / "model.weights").stat().st_size

    def reset(self) -> None:
        super().reset()
        self._bundle.context.reset()

    def _prepare(self, inputs: dict[str, Array], past: int, logits: Array) -> Step:
        run = self._bundle.prepare(inputs, [logits])
        return lambda: run()[0]


def onnxruntime_session(model: LanguageModel, threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(str(model.path), options, ["CPUExecutionProvider"])


class OnnxRuntime(Decoder):
    """Hands each run's own outputs to the next."""

    def __init__(self, model: LanguageModel, longest: int, session: Any) -> None:
        super().__init__(model, longest)
        self._session = session
        self._cache: list[Array] = []

    def _prepare(self, inputs: dict[str, Array], past: int, logits: Array) -> Step:
        if not past:
            self._cache = [np.zeros(self.model.cache_shape(0), np.float32)] * len(self.model.pairs)
        return partial(self._run, inputs | dict(zip(self.model.pairs, self._cache, strict=True)))

    def _run(self, inputs: dict[str, Array]) -> Array:
        logits, *self._cache = self._session.run(None, inputs)
        return np.asarray(logits)


class SwappedCaches(Decoder):
    """Has two sets of buffers, which take turns as the past and the present."""

    def __init__(self, model: LanguageModel, longest: int) -> None:
        super().__init__(model, longest)
        count = int(np.prod(model.cache_shape(longest)))
        self._sets = [[aligned_array([count], "float32") for _ in model.pairs] for _ in range(2)]

    def _caches(self, past: int) -> tuple[dict[str, Array], dict[str, Array]]:
        def viewed(names: Any, buffers: list[Array], length: int) -> dict[str, Array]:
            shape = self.model.cache_shape(length)
            views = [buffer[: np.prod(shape)].reshape(shape) for buffer in buffers]
            return dict(zip(names, views, strict=True))

        self._sets.reverse()
        pairs = self.model.pairs
        return viewed(pairs, self._sets[0], past), viewed(
            pairs.values(), self._sets[1], self.length
        )


class BoundOnnxRuntime(SwappedCaches):
    def __init__(self, model: LanguageModel, longest: int, session: Any) -> None:
        super().__init__(model, longest)
        self._session = session

    def _prepare(self, inputs: dict[str, Array], past: int, logits: Array) -> Step:
        pasts, presents = self._caches(past)
        outputs = {self._session.get_outputs()[0].name: logits} | presents
        binding = self._session.io_binding()
        for bind, arrays in (binding.bind_input, inputs | pasts), (binding.bind_output, outputs):
            for name, array in arrays.items():
                bind(name, "cpu", 0, array.dtype.type, array.shape, array.ctypes.data)

        def step(kept_alive: object) -> Array:
            self._session.run_with_iobinding(binding)
            return logits

        return partial(step, inputs)


class OpenVino(SwappedCaches):
    def __init__(self, model: LanguageModel, longest: int, threads: int) -> None:
        import openvino

        super().__init__(model, longest)
        settings = {
            "INFERENCE_PRECISION_HINT": "f32",
            "PERFORMANCE_HINT": "LATENCY",
            "NUM_STREAMS": 1,
            "INFERENCE_NUM_THREADS": threads,
        }
        compiled = openvino.Core().compile_model(str(model.path), "CPU", settings)
        self._request = compiled.create_infer_request()
        self._tensor = openvino.Tensor

    def _prepare(self, inputs: dict[str, Array], past: int, logits: Array) -> Step:
        pasts, presents = self._caches(past)
        for name, array in (inputs | pasts | presents).items():
            self._request.set_tensor(name, self._tensor(array, shared_memory=array.size > 0))
        self._request.set_output_tensor(0, self._tensor(logits, shared_memory=True))

        def step(kept_alive: object) -> Array:
            self._request.infer(share_outputs=True)
            return logits

        return partial(step, inputs)


class LlamaCpp(Decoder):
    """With its default float16 cache. Like the others, it gives every token's logits."""

    def __init__(self, model: LanguageModel, longest: int, file: Path, threads: int) -> None:
        import llama_cpp

        super().__init__(model, longest)
        self._api = llama_cpp
        self._llama = llama_cpp.Llama(
            str(file),
            n_ctx=longest,
            n_threads=threads,
            n_threads_batch=threads,
            flash_attn=True,  # As in llama.cpp's own programs.
            verbose=False,
        )
        self._batch = llama_cpp.llama_batch_init(longest, 0, 1)
        self.stored_bytes = llama_cpp.llama_model_size(self._llama.model)

    def reset(self) -> None:
        super().reset()
        self._api.llama_memory_clear(self._api.llama_get_memory(self._llama.ctx), False)

    def _prepare(self, inputs: dict[str, Array], past: int, logits: Array) -> Step:
        batch, context = self._batch, self._llama.ctx
        batch.n_tokens = inputs["input_ids"].size
        for i, token in enumerate(inputs["input_ids"][0].tolist()):
            batch.token[i], batch.pos[i], batch.logits[i] = token, past + i, True
            batch.n_seq_id[i], batch.seq_id[i][0] = 1, 0

        def step() -> Array:
            if status := self._api.llama_decode(context, batch):
                raise BenchmarkError(f"llama.cpp's run ended with {status}")
            return np.ctypeslib.as_array(self._api.llama_get_logits(context), logits.shape)

        return step
