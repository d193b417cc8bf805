"""The arguments that a file lacks.

A file now holds every argument. 0.1.0 left out those at their default, so its defaults are fixed here.
Never change a value. For a new argument, add the value under which earlier models behave as they did.
"""

from collections.abc import Mapping
from typing import Any


def _all(value: Any, names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), value)


_SEEDED = _all(None, "random_state n_jobs")
_CLASSES = _all(None, "class_weight pos_label")
_COLUMNS = _all(None, "categorical_features monotonic_cst text_features")
_REGRESSION_LOSS = {"loss": "squared_error", "alpha": 0.9, "power": 1.5, "target_transform": None}

_GROWTH = {
    **_SEEDED,
    **_COLUMNS,
    **_all(None, "max_depth max_features max_leaf_nodes"),
    **_all(0.0, "min_weight_fraction_leaf min_impurity_decrease ccp_alpha"),
    "min_samples_split": 2,
    "min_samples_leaf": 1,
    "categorical_split": "subset",
}
_TREE = _GROWTH | {"splitter": "best", "ccp_folds": 5, "ccp_rule": "min", "time_limit": 60.0}
_AVERAGE = {"bootstrap": True, "max_samples": None, "oob_score": False, "warm_start": False, "verbose": 0}
_FOREST = _GROWTH | _AVERAGE | {"n_estimators": 100, "oob_importance": False}
_FOREST_CLASSIFIER = _FOREST | _CLASSES | {"criterion": "gini", "max_features": "sqrt", "voting": "soft"}
_FOREST_REGRESSOR = _FOREST | {"criterion": "squared_error", "max_features": 1 / 3, "keep_targets": False}
_MEMBERS = _SEEDED | _all(None, "estimator text_features")
_BAGGING = _MEMBERS | _AVERAGE | {"n_estimators": 10, "max_features": 1.0, "bootstrap_features": False}
_ADABOOST = _MEMBERS | {"n_estimators": 50, "learning_rate": 1.0}
_AUTO = (
    _SEEDED
    | _COLUMNS
    | {"effort": "normal", "scoring": None, "time_limit": None, "neural": False, "verbose": 0}
)
_BOOSTING = {
    **_SEEDED,
    **_COLUMNS,
    **_all("auto", "n_estimators learning_rate tree_shape max_leaf_nodes min_samples_leaf min_child_weight"),
    **_all("auto", "subsample subsample_method max_features l2_regularization max_set_categories"),
    **_all("auto", "target_statistics column_pairs early_stopping validation_fraction"),
    **_all(None, "max_depth n_iter_no_change scoring callbacks interaction_cst"),
    **_all(0.0, "tol l1_regularization min_split_gain"),
    "min_samples_split": 2,
    "max_bins": 255,
    "refit": True,
    "warm_start": False,
    "verbose": 0,
}
_NETWORK = {
    **_SEEDED,
    **_all("auto", "max_epochs batch_size learning_rate weight_decay device"),
    **_all("auto", "early_stopping validation_fraction n_iter_no_change"),
    "time_limit": None,
    "precision": "float32",
    "verbose": 0,
}
_TRANSFORMER = _NETWORK | {"n_estimators": "auto", "n_blocks": 2, "dropout": 0.1}
_TABLE = _TRANSFORMER | {"width": 32, "n_heads": 2, "categorical_features": None}
_SEQUENCE = {
    **_TRANSFORMER,
    **_all("auto", "tokens patch_size"),
    "pretrained": None,
    "fine_tune": False,
    "max_length": 512,
    "width": 64,
    "n_heads": 4,
}

WHERE_ABSENT: dict[str, dict[str, Any]] = {
    "AdaBoostClassifier": _ADABOOST | {"pos_label": None},
    "AdaBoostRegressor": _ADABOOST | {"loss": "linear"},
    "AutoClassifier": _AUTO | _CLASSES,
    "AutoRegressor": _AUTO | _REGRESSION_LOSS,
    "Autoencoder": {
        **_NETWORK,
        **_all("auto", "latent_dim hidden noise noise_type scaling contamination"),
        "sparsity": 0.0,
        "categorical_features": None,
    },
    "BaggingClassifier": _BAGGING | {"voting": "soft", "pos_label": None},
    "BaggingRegressor": _BAGGING,
    "ConvertedClassifier": {"n_jobs": None},
    "ConvertedRegressor": {"n_jobs": None},
    "DecisionTreeClassifier": _TREE | _CLASSES | {"criterion": "gini"},
    "DecisionTreeRegressor": _TREE | {"criterion": "squared_error"},
    "ExtraTreesClassifier": _FOREST_CLASSIFIER | {"bootstrap": False},
    "ExtraTreesRegressor": _FOREST_REGRESSOR | {"bootstrap": False},
    "GradientBoostingClassifier": _BOOSTING | _CLASSES | {"loss": "log_loss"},
    "GradientBoostingRanker": _BOOSTING | {"loss": "lambdarank"},
    "GradientBoostingRegressor": _BOOSTING | _REGRESSION_LOSS,
    "GradientBoostingSurvival": _BOOSTING | {"loss": "cox", "aft_scale": "auto"},
    "RandomForestClassifier": _FOREST_CLASSIFIER,
    "RandomForestRegressor": _FOREST_REGRESSOR,
    "SequenceTransformerClassifier": _SEQUENCE | _CLASSES,
    "SequenceTransformerRegressor": _SEQUENCE,
    "TableTransformerClassifier": _TABLE | _CLASSES,
    "TableTransformerRegressor": _TABLE,
}


def every_argument(estimator: str, saved: Mapping[str, Any]) -> dict[str, Any]:
    """The saved arguments of the class of this name with those that they lack, in a nested tree's too."""
    arguments = {**WHERE_ABSENT.get(estimator, {}), **saved}
    if isinstance(member := arguments.get("estimator"), dict):
        tree = "DecisionTreeClassifier" if estimator.endswith("Classifier") else "DecisionTreeRegressor"
        arguments["estimator"] = every_argument(tree, member)
    return arguments
