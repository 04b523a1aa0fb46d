"""What rounded weights cost a language model, and the samples that calibrate them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bench.host.deploy import build_key
from bench.host.environment import run
from bench.runtimes.arrays import Array
from bench.runtimes.decoders import Decoder, LanguageModel
from models.inputs.passages import calibration_ids, evaluation_ids

TOKENS = 256  # Of each passage and each sample.
SAMPLES = 16


def load_tokenizer(case: Path) -> Any:
    import transformers

    return transformers.AutoTokenizer.from_pretrained(case / "tokenizer")


def log_probabilities(decoder: Decoder, tokens: list[int]) -> Array:
    decoder.reset()
    logits = decoder.prepare(tokens)()[0]
    shifted = logits - logits.max(-1, keepdims=True)
    totals = np.exp(shifted).sum(-1, keepdims=True, dtype=np.float64)
    return np.asarray(shifted - np.log(totals).astype(np.float32))


def mean_divergences(
    reference: Decoder, decoders: Mapping[str, Decoder], tokenizer: Any
) -> dict[str, float]:
    """The KL divergence of each decoder's next token from the reference's, in nats."""
    found: dict[str, list[float]] = {name: [] for name in decoders}
    for tokens in evaluation_ids(tokenizer, TOKENS).tolist():
        expected = log_probabilities(reference, tokens)
        weights = np.exp(expected)
        for name, decoder in decoders.items():
            terms = weights * (expected - log_probabilities(decoder, tokens))
            found[name].append(float(terms.sum(dtype=np.float64)) / len(tokens))
    return {name: float(np.mean(values)) for name, values in found.items()}


def calibrated_int4(dnnc: Path, model: LanguageModel, folder: Path) -> Path:
    """The file that `dnnc quantize` writes. It is kept until dnnc or the model changes."""
    path = folder / f"{build_key(dnnc, model.path, [])[:16]}.onnx"
    if path.exists():
        return path
    folder.mkdir(parents=True, exist_ok=True)
    for old in folder.glob("*.onnx*"):
        old.unlink()
    ids = calibration_ids(load_tokenizer(model.path.parent), SAMPLES, TOKENS)
    samples = {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "position_ids": np.tile(np.arange(TOKENS), (SAMPLES, 1)),
    }
    flags = ["--weight-type", "int4", "--kv-cache", "--validate", "0", "--costliest", "0"]
    for name in model.inputs:
        np.save(folder / f"{name}.npy", samples[name])
        flags += ["-i", f"{name}={folder / name}.npy"]
    run([dnnc, "quantize", model.path, *flags, "-o", path])
    return path
