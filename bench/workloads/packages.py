"""Programs that use packages which use ONNX Runtime. Neither they nor the packages know of dnnc.

Each has a function that writes its inputs to a folder, and one that starts the package and returns
the call to time. Every model comes with its package or from the Hugging Face cache, and the
packages are called so that they fetch nothing.
"""

import json
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from models import ROOT
from models.inputs.samples import SENTENCES

Results = tuple[Any, list[Any]]
"""What must be equal, and arrays that must be close."""
Call = Callable[[], Results]

SPEECH_RATE = 16000


def write_page(folder: Path) -> None:
    from PIL import Image, ImageDraw, ImageFont

    page = Image.new("RGB", (1100, 736), "white")
    font = ImageFont.load_default(26)
    for line, sentence in enumerate(SENTENCES):
        ImageDraw.Draw(page).text((30, 50 + 80 * line), sentence, "black", font)
    page.save(folder / "page.png")


def read_text(folder: Path) -> Call:
    import rapidocr

    # Without these paths it would download whatever it finds missing or changed.
    models = Path(rapidocr.__file__).with_name("models")
    paths = {
        f"{task}.model_path": str(next(models.glob(f"*_{task.lower()}_*.onnx")))
        for task in ("Det", "Cls", "Rec")
    }
    engine = rapidocr.RapidOCR(params=paths | {"Rec.rec_keys_path": os.devnull})

    def call() -> Results:
        found = engine(folder / "page.png")
        return (found.txts, found.boxes.tolist()), [np.array(found.scores)]

    return call


def copy_files(folder: Path) -> None:
    for place in "docs", "examples", "scripts", "integration", "python/dnnc", "compiler/support":
        for path in sorted(it for it in (ROOT / place).iterdir() if it.is_file())[:12]:
            shutil.copyfile(path, folder / f"{Path(place).name}-{path.name}")


def identify_files(folder: Path) -> Call:
    import magika

    engine, paths = magika.Magika(), sorted(folder.iterdir())

    def call() -> Results:
        found = engine.identify_paths(paths)
        return [str(it.output.label) for it in found], [np.array([it.score for it in found])]

    return call


def find_voice(folder: Path) -> None:
    from models.inputs import speech

    (folder / "voice.json").write_text(json.dumps([str(it) for it in speech.voice_files()]))


def speak(folder: Path) -> Call:
    import piper

    voice = piper.PiperVoice.load(*json.loads((folder / "voice.json").read_text()))
    # The two runtimes draw other random numbers.
    without_noise = piper.SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0)

    def call() -> Results:
        chunks = list(voice.synthesize(" ".join(SENTENCES[:2]), without_noise))
        return [it.phoneme_ids for it in chunks], [it.audio_float_array for it in chunks]

    return call


def write_speech(folder: Path) -> None:
    from models.inputs import speech

    pause = np.zeros(3 * SPEECH_RATE, np.float32)
    parts = [part for text in SENTENCES for part in (speech.speak(text, SPEECH_RATE), pause)]
    np.save(folder / "speech.npy", np.concatenate(parts))


def find_speech(folder: Path) -> Call:
    from faster_whisper import vad

    audio = np.load(folder / "speech.npy")
    return lambda: (vad.get_speech_timestamps(audio), [])


@dataclass(frozen=True)
class Program:
    task: str
    write_inputs: Callable[[Path], None]
    start: Callable[[Path], Call]


# By the name on PyPI.
PROGRAMS = {
    "rapidocr": Program("Reads a page of eight lines", write_page, read_text),
    "magika": Program("Tells the types of some fifty files", copy_files, identify_files),
    "piper-tts": Program("Speaks two sentences", find_voice, speak),
    "faster-whisper": Program(
        "Finds the speech in about a minute of sound", write_speech, find_speech
    ),
}
