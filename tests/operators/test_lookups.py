"""Encoders and n-gram counts, whose work must not grow with their tables."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest
from many_nodes import Model
from onnx import numpy_helper
from support import normal

ML = "ai.onnx.ml"
on_both_targets = pytest.mark.parametrize("target", ["cpu", "opencl"])


def encoded(x: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """The position of the last equal key, or -1."""
    positions = {key if key == key else "nan": at for at, key in enumerate(keys.tolist())}
    return np.array([positions.get(key if key == key else "nan", -1) for key in x.tolist()])


@on_both_targets
def test_label_encoder_finds_the_last_equal_key(tmp_path: Path, target: str) -> None:
    random = np.random.default_rng(0)
    limits = np.iinfo(np.int64)
    special = np.array([np.nan, -0.0, np.inf, 1.5, -np.nan, 1.5, -np.inf])
    tables = [
        np.append(random.integers(limits.min, limits.max, 30000), [0, limits.min, limits.max]),
        np.arange(-2000, 2000) << 50,
        random.integers(-3000, 3000, 5000).astype(np.int32),
        np.array([-7], np.int16),
        np.append(normal(3000), special).astype(np.float32),
        special,
        np.array([2.5], np.float32),
    ]
    model = Model(20, {ML: 4})
    expected = []
    for keys in tables:
        x = np.concatenate([keys, keys + 1, -keys, np.zeros_like(keys)])
        model.output(
            "LabelEncoder",
            model.input(x, [f"n{len(expected)}"]),
            domain=ML,
            keys_tensor=numpy_helper.from_array(keys),
            values_int64s=list(range(len(keys))),
        )
        expected.append(encoded(x, keys))
    model.check(tmp_path, expected, ["-t", target])


def vocabulary(terms: int) -> dict[str, Any]:
    """As many words as pairs and as triples, whose columns are shuffled and have gaps."""
    random = np.random.default_rng(0)
    pool: list[int] = []
    for length in (1, 2, 3):
        side = int((2 * terms) ** (1 / length)) + 1
        codes = random.choice(side**length, terms, replace=False)
        pool += (np.stack(np.unravel_index(codes, [side] * length), 1) - 2).ravel().tolist()
    return {
        "pool_int64s": pool,
        "ngram_counts": [0, terms, 3 * terms],
        "ngram_indexes": random.permutation(4 * terms)[: 3 * terms].tolist(),
    }


def test_n_grams_of_a_large_pool(tmp_path: Path) -> None:
    model = Model(20)
    tokens = model.input(np.random.default_rng(0).integers(-4, 25, (3, 300)), ["n", "words"])
    for mode, shortest, longest, skips in (("TF", 1, 3, 2), ("IDF", 2, 2, 400), ("TFIDF", 3, 3, 0)):
        model.output(
            "TfIdfVectorizer",
            tokens,
            mode=mode,
            min_gram_length=shortest,
            max_gram_length=longest,
            max_skip_count=skips,
            **vocabulary(3000),
        )
    model.check(tmp_path)


@on_both_targets
def test_n_grams_that_repeat_or_share_a_column(tmp_path: Path, target: str) -> None:
    model = Model(20)
    tokens = model.input(np.array([5, 6, 5, 6, 9, 5]))
    for mode, shortest in (("TFIDF", 1), ("IDF", 1), ("TF", 3)):
        model.output(
            "TfIdfVectorizer",
            tokens,
            mode=mode,
            min_gram_length=shortest,
            max_gram_length=3,
            max_skip_count=0,
            pool_int64s=[5, 6, 5, 5, 6],
            ngram_counts=[0, 3],
            ngram_indexes=[0, 2, 3, 2],
            weights=[1.0, 10.0, 100.0, 1000.0],
        )
    expected = np.array([[3, 0, 2020, 300], [1, 0, 1010, 100], [0, 0, 0, 0]], np.float32)
    model.check(tmp_path, list(expected), ["-t", target])


def test_work_does_not_grow_with_a_table(tmp_path: Path) -> None:
    model = Model(20, {ML: 4})
    tokens = model.input(np.arange(1000))
    keys = list(range(0, 90000, 3))
    model.output("LabelEncoder", tokens, domain=ML, keys_int64s=keys, values_int64s=keys)
    lengths = {"min_gram_length": 1, "max_gram_length": 3, "max_skip_count": 0}
    model.output("TfIdfVectorizer", tokens, mode="TF", **lengths, **vocabulary(7000))
    assert model.flops(tmp_path) < 100 * 1000
