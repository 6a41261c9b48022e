"""The ops of `ai.onnx.ml`."""

from typing import Any

import numpy as np
from onnx import numpy_helper

from .cases import Cases, ints

TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]


def ml(c: Cases, name: str, *operands: Any, **attributes: Any) -> None:
    c.op(f"ai.onnx.ml.{name}", *operands, results=2 if "Classifier" in name else 1, **attributes)


def numbers(c: Cases, count: int, low: float = -1) -> Any:
    return c.floats(count, low=low, high=1).tolist()


def features(c: Cases) -> None:
    x, names = c.floats(3, 4), np.array([["b", "a"], ["z", "b"]], object)
    gaps = np.array([[np.nan, 1], [0, np.nan]], np.float32)
    ml(c, "ArrayFeatureExtractor", x, ints(3, 0))
    ml(c, "ArrayFeatureExtractor", names[0], np.array([[1], [1], [0]]))
    ml(c, "Binarizer", x, threshold=0.5)
    ml(c, "FeatureVectorizer", x, x, inputdimensions=[2, 5])
    ml(c, "Imputer", gaps, imputed_value_floats=[7.0, 8.0], replaced_value_float=np.nan)
    ml(c, "Imputer", np.array([[1, -1]]), imputed_value_int64s=[5], replaced_value_int64=-1)
    ml(c, "Scaler", c.integers(0, 9, 2, 4), offset=numbers(c, 4), scale=numbers(c, 4))
    for norm in ("MAX", "L1", "L2"):
        ml(c, "Normalizer", np.vstack([x, 0 * x[:1], -abs(x)]), norm=norm)
    ml(c, "OneHotEncoder", names, cats_strings=["a", "b"])
    ml(c, "OneHotEncoder", np.array([4.0, 2.0], np.float32), cats_int64s=[2, 3, 4], zeros=0)
    for given in (names, np.array([9, 1])):
        ml(
            c,
            "CategoryMapper",
            given,
            cats_strings=["a", "b"],
            cats_int64s=[1, 2],
            default_int64=-1,
            default_string="?",
        )
        ml(
            c,
            "LabelEncoder",
            given,
            classes_strings=["a", "b"],
            default_int64=-1,
            default_string="?",
            version=1,
        )
    ml(c, "LabelEncoder", names, keys_strings=["a", "b"], values_floats=[0.5, 2.0])
    ml(c, "LabelEncoder", gaps, keys_floats=[np.nan, 1.0], values_strings=["gap", "one"], version=4)
    # Its maps are given as the tensor that they were made from.
    c.text(
        "ZipMap",
        "(float[3, 4] x) => (float[3, 4] y) { m = ai.onnx.ml.ZipMap <classlabels_int64s = [0, 1, 2, 3]> (x)  y = Identity(x) }",
        x=x,
    )


def linear(c: Cases) -> None:
    x = c.floats(9, 3)
    for transform in TRANSFORMS:
        weights = {
            "coefficients": numbers(c, 9),
            "intercepts": numbers(c, 3),
            "post_transform": transform,
        }
        ml(c, "LinearClassifier", x, classlabels_strings=["a", "b", "c"], **weights)
    ml(
        c,
        "LinearClassifier",
        x,
        classlabels_ints=[4, 7],
        coefficients=numbers(c, 3),
        intercepts=[0.1],
    )
    ml(c, "LinearRegressor", x, coefficients=numbers(c, 6), intercepts=numbers(c, 2), targets=2)

    for kernel in ("LINEAR", "POLY", "RBF", "SIGMOID"):
        vectors = {
            "support_vectors": numbers(c, 15),
            "kernel_type": kernel,
            "kernel_params": [0.4, 0.2, 3.0],
        }
        ml(
            c,
            "SVMRegressor",
            x,
            n_supports=5,
            coefficients=numbers(c, 5),
            rho=[0.1],
            one_class=int(kernel == "RBF"),
            **vectors,
        )
        for counts in ([2, 3], [2, 1, 2]):
            pairs = len(counts) * (len(counts) - 1) // 2
            machine = {
                "vectors_per_class": counts,
                "coefficients": numbers(c, 5 * len(counts) - 5),
                "rho": numbers(c, pairs),
                "classlabels_ints": [3, 5, 8][: len(counts)],
                **vectors,
            }
            ml(c, "SVMClassifier", x, **machine)
            ml(c, "SVMClassifier", x, prob_a=numbers(c, pairs), prob_b=numbers(c, pairs), **machine)
    ml(c, "SVMRegressor", x, coefficients=numbers(c, 3), rho=[0.1], kernel_params=[0.0] * 3)
    ml(
        c,
        "SVMClassifier",
        x,
        coefficients=numbers(c, 9),
        rho=[0.1],
        classlabels_ints=[1, 2, 3],
        kernel_params=[0.0] * 3,
    )


def forest(c: Cases, prefix: str, targets: list[int], low: float = -1) -> dict[str, Any]:
    """Eleven trees of three branches and four leaves, with every mode."""
    trees, count = np.arange(11), 11 * 4 * len(targets)
    return {
        "nodes_treeids": np.repeat(trees, 7).tolist(),
        "nodes_nodeids": list(range(7)) * 11,
        "nodes_modes": [
            MODES[(tree + at) % 6] if at < 3 else "LEAF" for tree in trees for at in range(7)
        ],
        "nodes_featureids": c.integers(0, 3, 77).tolist(),
        "nodes_values": c.integers(-1, 2, 77).astype(float).tolist(),
        "nodes_truenodeids": [1, 3, 5, 0, 0, 0, 0] * 11,
        "nodes_falsenodeids": [2, 4, 6, 0, 0, 0, 0] * 11,
        "nodes_missing_value_tracks_true": c.integers(0, 2, 77).tolist(),
        f"{prefix}_treeids": np.repeat(trees, 4 * len(targets)).tolist(),
        f"{prefix}_nodeids": np.repeat([3, 4, 5, 6], len(targets)).tolist() * 11,
        f"{prefix}_ids": targets * 44,
        f"{prefix}_weights": (np.array(numbers(c, count, low)) / 11).tolist(),
    }


def trees(c: Cases) -> None:
    x = c.random.choice([-2, -1, 0, 0.5, 1, np.nan], (70, 3)).astype(np.float32)
    for aggregate in ("SUM", "AVERAGE", "MIN", "MAX"):
        ml(
            c,
            "TreeEnsembleRegressor",
            x,
            n_targets=3,
            aggregate_function=aggregate,
            base_values=numbers(c, 3),
            **forest(c, "target", [0, 1, 2]),
        )
    ml(c, "TreeEnsembleRegressor", x[:9].astype(float), n_targets=1, **forest(c, "target", [0]))
    for transform in TRANSFORMS:
        ml(
            c,
            "TreeEnsembleClassifier",
            x[:9],
            classlabels_strings=["a", "b", "c"],
            post_transform=transform,
            **forest(c, "class", [0, 1, 2]),
        )
    two = {"classlabels_int64s": [4, 7]}
    ml(c, "TreeEnsembleClassifier", x[:9], **two, **forest(c, "class", [0], low=0))
    ml(c, "TreeEnsembleClassifier", x[:9], **two, **forest(c, "class", [0]))
    for base in ([0.1], [-0.2]):
        ml(
            c,
            "TreeEnsembleClassifier",
            x[:9],
            post_transform="LOGISTIC",
            base_values=base,
            **two,
            **forest(c, "class", [0]),
        )

    def tensor(values: Any, dtype: Any = np.float32) -> Any:
        return numpy_helper.from_array(np.array(values, dtype))

    # ONNX Runtime refuses these sets, and exchanges the specification's transforms 1 and 2. The
    # reference knows no transforms.
    for numbered, way, has_sets in [
        (0, 0, True),
        (0, 1, True),
        (3, 2, False),
        (0, 3, False),
    ]:
        ml(
            c,
            "TreeEnsemble",
            x[:20],
            version=5,
            reference=has_sets,
            n_targets=2,
            tree_roots=[0, 2],
            post_transform=numbered,
            aggregate_function=way,
            nodes_modes=tensor([6, 1, 6] if has_sets else [0, 3, 2], np.uint8),
            nodes_featureids=[0, 1, 2],
            nodes_splits=tensor([0, 0.5, 0]),
            membership_values=tensor([-1, 1, np.nan, 0.5, -2, np.nan]) if has_sets else None,
            nodes_truenodeids=[1, 0, 3],
            nodes_trueleafs=[0, 1, 1],
            nodes_falsenodeids=[2, 1, 4],
            nodes_falseleafs=[1, 1, 1],
            leaf_targetids=[0, 1, 0, 1, 0],
            leaf_weights=tensor(numbers(c, 5)),
        )


def add(c: Cases) -> None:
    features(c)
    linear(c)
    trees(c)
