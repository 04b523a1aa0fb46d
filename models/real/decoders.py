"""Language models from `transformers` with a KV cache, each with its tokenizer beside it."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from models.cases.folder import Array, run_reference, write_data_sets
from models.cases.torch_export import TensorsOnly, export
from models.inputs.samples import tokenised_paragraphs

DISTILGPT2 = "distilbert/distilgpt2"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"

BATCH_AND_SEQUENCE = {0: "batch", 1: "sequence"}


def write_distilgpt2(folder: Path) -> None:
    _write_language_model(folder, DISTILGPT2)


def write_smollm2(folder: Path) -> None:
    _write_language_model(folder, SMOLLM2)


def _write_language_model(folder: Path, repository: str) -> None:
    model = transformers.AutoModelForCausalLM.from_pretrained(repository, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    tokenizer.save_pretrained(folder / "tokenizer")
    config = model.config
    layers = range(config.num_hidden_layers)
    slots = [f"{layer}.{part}" for layer in layers for part in ("key", "value")]
    cached_heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    features = config.hidden_size // config.num_attention_heads

    def inputs(batch: int, past: int, new: int) -> dict[str, Array]:
        """The `new` tokens that follow the first `past` of a text, with a cache of zeros."""
        ids = tokenised_paragraphs(tokenizer, batch, past + new)["input_ids"]
        cache_shape = (batch, cached_heads, past, features)
        return {
            "input_ids": ids[:, past:].copy(),
            "attention_mask": np.ones_like(ids),
            "position_ids": np.tile(np.arange(past, past + new, dtype=np.int64), (batch, 1)),
            **{f"past_key_values.{slot}": np.zeros(cache_shape, np.float32) for slot in slots},
        }

    symbolic = {
        "input_ids": BATCH_AND_SEQUENCE,
        "attention_mask": {0: "batch", 1: "total_sequence"},
        "position_ids": BATCH_AND_SEQUENCE,
        **{f"past_key_values.{slot}": {0: "batch", 2: "past_sequence"} for slot in slots},
    }
    outputs = ["logits", *(f"present.{slot}" for slot in slots)]
    export(TensorsOnly(model, _step_with_cache), folder, inputs(2, 5, 3), outputs, symbolic)

    # The two uses of a cache: a prompt with none yet, and one more token after a prompt.
    prompt = inputs(batch=1, past=0, new=9)
    earlier = run_reference(folder, inputs(batch=2, past=0, new=13))
    cache = {f"past_key_values.{slot}": earlier[f"present.{slot}"] for slot in slots}
    write_data_sets(folder, [prompt, inputs(batch=2, past=13, new=1) | cache])


def _step_with_cache(model: Any, ids: Any, mask: Any, positions: Any, *past: Any) -> Any:
    cache = transformers.DynamicCache()
    for layer, (key, value) in enumerate(zip(past[::2], past[1::2], strict=True)):
        cache.update(key, value, layer)
    result = model(ids, attention_mask=mask, position_ids=positions, past_key_values=cache)
    present = [part for layer in cache.layers for part in (layer.keys, layer.values)]
    return result.logits, *present
