"""The zoo's networks as ONNX Runtime's tools quantise them."""

from functools import partial
from pathlib import Path
from typing import Any

from onnxruntime import quantization

from models import ZOO
from models.cases.folder import MODEL_FILE, Tensors, create_once, write_data_sets
from models.networks.cases import ensure_case
from models.networks.catalog import NETWORKS

DEFAULT_NAMES = ("resnet50", "mobilenet_v2", "minilm")
TRANSFORMERS = ("minilm", "vit_b16")
CALIBRATION_SAMPLES = 8


class _Samples:
    def __init__(self, batch: Tensors) -> None:
        self._samples = (
            {name: array[i : i + 1] for name, array in batch.items()}
            for i in range(CALIBRATION_SAMPLES)
        )

    def get_next(self) -> Tensors | None:
        return next(self._samples, None)


def ensure_quantized(name: str, form: str = "int8", zoo: Path = ZOO) -> Path:
    folder = zoo / f"{name}_{form}"
    create_once(folder, partial(_write_case, name, form, zoo))
    return folder


def _write_case(name: str, form: str, zoo: Path, folder: Path) -> None:
    source = ensure_case(name, 1, zoo) / MODEL_FILE
    options: dict[str, Any] = {"per_channel": True, "weight_type": quantization.QuantType.QInt8}
    if form == "dynamic" or (form == "int8" and name in TRANSFORMERS):
        quantization.quantize_dynamic(source, folder / MODEL_FILE, **options)
    else:
        formats, types = quantization.QuantFormat, quantization.QuantType
        quantization.quantize_static(
            source,
            folder / MODEL_FILE,
            _Samples(NETWORKS[name].make_inputs(CALIBRATION_SAMPLES)),
            quant_format=formats.QOperator if form == "qoperator" else formats.QDQ,
            activation_type=types.QInt8 if form == "qdq_signed" else types.QUInt8,
            **options,
        )
    write_data_sets(folder, [NETWORKS[name].make_inputs(1)], is_quantized=True)
