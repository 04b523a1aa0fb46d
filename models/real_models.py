"""Writes real models exactly as their exporter or publisher wrote them, for `dnnc verify`.

Each gets two sets of real inputs of different sizes, with ONNX Runtime's outputs.
"""

import argparse
import importlib
from functools import partial
from pathlib import Path

DEFAULT_FOLDER = Path(__file__).parent / "zoo" / "real"

# The module that holds each model's `write_NAME`. Only those in use are imported: they are slow.
MODULES = {
    "minilm": "real_published",
    "piper": "real_published",
    "silero_vad": "real_published",
    "distilgpt2": "real_decoders",
    "smollm2": "real_decoders",
    "vit": "real_transformers",
    "detr": "real_transformers",
    "whisper_encoder": "real_transformers",
    "whisper_decoder": "real_transformers",
    "keras_cnn": "real_trained",
    "keras_lstm": "real_trained",
    "random_forest": "real_trained",
}


def ensure_case(name: str, folder: Path = DEFAULT_FOLDER) -> None:
    from case_folder import create_once

    create_once(folder / name, partial(_write_case, name))


def _write_case(name: str, folder: Path) -> None:
    getattr(importlib.import_module(MODULES[name]), f"write_{name}")(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="names: " + " ".join(MODULES))
    parser.add_argument("names", nargs="*", metavar="NAME", help="by default, all")
    parser.add_argument("-o", dest="folder", type=Path, default=DEFAULT_FOLDER, metavar="DIR")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in MODULES]:
        parser.error(f"no model named {', '.join(unknown)}; choose from {', '.join(MODULES)}")

    for name in options.names or MODULES:
        ensure_case(name, options.folder)


if __name__ == "__main__":
    main()
