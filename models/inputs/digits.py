"""scikit-learn's bundled handwritten digits (E. Alpaydin and C. Kaynak, 1998, CC BY 4.0)."""

from typing import NamedTuple

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from models.cases.folder import Array


class Digits(NamedTuple):
    images: Array  # float32 [N, 1, 8, 8]; 0 is paper and 1 is ink
    labels: Array  # int64 [N]


def load_split() -> tuple[Digits, Digits]:
    """Returns the training digits and the held-out fifth, the same on every call."""
    data = load_digits()
    images = (data.images[:, np.newaxis] / 16).astype(np.float32)
    labels = data.target.astype(np.int64)
    training, held_out = train_test_split(
        np.arange(len(labels)), test_size=0.2, stratify=labels, random_state=0
    )
    return Digits(images[training], labels[training]), Digits(images[held_out], labels[held_out])
