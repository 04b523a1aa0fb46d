"""Which module writes each real model, and where."""

import importlib
from functools import partial
from pathlib import Path

from models import ZOO
from models.cases.folder import create_once

DEFAULT_FOLDER = ZOO / "real"

# The module that holds each model's `write_NAME`. Only those in use are imported: they are slow.
MODULES = {
    "minilm": "published",
    "piper": "published",
    "silero_vad": "published",
    "distilgpt2": "decoders",
    "smollm2": "decoders",
    "vit": "exported",
    "detr": "exported",
    "whisper_encoder": "exported",
    "whisper_decoder": "exported",
    "keras_cnn": "trained",
    "keras_lstm": "trained",
    "random_forest": "trained",
}


def ensure_case(name: str, parent: Path = DEFAULT_FOLDER) -> Path:
    """Returns the model's folder, written first if need be."""
    create_once(parent / name, partial(_write_case, name))
    return parent / name


def _write_case(name: str, folder: Path) -> None:
    module = importlib.import_module(f"models.real.{MODULES[name]}")
    getattr(module, f"write_{name}")(folder)
