"""The operators that scikit-learn, LightGBM and XGBoost models are exported to."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import numpy_helper

from bench.workloads.operators.graphs import (
    ROWS,
    TABLE,
    Case,
    Op,
    Size,
    floats,
    integers,
    op,
    uniform,
    weights,
)

SAMPLES = Size("samples", 200, 2000)


def ml(operator: str, *operands: Any, **attributes: Any) -> Op:
    return op(f"ai.onnx.ml.{operator}", *operands, **attributes)


def forest(trees: int, leaves: int, targets: int, votes: str) -> dict[str, list[Any]]:
    """Trees that grow leaf by leaf, as LightGBM's do. The leaves' lists start with `votes`."""
    random = np.random.default_rng(0)
    lists: dict[str, list[Any]] = defaultdict(list)
    for tree in range(trees):
        children, open_leaves = {}, [0]
        for first in range(1, 2 * leaves - 1, 2):
            children[open_leaves.pop(random.integers(len(open_leaves)))] = first
            open_leaves += [first, first + 1]
        for node in range(2 * leaves - 1):
            child = children.get(node, 0)
            row = {
                "nodes_treeids": tree,
                "nodes_nodeids": node,
                "nodes_featureids": int(random.integers(30)),
                "nodes_values": random.normal(),
                "nodes_modes": "BRANCH_LEQ" if child else "LEAF",
                "nodes_truenodeids": child,
                "nodes_falsenodeids": child and child + 1,
                "nodes_missing_value_tracks_true": int(random.integers(2)),
            }
            if not child:
                vote = (tree, node, tree % targets, random.normal() / 10)
                columns = ("treeids", "nodeids", "ids", "weights")
                row |= {f"{votes}_{name}": it for name, it in zip(columns, vote, strict=True)}
            for name, value in row.items():
                lists[name].append(value)
    return lists


def full_trees(trees: int, depth: int) -> dict[str, Any]:
    """The attributes of TreeEnsemble for trees whose leaves are all equally deep."""
    branches = 2**depth - 1
    tree, node = np.divmod(np.arange(trees * branches), branches)
    is_last = node >= branches // 2
    left = np.where(is_last, tree * (branches + 1) - branches, tree * branches) + 2 * node + 1
    return {
        "tree_roots": list(range(0, trees * branches, branches)),
        "nodes_featureids": (uniform(node.shape) * 30).astype(int).tolist(),
        "nodes_splits": numpy_helper.from_array(20 * weights(node.size)),
        "nodes_modes": numpy_helper.from_array(np.ones(node.size, np.uint8)),
        "nodes_truenodeids": left.tolist(),
        "nodes_falsenodeids": (left + 1).tolist(),
        "nodes_trueleafs": is_last.astype(int).tolist(),
        "nodes_falseleafs": is_last.astype(int).tolist(),
        "leaf_targetids": [0] * (trees << depth),
        "leaf_weights": numpy_helper.from_array(weights(trees << depth)),
    }


def trees() -> Iterator[Case]:
    x = floats(SAMPLES, 30)
    boosted = forest(300, 31, 1, "target")
    yield Case(ml("TreeEnsembleRegressor", x, n_targets=1, **boosted), "LightGBM")
    one = floats(Size("samples", 1, 10), 30)
    yield Case(ml("TreeEnsembleRegressor", one, n_targets=1, **boosted), "LightGBM, one row")
    deep = forest(10, 1000, 1, "target")
    yield Case(ml("TreeEnsembleRegressor", x, n_targets=1, **deep), "deep")
    classes = {"classlabels_int64s": [0, 1, 2], "post_transform": "SOFTMAX", "results": 2}
    yield Case(ml("TreeEnsembleClassifier", x, **classes, **forest(150, 31, 3, "class")))
    yield Case(ml("TreeEnsemble", x, n_targets=1, **full_trees(100, 6)), ml_opset=5)


def cases() -> Iterator[Case]:
    yield from trees()
    x, row = floats(*TABLE), weights(100).tolist()
    yield Case(ml("ArrayFeatureExtractor", x, list(range(0, 100, 3))))
    yield Case(ml("Binarizer", x, threshold=0.5))
    yield Case(ml("FeatureVectorizer", x, floats(ROWS, 20), inputdimensions=[100, 20]))
    yield Case(ml("Imputer", x, imputed_value_floats=row, replaced_value_float=0.0))
    yield Case(ml("Normalizer", x, norm="L2"))
    yield Case(ml("Scaler", x, offset=row, scale=row))
    keys = list(range(0, 90000, 3))
    words = integers(ROWS, 10, below=90000)
    yield Case(ml("LabelEncoder", words, keys_int64s=keys, values_int64s=keys[::-1]))
    yield Case(ml("OneHotEncoder", integers(ROWS, below=300), cats_int64s=keys[:100]))
    linear = {"coefficients": weights(1000).tolist(), "intercepts": row[:10]}
    yield Case(ml("LinearRegressor", x, targets=10, **linear))
    yield Case(ml("LinearClassifier", x, classlabels_ints=list(range(10)), results=2, **linear))
    machine = {
        "kernel_type": "RBF",
        "kernel_params": [0.01, 0.0, 3.0],
        "support_vectors": weights(200 * 30).tolist(),
        "coefficients": weights(200).tolist(),
        "rho": [0.1],
    }
    x = floats(SAMPLES, 30)
    yield Case(ml("SVMRegressor", x, n_supports=200, **machine))
    classes = {"classlabels_ints": [0, 1], "vectors_per_class": [100, 100], "results": 2}
    yield Case(ml("SVMClassifier", x, **classes, **machine))
    counts = op(
        "TfIdfVectorizer",
        integers(Size("texts", 8, 80), 200, below=10000),
        mode="TF",
        min_gram_length=1,
        max_gram_length=2,
        max_skip_count=0,
        ngram_counts=[0, 10000],
        ngram_indexes=list(range(20000)),
        pool_int64s=[*range(10000), *(n for k in range(10000) for n in (k, k * 7 % 10000))],
    )
    yield Case(counts)
