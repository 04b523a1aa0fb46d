"""ONNX Runtime's tools that rewrite a model. Each reads one file and writes another."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
from onnxruntime import quantization
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers import optimizer

from models.cases.folder import Tensors

# From a source, to a target, with examples of the inputs.
Tool = Callable[[Path, Path, Sequence[Tensors]], None]


def _save_session(level: str, source: Path, target: Path, _: Sequence[Tensors]) -> None:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    options.optimized_model_filepath = str(target)
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    onnxruntime.InferenceSession(str(source), options, providers=["CPUExecutionProvider"])


def _fuse(kind: str, source: Path, target: Path, _: Sequence[Tensors]) -> None:
    fused = optimizer.optimize_model(str(source), kind, opt_level=0)
    fused.save_model_to_file(str(target))


def _quantize_dynamically(source: Path, target: Path, _: Sequence[Tensors]) -> None:
    extra = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantization.quantize_dynamic(source, target, reduce_range=True, extra_options=extra)


class _Examples:
    def __init__(self, examples: Sequence[Tensors]) -> None:
        self.examples = iter(examples)

    def get_next(self) -> Tensors | None:
        return next(self.examples, None)


def _quantize_statically(
    form: str, source: Path, target: Path, examples: Sequence[Tensors]
) -> None:
    # With 7-bit weights, ONNX Runtime's products cannot saturate on any processor.
    quantization.quantize_static(
        source,
        target,
        _Examples(examples[:1]),
        quant_format=quantization.QuantFormat[form],
        activation_type=quantization.QuantType.QUInt8,
        reduce_range=True,
    )


def _quantize_weights(
    make: Callable[[onnx.ModelProto], Any], source: Path, target: Path, _: Sequence[Tensors]
) -> None:
    quantizer = make(onnx.load(source))
    quantizer.process()
    quantizer.model.save_model_to_file(str(target))


TOOLS: dict[str, Tool] = {
    "basic": partial(_save_session, "ORT_ENABLE_BASIC"),
    "extended": partial(_save_session, "ORT_ENABLE_EXTENDED"),
    **{kind: partial(_fuse, kind) for kind in ("bert", "gpt2", "bart", "t5", "clip", "unet")},
    "dynamic": _quantize_dynamically,
    "qdq": partial(_quantize_statically, "QDQ"),
    "qoperator": partial(_quantize_statically, "QOperator"),
    "nbits": partial(_quantize_weights, partial(MatMulNBitsQuantizer, block_size=32)),
    "bnb4": partial(_quantize_weights, partial(MatMulBnb4Quantizer, quant_type=1, block_size=64)),
}
