"""The models that `train` offers, and their `--set` settings."""

import ast
from collections.abc import Iterable
from typing import Any

import sapwood
from sapwood.runtime.errors import SettingError, listed, suggestion

# A name for --model, and the start of its two class names in `sapwood`.
MODELS = {
    "auto": "Auto",
    "tree": "DecisionTree",
    "forest": "RandomForest",
    "extra-trees": "ExtraTrees",
    "bagging": "Bagging",
    "adaboost": "AdaBoost",
    "boosting": "GradientBoosting",
    "transformer": "TableTransformer",
    "sequence": "SequenceTransformer",
}
DEFAULT_MODEL = "boosting"
# Where the command's defaults differ from the class's: a tree is asked for in order to be read.
_PRESETS = {"tree": {"ccp_alpha": "cv"}}

_WORDS = {"true": True, "false": False, "none": None, "null": None}


def estimator_class(model: str, task: str) -> Any:
    return getattr(sapwood, MODELS[model] + ("Classifier" if task == "classification" else "Regressor"))


def check_model_name(model: str) -> None:
    if model not in MODELS:
        raise SettingError(
            f"There is no model {model!r}{suggestion(model, MODELS)}; choose {listed(MODELS)}."
        )


def parse_settings(assignments: Iterable[str]) -> dict[str, Any]:
    """`name=value` texts as arguments. A value is a Python literal, or else a word."""
    settings = {}
    for assignment in assignments:
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if not (name and equals and text):
            raise SettingError(f"--set takes name=value, such as learning_rate=0.05, not {assignment!r}.")
        try:
            value = ast.literal_eval(text)
        except (ValueError, SyntaxError, TypeError, RecursionError):
            value = _WORDS.get(text.lower(), text)
        settings[name.replace("-", "_")] = value
    return settings


def make_estimator(model: str, task: str, settings: dict[str, Any]) -> Any:
    estimator = estimator_class(model, task)(**_PRESETS.get(model, {}))
    known = estimator.get_params(deep=False)
    for name in settings:
        if name not in known:
            raise SettingError(
                f"{type(estimator).__name__} has no setting {name!r}{suggestion(name, known)}."
            )
    return estimator.set_params(**settings)
