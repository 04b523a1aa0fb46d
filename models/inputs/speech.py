"""Speech for the audio models, spoken by a Piper voice so that no recording has to be fetched."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import piper
import scipy.signal
from huggingface_hub import hf_hub_download

from models.cases.folder import Array

VOICES = "rhasspy/piper-voices"
VOICE_FILE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def voice_path() -> Path:
    return Path(hf_hub_download(VOICES, VOICE_FILE))


def voice_files() -> tuple[Path, Path]:
    """The model and its settings."""
    return voice_path(), Path(hf_hub_download(VOICES, f"{VOICE_FILE}.json"))


def phoneme_ids(sentence: str) -> Array:
    (phonemes,) = _voice().phonemize(sentence)
    return np.array(_voice().phonemes_to_ids(phonemes), np.int64)


def speak(sentence: str, rate: int) -> Array:
    """Returns float32 samples at `rate` per second, the same on every call."""
    without_noise = piper.SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0)
    (chunk,) = _voice().synthesize(sentence, without_noise)
    resampled = scipy.signal.resample_poly(chunk.audio_float_array, rate, chunk.sample_rate)
    return np.asarray(resampled, np.float32)


@cache
def _voice() -> Any:
    return piper.PiperVoice.load(*voice_files())
