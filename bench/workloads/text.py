"""A scikit-learn pipeline of categories, TF-IDF and boosted trees, trained on made-up tickets."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

TERMS = 20_000
LEXICON = 60_000
TRAINING_ROWS = 3_000
CATEGORIES = {"city": 200, "plan": 5}

Columns = dict[str, NDArray[Any]]


def tickets(rows: int, seed: int) -> Columns:
    """Texts of about 60 words, which follow Zipf's law. One in ten ends with a word in Greek."""
    letters = np.random.default_rng(0).integers(ord("a"), ord("z") + 1, (LEXICON, 9), np.uint8)
    lexicon = [row.tobytes()[: 3 + i % 7].decode() for i, row in enumerate(letters)]
    shares = np.cumsum(1 / np.arange(1, LEXICON + 1))
    random = np.random.default_rng(seed)
    texts = []
    for length in 1 + random.lognormal(4, 0.5, rows).astype(int):
        words = [lexicon[i] for i in np.searchsorted(shares, shares[-1] * random.random(length))]
        texts.append(" ".join(words).capitalize() + (", Ευχαριστώ!" if length % 10 == 0 else "."))
    columns = {"text": texts} | {
        name: [f"{name} {i}" for i in random.integers(0, count, rows)]
        for name, count in CATEGORIES.items()
    }
    return {name: np.array(column, object).reshape(-1, 1) for name, column in columns.items()}


def pipeline_model() -> onnx.ModelProto:
    from skl2onnx import to_onnx
    from skl2onnx.common.data_types import StringTensorType
    from sklearn.compose import ColumnTransformer
    from sklearn.ensemble import GradientBoostingClassifier
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    columns = tickets(TRAINING_ROWS, seed=1)
    table = np.hstack(list(columns.values()))
    classes = [(text.count("e") > len(text) / 30) != (plan < "plan 2") for text, _, plan in table]
    words = TfidfVectorizer(max_features=TERMS)
    features = [("text", words, 0), ("categories", OneHotEncoder(handle_unknown="ignore"), [1, 2])]
    trees = GradientBoostingClassifier(max_depth=6, max_features=0.02, random_state=0)
    pipeline = make_pipeline(ColumnTransformer(features), trees).fit(table, np.array(classes, int))
    assert len(pipeline[0]["text"].vocabulary_) == TERMS
    model: onnx.ModelProto = to_onnx(
        pipeline,
        initial_types=[(name, StringTensorType([None, 1])) for name in columns],
        options={type(trees): {"zipmap": False}, type(words): {"locale": "C.UTF-8"}},
    )
    return model
