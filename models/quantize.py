"""Quantises zoo models with ONNX Runtime's tools, as their users would, into zoo/NAME_FORM/."""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

from onnxruntime import quantization

from case_folder import MODEL_FILE, Tensors, create_once, write_data_sets
from zoo import DEFAULT_FOLDER, NETWORKS, ensure_case

# int8 is what ONNX Runtime recommends: QDQ for a CNN, and dynamic quantisation for a transformer.
FORMS = ("int8", "qdq", "qdq_signed", "qoperator", "dynamic")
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


def ensure_quantized(name: str, form: str = "int8", zoo: Path = DEFAULT_FOLDER) -> Path:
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", default=DEFAULT_NAMES)
    parser.add_argument("--form", choices=FORMS, default="int8")
    parser.add_argument("-o", dest="zoo", type=Path, default=DEFAULT_FOLDER, metavar="DIR")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in NETWORKS]:
        parser.error(f"no model named {', '.join(unknown)}; choose from {', '.join(NETWORKS)}")
    for name in options.names:
        ensure_quantized(name, options.form, options.zoo)


if __name__ == "__main__":
    main()
