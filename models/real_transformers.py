"""Real models from `transformers`, exported by PyTorch under the customary input names."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

import speech
from case_folder import Array, Tensors, run_reference, write_data_sets
from samples import SENTENCES, photograph, tokenised_paragraphs
from torch_export import TensorsOnly, export

DETR = "facebook/detr-resnet-50"
DISTILGPT2 = "distilbert/distilgpt2"
VIT = "google/vit-base-patch16-224"
WHISPER = "openai/whisper-tiny"

BATCH = {0: "batch"}
BATCH_AND_SEQUENCE = {0: "batch", 1: "sequence"}


def write_vit(folder: Path) -> None:
    model = transformers.ViTForImageClassification.from_pretrained(VIT)
    prepare = transformers.AutoImageProcessor.from_pretrained(VIT)
    data_sets = [_image_inputs(prepare, [0]), _image_inputs(prepare, [1, 2])]
    module = TensorsOnly(model, lambda vit, pixels: vit(pixels).logits)
    export(module, folder, data_sets[1], ["logits"], {"pixel_values": BATCH})
    write_data_sets(folder, data_sets)


def write_detr(folder: Path) -> None:
    def detect(detr: Any, pixels: Any, mask: Any) -> Any:
        result = detr(pixel_values=pixels, pixel_mask=mask)
        return result.logits, result.pred_boxes

    model = transformers.DetrForObjectDetection.from_pretrained(DETR)
    # Unresized, the photographs differ in size, so the batch of two has a real padding mask.
    prepare = transformers.AutoImageProcessor.from_pretrained(DETR, do_resize=False)
    data_sets = [_image_inputs(prepare, [0]), _image_inputs(prepare, [1, 2])]
    symbolic = {
        "pixel_values": {0: "batch", 2: "height", 3: "width"},
        "pixel_mask": {0: "batch", 1: "height", 2: "width"},
    }
    export(TensorsOnly(model, detect), folder, data_sets[1], ["logits", "pred_boxes"], symbolic)
    write_data_sets(folder, data_sets)


def write_whisper_encoder(folder: Path) -> None:
    encoder = transformers.WhisperModel.from_pretrained(WHISPER).encoder
    data_sets = [{"input_features": _spectrograms(s)} for s in (SENTENCES[:1], SENTENCES[1:3])]
    module = TensorsOnly(encoder, lambda model, features: model(features).last_hidden_state)
    export(module, folder, data_sets[1], ["last_hidden_state"], {"input_features": BATCH})
    write_data_sets(folder, data_sets)


def write_whisper_decoder(folder: Path) -> None:
    def decode(whisper: Any, ids: Any, encoded: Any) -> Any:
        return whisper(decoder_input_ids=ids, encoder_outputs=(encoded,), use_cache=False).logits

    model = transformers.WhisperForConditionalGeneration.from_pretrained(WHISPER)
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        WHISPER, language="english", task="transcribe"
    )

    def inputs(sentences: tuple[str, ...], tokens: int) -> Tensors:
        """The encoded speech, and the start of its transcript."""
        with torch.no_grad():
            encoded = model.model.encoder(torch.from_numpy(_spectrograms(sentences)))
        ids = [tokenizer.encode(f" {sentence}")[:tokens] for sentence in sentences]
        return {"input_ids": np.array(ids, np.int64), "encoder_hidden_states": encoded[0].numpy()}

    data_sets = [inputs(SENTENCES[:1], 6), inputs(SENTENCES[1:3], 11)]
    symbolic = {"input_ids": BATCH_AND_SEQUENCE, "encoder_hidden_states": BATCH}
    export(TensorsOnly(model, decode), folder, data_sets[1], ["logits"], symbolic)
    write_data_sets(folder, data_sets)


def write_distilgpt2(folder: Path) -> None:
    model = transformers.AutoModelForCausalLM.from_pretrained(DISTILGPT2)
    tokenizer = transformers.AutoTokenizer.from_pretrained(DISTILGPT2)
    config = model.config
    slots = [f"{layer}.{part}" for layer in range(config.n_layer) for part in ("key", "value")]

    def inputs(batch: int, past: int, new: int) -> dict[str, Array]:
        """The `new` tokens that follow the first `past` of a text, with a cache of zeros."""
        ids = tokenised_paragraphs(tokenizer, batch, past + new)["input_ids"]
        cache_shape = (batch, config.n_head, past, config.n_embd // config.n_head)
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


def _image_inputs(prepare: Any, indices: list[int]) -> Tensors:
    prepared = prepare([photograph(index) for index in indices], return_tensors="pt")
    names = [name for name in ("pixel_values", "pixel_mask") if name in prepared]
    return {name: prepared[name].contiguous().numpy() for name in names}


def _spectrograms(sentences: tuple[str, ...]) -> Array:
    extract = transformers.AutoFeatureExtractor.from_pretrained(WHISPER)
    clips = [speech.speak(sentence, extract.sampling_rate) for sentence in sentences]
    features = extract(clips, sampling_rate=extract.sampling_rate, return_tensors="np")
    return np.asarray(features.input_features)
