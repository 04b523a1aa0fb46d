"""The classical models and their preprocessing, against ONNX Runtime."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from many_nodes import Model
from onnx import helper, numpy_helper
from support import check, dnnc, make_model, normal

ML = "ai.onnx.ml"


def reals(count: int, seed: int = 0) -> list[float]:
    return [float(value) for value in normal(count, seed=seed)]


def trees(prefix: str, targets: list[int]) -> dict[str, Any]:
    """Six stumps, one for each kind of comparison, and a tree that is only a leaf."""
    modes = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]
    leaves = [(tree, node) for tree in range(6) for node in (1, 2)] + [(6, 0)]
    votes = [(*leaf, target) for leaf in leaves for target in targets]
    return {
        "nodes_treeids": [tree for tree in range(6) for _ in range(3)] + [6],
        "nodes_nodeids": [0, 1, 2] * 6 + [0],
        "nodes_modes": [m for mode in modes for m in (f"BRANCH_{mode}", "LEAF", "LEAF")] + ["LEAF"],
        "nodes_featureids": [0, 0, 0, 1, 0, 0, 2, 0, 0] * 2 + [0],
        "nodes_values": [1.0] * 19,
        "nodes_truenodeids": [1, 0, 0] * 6 + [0],
        "nodes_falsenodeids": [2, 0, 0] * 6 + [0],
        "nodes_missing_value_tracks_true": [1, 0, 0, 0, 0, 0] * 3 + [0],
        f"{prefix}_treeids": [vote[0] for vote in votes],
        f"{prefix}_nodeids": [vote[1] for vote in votes],
        f"{prefix}_ids": [vote[2] for vote in votes],
        f"{prefix}_weights": reals(len(votes)),
    }


def test_trees(tmp_path: Path) -> None:
    model = Model(21, {ML: 3})
    x = model.input(
        np.random.default_rng(0).choice([0, 1, 2, np.nan], (40, 3)).astype(np.float32), ["n", 3]
    )
    for aggregate in ("SUM", "AVERAGE", "MIN", "MAX"):
        attributes = trees("target", [0, 1]) | {"n_targets": 2, "base_values": reals(2)}
        model.output(
            "TreeEnsembleRegressor", x, domain=ML, aggregate_function=aggregate, **attributes
        )
    for labels, targets, transform in (
        ([4, 7], [0], "LOGISTIC"),
        ([4, 7], [0], "NONE"),
        ([1, 5, 2], [0, 1, 2], "SOFTMAX"),
    ):
        attributes = trees("class", targets) | {"classlabels_int64s": labels}
        model.output(
            "TreeEnsembleClassifier", x, count=2, domain=ML, post_transform=transform, **attributes
        )
    model.check(tmp_path)


def test_linear_models_and_support_vectors(tmp_path: Path) -> None:
    model = Model(21, {ML: 3})
    x = model.input(normal(20, 3), ["n", 3])
    linear: dict[str, Any] = {"domain": ML, "coefficients": reals(9), "intercepts": reals(3)}
    model.output("LinearRegressor", x, targets=3, **linear)
    for transform in ("LOGISTIC", "SOFTMAX_ZERO"):
        model.output(
            "LinearClassifier",
            x,
            count=2,
            classlabels_ints=[3, 1, 2],
            post_transform=transform,
            **linear,
        )
    machine: dict[str, Any] = {
        "domain": ML,
        "support_vectors": reals(18),
        "kernel_params": [0.3, 1.0, 3.0],
    }
    for kernel in ("LINEAR", "POLY", "RBF", "SIGMOID"):
        model.output(
            "SVMRegressor",
            x,
            kernel_type=kernel,
            n_supports=6,
            coefficients=reals(6),
            rho=reals(1),
            **machine,
        )
    for sizes in ([2, 4], [1, 3, 2]):
        pairs = len(sizes) * (len(sizes) - 1) // 2
        machine |= {
            "kernel_type": "RBF",
            "vectors_per_class": sizes,
            "classlabels_ints": list(range(len(sizes))),
            "coefficients": reals(6 * (len(sizes) - 1)),
            "rho": [value / 10 for value in reals(pairs)],
        }
        model.output("SVMClassifier", x, count=2, **machine)
        model.output(
            "SVMClassifier", x, count=2, prob_a=reals(pairs), prob_b=reals(pairs, 1), **machine
        )
    model.check(tmp_path)


def test_features(tmp_path: Path) -> None:
    model = Model(21, {ML: 4})
    values = normal(5, 3)
    values[0], values[1, 1] = 0, np.nan
    raw = model.input(values, ["n", 3])
    x = model.output(
        "Imputer", raw, domain=ML, imputed_value_floats=reals(3), replaced_value_float=np.nan
    )
    model.output("Scaler", x, domain=ML, offset=reals(3), scale=reals(3, 1))
    for norm in ("MAX", "L1", "L2"):
        model.output("Normalizer", x, domain=ML, norm=norm)
    model.output("Binarizer", x, domain=ML, threshold=0.3)
    model.output("ArrayFeatureExtractor", x, np.array([2, 0]), domain=ML)
    model.output("FeatureVectorizer", x, x, domain=ML, inputdimensions=[2, 5])
    model.output("LabelEncoder", raw, domain=ML, keys_floats=[0, np.nan], values_int64s=[7, 8])
    tokens = model.input(np.random.default_rng(0).integers(0, 4, (5, 12)), ["n", "words"])
    model.output("OneHotEncoder", tokens, domain=ML, cats_int64s=[3, 0, 1])
    fallback = numpy_helper.from_array(np.array([0.5], np.float32))
    model.output(
        "LabelEncoder",
        tokens,
        domain=ML,
        keys_int64s=[1, 3],
        values_floats=reals(2),
        default_tensor=fallback,
    )
    for mode, shortest in (("TF", 1), ("IDF", 2), ("TFIDF", 1)):
        model.output(
            "TfIdfVectorizer",
            tokens,
            mode=mode,
            min_gram_length=shortest,
            max_gram_length=3,
            max_skip_count=2,
            pool_int64s=[1, 2, 0, 1, 3, 3, 1, 2, 3],
            ngram_counts=[0, 2, 6],
            ngram_indexes=[3, 0, 4, 1, 2],
            weights=reals(5),
        )
    model.check(tmp_path)


def test_named_classes_become_labels(tmp_path: Path) -> None:
    names = ["setosa", "versicolor", "virginica"]
    nodes = [
        helper.make_node("ArgMax", ["x"], ["best"], axis=1),
        helper.make_node("ArrayFeatureExtractor", ["names", "best"], ["picked"], domain=ML),
        helper.make_node("Reshape", ["picked", "flat"], ["name"]),
        helper.make_node("Cast", ["name"], ["label"], to=onnx.TensorProto.STRING),
        helper.make_node("ZipMap", ["x"], ["scores"], domain=ML, classlabels_strings=names),
    ]
    x = normal(4, 3)
    weights = {"names": np.array(names, object), "flat": np.array([-1])}
    model = make_model(nodes, {"x": x}, ["label", "scores"], weights, domains={ML: 1})
    check(tmp_path, model, ({"x": x}, [x.argmax(1), x]))
    dnnc(tmp_path / "model.onnx", "-o", tmp_path / "bundle")
    sources = "".join(path.read_text() for path in (tmp_path / "bundle").glob("model*.c"))
    assert sources.count('"versicolor"') == 2

    model.graph.node[3].CopyFrom(helper.make_node("Neg", ["name"], ["label"]))
    onnx.save(model, tmp_path / "model.onnx")
    assert "holds strings" in dnnc("run", tmp_path / "model.onnx", status=1).stderr


@pytest.mark.parametrize(
    ("attribute", "value", "cause"),
    [
        ("nodes_truenodeids", 0, "form a cycle"),
        ("nodes_truenodeids", 9, "there is no node 9 of tree 0"),
        ("nodes_featureids", 3, "the input has only 3"),
        ("target_ids", 1, "votes for target 1"),
    ],
)
def test_a_broken_tree_is_refused(tmp_path: Path, attribute: str, value: int, cause: str) -> None:
    attributes = trees("target", [0])
    attributes[attribute][0] = value
    node = helper.make_node("TreeEnsembleRegressor", ["x"], ["y"], domain=ML, **attributes)
    onnx.save(make_model([node], {"x": normal(1, 3)}, ["y"], domains={ML: 3}), tmp_path / "m.onnx")
    assert cause in dnnc("run", tmp_path / "m.onnx", status=1).stderr
