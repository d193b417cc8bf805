"""Errors that translate the arguments of LightGBM, XGBoost, CatBoost and scikit-learn into Sapwood's."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from sapwood.estimators.parameters.table import PARAMETERS

# Our argument: the peers' names for it. A name is suggested only to an estimator that has the argument.
PEER_NAMES = {name: parameter.peers for name, parameter in PARAMETERS.items()} | {
    # The arguments of `fit`
    "sample_weight": "weight",
    "X_val": "eval_X eval_set evals valid_sets",
    "y_val": "eval_set eval_y evals valid_sets",
    "sample_weight_val": "eval_sample_weight sample_weight_eval_set",
    "offset": "base_margin baseline init_score",
    "query": "group group_id qid",
    "query_val": "eval_group eval_qid",
}

# Peers' arguments that need more than a new name.
NOTES = {
    "scale_pos_weight": "For a ratio r, give class_weight={0: 1, 1: r}.",
    "is_unbalance": 'Give class_weight="balanced".',
    "auto_class_weights": 'Give class_weight="balanced".',
    "enable_categorical": "Text and category columns are detected without it.",
    "colsample_bytree": "It samples features at each node, not for each tree.",
    "feature_fraction": "It samples features at each node, not for each tree.",
    "bagging_freq": "It samples rows in every round.",
    "subsample_freq": "It samples rows in every round.",
    "group": "It takes each row's query, not the queries' sizes.",
}


def name_hint(kind: type, name: str) -> str:
    """What to give to this class in place of an argument that it rejects, or "" if nothing is known."""
    candidates = [name, *(ours for ours, theirs in PEER_NAMES.items() if name in theirs.split())]
    for method, place in (("__init__", "the constructor"), ("fit", "fit")):
        accepted = inspect.signature(getattr(kind, method)).parameters
        if found := [ours for ours in candidates if ours in accepted]:
            return f"Pass {' and '.join(found)} to {place} instead. {NOTES.get(name, '')}".strip()
    return ""


def with_name_hints(method: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `__init__` or `fit` so that its TypeError for a peer's argument names ours."""
    accepted = inspect.signature(method).parameters

    @functools.wraps(method)
    def checked(self: Any, /, *positional: Any, **named: Any) -> Any:
        called = f"{type(self).__name__}.{method.__name__}".removesuffix(".__init__")
        hints = [
            f"{called}() got an unexpected keyword argument {name!r}. {hint}"
            for name in named
            if name not in accepted and (hint := name_hint(type(self), name))
        ]
        if hints:
            raise TypeError("\n".join(hints))
        return method(self, *positional, **named)

    return checked
