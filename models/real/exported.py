"""Real models from `transformers`, exported by PyTorch under the customary input names."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from models.cases.folder import Array, Tensors, write_data_sets
from models.cases.torch_export import TensorsOnly, export
from models.inputs import speech
from models.inputs.samples import SENTENCES, photograph

DETR = "facebook/detr-resnet-50"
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


def _image_inputs(prepare: Any, indices: list[int]) -> Tensors:
    prepared = prepare([photograph(index) for index in indices], return_tensors="pt")
    names = [name for name in ("pixel_values", "pixel_mask") if name in prepared]
    return {name: prepared[name].contiguous().numpy() for name in names}


def _spectrograms(sentences: tuple[str, ...]) -> Array:
    extract = transformers.AutoFeatureExtractor.from_pretrained(WHISPER)
    clips = [speech.speak(sentence, extract.sampling_rate) for sentence in sentences]
    features = extract(clips, sampling_rate=extract.sampling_rate, return_tensors="np")
    return np.asarray(features.input_features)
