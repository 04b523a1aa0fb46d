"""Real models whose publishers ship an ONNX file, which is copied byte for byte."""

import importlib.metadata
import shutil
from pathlib import Path

import numpy as np
import transformers
from huggingface_hub import hf_hub_download

from models.cases.folder import MODEL_FILE, Tensors, run_reference, write_data_sets
from models.inputs import speech
from models.inputs.samples import SENTENCES


def write_minilm(folder: Path) -> None:
    repository = "Xenova/all-MiniLM-L6-v2"
    shutil.copyfile(hf_hub_download(repository, "onnx/model.onnx"), folder / MODEL_FILE)
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    batches = [list(SENTENCES[:1]), list(SENTENCES[1:4])]  # The second needs padding.
    write_data_sets(
        folder, [tokenizer(batch, padding=True, return_tensors="np") for batch in batches]
    )


def write_piper(folder: Path) -> None:
    shutil.copyfile(speech.voice_path(), folder / MODEL_FILE)
    write_data_sets(folder, [_piper_inputs("Hello, world."), _piper_inputs(SENTENCES[0])])


def write_silero_vad(folder: Path) -> None:
    package = importlib.metadata.distribution("silero-vad")
    published = package.locate_file("silero_vad/data/silero_vad.onnx")
    shutil.copyfile(str(published), folder / MODEL_FILE)
    # Each sample rate takes its own branch of the model's outer If.
    write_data_sets(folder, [_vad_inputs(folder, 16000, 1), _vad_inputs(folder, 8000, 3)])


def _piper_inputs(sentence: str) -> Tensors:
    ids = speech.phoneme_ids(sentence)
    return {
        "input": ids[np.newaxis],
        "input_lengths": np.array([len(ids)], np.int64),
        # Noise, slowness and duration noise. Without noise the random operators have no effect.
        "scales": np.array([0, 1, 0], np.float32),
    }


def _vad_inputs(folder: Path, rate: int, batch: int) -> Tensors:
    """Returns the second window of each clip, with the state that the first one leaves."""
    hop, context = rate * 32 // 1000, rate * 4 // 1000
    clips = [speech.speak(sentence, rate) for sentence in SENTENCES[:batch]]

    def window(index: int) -> Tensors:
        start = index * hop
        audio = np.stack([clip[start : start + context + hop] for clip in clips])
        return {"input": audio, "sr": np.array(rate, np.int64)}

    first = run_reference(folder, {**window(0), "state": np.zeros((2, batch, 128), np.float32)})
    return {**window(1), "state": first["stateN"]}
