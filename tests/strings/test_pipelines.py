"""What skl2onnx writes for the usual steps of a pipeline."""

import numpy as np
import onnx
import pytest
from skl2onnx import to_onnx
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from support import check

TEXTS = ["The cat sat.", "A dog, a CAT!", "the café is open", "dog eats dog", "Open the door"]
TABLE = np.array(
    [[text, ["red", "teal", "?"][i % 3], "sml"[i % 2], i / 3] for i, text in enumerate(TEXTS)],
    object,
)
UNSEEN = np.array(
    [["", "?", "xl", 9], ["CAFÉ Ж\ncat sat", "", "m", -1], ["#", "red", "s", 0]], object
)


def columns(table):
    names = ["text", "colour", "size"]
    given = {name: table[:, [i]] for i, name in enumerate(names)}
    return given | {"amount": table[:, 3:].astype(np.float32)}


@pytest.mark.filterwarnings("ignore:The conversion of CountVectorizer")
def test_the_usual_steps(tmp_path):
    vectorizers = [
        (CountVectorizer(binary=True), {}),
        (CountVectorizer(analyzer="char", ngram_range=(1, 3)), {}),
        (CountVectorizer(lowercase=False), {"separators": [" ", "[.]", ",", "!"]}),
        (TfidfVectorizer(ngram_range=(1, 2), stop_words=["the", "is"], sublinear_tf=True), {}),
        (TfidfVectorizer(token_pattern=r"\b\w\w+\b", norm="l1"), {"keep_empty_string": True}),
    ]
    hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    steps = [
        *((f"text{i}", it, 0) for i, (it, _) in enumerate(vectorizers)),
        (
            "imputed",
            make_pipeline(SimpleImputer(missing_values="?", strategy="most_frequent"), hot),
            [1, 2],
        ),
        ("ordinal", OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1), [1, 2]),
        ("hashed", FeatureHasher(8, input_type="string", dtype=np.float32), [1, 2]),
        ("scaled", StandardScaler(), [3]),
    ]
    pipeline = make_pipeline(ColumnTransformer(steps), LogisticRegression())
    pipeline.fit(TABLE, ["cat", "pets", "shop", "pets", "shop"])
    options = {
        id(pipeline[0][f"text{i}"]): own | {"locale": "C.UTF-8"}
        for i, (_, own) in enumerate(vectorizers)
    }
    types = [
        (name, (FloatTensorType if name == "amount" else StringTensorType)([None, 1]))
        for name in columns(TABLE)
    ]
    options[LogisticRegression] = {"zipmap": False}
    model = to_onnx(pipeline, initial_types=types, options=options)
    (classifier,) = (it for it in model.graph.node if it.op_type == "LinearClassifier")
    model.graph.output.append(onnx.helper.make_empty_tensor_value_info(classifier.input[0]))
    check(tmp_path, model, columns(TABLE), columns(UNSEEN), columns(UNSEEN[:1]))
