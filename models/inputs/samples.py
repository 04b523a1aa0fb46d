"""Real inputs for the models: photographs and text.

scikit-image is imported where it is used, so that a zoo that is already written needs none.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from models.cases.folder import Array

IMAGE_SIDE = 224

# Those that scikit-image installs with itself, so nothing is fetched. The first shows a cat.
PHOTOGRAPHS = (
    "chelsea",
    "coffee",
    "astronaut",
    "rocket",
    "stereo_motorcycle",
    "hubble_deep_field",
    "immunohistochemistry",
    "retina",
)

SENTENCES = (
    "The cat slept on the warm windowsill all afternoon.",
    "A compiler turns a program into instructions that a processor can run.",
    "Heavy rain closed the mountain road, so we took the night train to the coast instead.",
    "She ground the beans and made two cups of coffee.",
    "The rocket left the launch pad shortly after dawn.",
    "Most of the galaxies in this picture are too faint to see from the ground.",
    "He repaired the old motorcycle in his garage over the winter.",
    "Please send the report before the meeting on Thursday.",
)


def photograph(index: int) -> Array:
    """Returns uint8 RGB [height, width, 3] at the original size. Indices wrap around."""
    import skimage.data

    loaded = getattr(skimage.data, PHOTOGRAPHS[index % len(PHOTOGRAPHS)])()
    return np.asarray(loaded[0] if isinstance(loaded, tuple) else loaded)


def square_photographs(batch: int) -> Array:
    """Returns the photographs' central squares as float32 [batch, 224, 224, 3] from 0 to 1."""
    return np.stack([_central_square(photograph(index)) for index in range(batch)])


def imagenet_photographs(batch: int) -> Array:
    """Returns photographs standardised with ImageNet's statistics, channels first."""
    return _standardised(square_photographs(batch))


def imagenet_crops(indices: Iterable[int], each: int) -> Array:
    """Likewise, for `each` random parts of each of these photographs."""
    generator = np.random.default_rng(0)
    crops = []
    for image in map(photograph, indices):
        for share in generator.uniform(0.5, 1, each):
            side = int(share * min(image.shape[:2]))
            top, left = (generator.integers(extent - side + 1) for extent in image.shape[:2])
            crops.append(_central_square(image[top : top + side, left : left + side]))
    return _standardised(np.stack(crops))


def _standardised(images: Array) -> Array:
    mean = np.array([0.485, 0.456, 0.406], np.float32)
    deviation = np.array([0.229, 0.224, 0.225], np.float32)
    return channels_first((images - mean) / deviation)


def signed_photographs(batch: int) -> Array:
    """Returns photographs from -1 to 1, as Google's models expect, channels last."""
    return np.asarray(square_photographs(batch) * 2 - 1)


def channels_first(images: Array) -> Array:
    return np.ascontiguousarray(images.transpose(0, 3, 1, 2))


def tokenised_paragraphs(tokenizer: Any, batch: int, tokens: int) -> dict[str, Array]:
    """Returns `batch` different paragraphs, each cut to exactly `tokens` tokens."""
    paragraphs = [
        " ".join(SENTENCES[(first + offset) % len(SENTENCES)] for offset in range(tokens))
        for first in range(batch)
    ]
    return dict(tokenizer(paragraphs, truncation=True, max_length=tokens, return_tensors="np"))


def _central_square(image: Array) -> Array:
    import skimage.transform

    height, width, _ = image.shape
    side = min(height, width)
    top, left = (height - side) // 2, (width - side) // 2
    square = image[top : top + side, left : left + side]
    resized = skimage.transform.resize(square, (IMAGE_SIDE, IMAGE_SIDE), anti_aliasing=True)
    return np.asarray(resized, np.float32)
