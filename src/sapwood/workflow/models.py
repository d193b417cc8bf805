"""The models that `train` offers by name, and opening a fitted model."""

import copy
import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import sapwood
from sapwood.runtime.errors import ModelFileError, SettingError, listed, suggestion
from sapwood.workflow.frontend import option

if TYPE_CHECKING:
    pass

# A model's name, and the start of its two class names in `sapwood`.
MODELS = {
    "auto": "Auto",
    "tree": "DecisionTree",
    "optimal-tree": "DecisionTree",
    "forest": "RandomForest",
    "extra-trees": "ExtraTrees",
    "bagging": "Bagging",
    "adaboost": "AdaBoost",
    "boosting": "GradientBoosting",
    "transformer": "TableTransformer",
    "sequence": "SequenceTransformer",
}
_SUFFIXES = {"classification": "Classifier", "regression": "Regressor"}
# The keywords of `train` that set a task of their own, and the end of the name of its class.
_ORDER_SUFFIXES = {"query": "Ranker", "event": "Survival"}
# Where a name's defaults differ from its class's: a single tree is pruned so that it can be read.
_PRESETS: dict[str, dict[str, Any]] = {
    "tree": {"ccp_alpha": "cv"},
    "optimal-tree": {"splitter": "optimal", "max_depth": 3},
}

_ON_CLUSTERS = ("boosting", "forest", "extra-trees", "bagging")
# The keywords of `train` that only some models can use.
_MODELS_TAKING = {
    "offset": ("auto", "boosting"),
    "exposure": ("auto", "boosting"),
    "metric": ("boosting",),
    "checkpoint": ("auto", "boosting"),
    "time_limit": ("auto", "optimal-tree", "transformer", "sequence"),
    "text": ("auto", "tree", "optimal-tree", "forest", "extra-trees", "bagging", "adaboost", "boosting"),
    "workers": _ON_CLUSTERS,
    "scheduler": _ON_CLUSTERS,
}


@dataclass(frozen=True)
class ModelSpec:
    """A model to fit. `template` is the user's own estimator, which also fixes the task."""

    name: str
    settings: dict[str, Any]
    template: Any = None
    task: str | None = None
    suffix: str | None = None  # of a ranker or a survival model, whose target is read as for regression

    @classmethod
    def of(cls, model: Any, settings: Mapping[str, Any], task: str | None) -> "ModelSpec":
        if task not in (None, *_SUFFIXES):
            raise SettingError(f"{option('task')} is 'classification' or 'regression', not {task!r}.")
        if not isinstance(settings, Mapping):
            raise SettingError(f"{option('set')} takes a dict such as {{'max_depth': 4}}, not {settings!r}.")
        if isinstance(model, str):
            if model not in MODELS:
                choices = listed(MODELS, len(MODELS))
                raise SettingError(
                    f"There is no model {model!r}{suggestion(model, MODELS)}; choose {choices}."
                )
            return cls(model, dict(settings), None, task)
        if hasattr(type(model), "_task"):
            return cls("boosting", dict(settings), model, task, _ORDER_SUFFIXES[model._task.row_input])
        bases = [base.__name__ for base in type(model).__mro__ if base.__module__.startswith("sapwood.")]
        known = {MODELS[name] + _SUFFIXES[own]: (name, own) for name in MODELS for own in _SUFFIXES}
        if not bases or bases[0] not in known:
            raise SettingError(
                f"model is a name such as 'boosting', or a Sapwood classifier or regressor, not {model!r}."
            )
        name, own_task = known[bases[0]]
        if name == "optimal-tree" and model.splitter != "optimal":
            name = "tree"
        if task not in (None, own_task):
            raise SettingError(f"{type(model).__name__} is for {own_task}, so it cannot take task={task!r}.")
        return cls(name, dict(settings), model, own_task)

    @property
    def arguments(self) -> dict[str, Any]:
        """The estimator's arguments that the user gave, in either way."""
        arguments: dict[str, Any] = {} if self.template is None else self.template.get_params(deep=False)
        return arguments | self.settings

    def stopped_by(self, metric: Any) -> "ModelSpec":
        if metric is None:
            return self
        if self.arguments.get("scoring") is not None:
            raise SettingError(f"Name the metric in {option('metric')} or in scoring, not in both.")
        return replace(self, settings=self.settings | {"scoring": metric})

    def for_inputs(self, keywords: Mapping[str, Any]) -> "ModelSpec":
        """A ranker if there is a `query`, and a survival model if there is an `event`."""
        given = [name for name in _ORDER_SUFFIXES if keywords[name] is not None]
        needed = [name for name, suffix in _ORDER_SUFFIXES.items() if suffix == self.suffix]
        if needed and needed[0] not in given:
            raise SettingError(f"{type(self.template).__name__} needs {option(needed[0])}.")
        if not given:
            return self
        keyword, suffix = given[0], _ORDER_SUFFIXES[given[0]]
        for other in [
            *given[1:],
            "task",
            "offset",
            "exposure",
            "time_limit",
            *["time"] * (keyword == "event"),
        ]:
            if keywords[other] is not None:
                advice = " The time until the event is the target." * (other == "time")
                raise SettingError(f"{option(keyword)} cannot go with {option(other)}.{advice}")
        if self.name not in ("auto", "boosting") or (self.template is not None and not needed):
            raise SettingError(
                f"{option(keyword)} needs {option('model', 'boosting')}, or a GradientBoosting{suffix}."
            )
        return replace(self, name="boosting", task="regression", suffix=suffix)

    def check_takes(self, keywords: Mapping[str, Any]) -> None:
        for keyword, models in _MODELS_TAKING.items():
            if keywords[keyword] is not None and self.name not in models:
                raise SettingError(
                    f"The model {self.name!r} cannot use {option(keyword)}; "
                    f"pass {option('model')} with one of {listed(models)}."
                )

    def make(self, task: str, seed: int, categorical: list[str], text: list[str]) -> Any:
        """A new estimator; the user's own is never changed."""
        from sklearn.base import clone

        if self.template is None:
            estimator = getattr(sapwood, MODELS[self.name] + (self.suffix or _SUFFIXES[task]))(
                **_PRESETS.get(self.name, {})
            )
        else:
            estimator = clone(self.template)
        defaults: dict[str, Any] = {"random_state": seed} if estimator.random_state is None else {}
        settings = defaults | self.settings
        if categorical:
            named = self.arguments.get("categorical_features")
            if named is not None and not (isinstance(named, list) and all(type(n) is str for n in named)):
                raise SettingError(
                    f"Give categorical_features as a list of names, or in {option('categorical')}."
                )
            settings["categorical_features"] = list(dict.fromkeys([*(named or ()), *categorical]))
        if text:
            if self.arguments.get("text_features") is not None:
                raise SettingError(
                    f"Name the free text in {option('text')} or in text_features, not in both."
                )
            settings["text_features"] = "auto" if text == ["auto"] else text
        return configured(estimator, settings)


def configured(estimator: Any, settings: dict[str, Any]) -> Any:
    known = estimator.get_params(deep=False)
    for name in settings:
        if name not in known:
            kind = type(estimator).__name__
            advice = f"; it tunes itself, so pass {option('model', 'boosting')} to choose settings"
            advice *= kind in ("AutoClassifier", "AutoRegressor")
            raise SettingError(f"{kind} has no setting {name!r}{suggestion(name, known) or advice}.")
    return estimator.set_params(**settings)


class OpenedModel:
    """A fitted estimator of one target, or its file. A tree model's `predictor` needs no scikit-learn."""

    def __init__(self, model: Any) -> None:
        from sapwood.model.file.store import read_saved
        from sapwood.model.fitted import FittedModel

        self.path = os.fspath(model) if isinstance(model, str | os.PathLike) else None
        self._source, name = model, self.path or f"This {type(model).__name__}"
        if self.path is not None:
            self._source = saved = read_saved(self.path)
            if saved.estimator == "Autoencoder":
                raise ModelFileError(
                    f"{name} holds an autoencoder, which predicts nothing; use `sapwood embed`."
                )
            if saved.model is not None:
                saved.model.scorer.as_trees().start_with_numpy()
            predictor = saved.model or sapwood.load(self.path).model_
        else:
            if hasattr(model, "_not_fitted") and not model.__sklearn_is_fitted__():
                raise model._not_fitted()
            predictor = getattr(model, "model_", None)
            if not (isinstance(predictor, FittedModel) and predictor.scorer.is_savable):
                raise SettingError(f"{name} is not a classifier or regressor made of Sapwood's own models.")
        self.predictor: FittedModel = predictor
        if (count := len(predictor.targets)) > 1:
            error = SettingError if self.path is None else ModelFileError
            raise error(f"{name} predicts {count} targets, but only a model of one can be used here.")

    def read_offsets_from(self, offset: str | None, exposure: str | None) -> None:
        """Take the offset and the exposure from these columns; None keeps the column of training."""
        from sapwood.table.offsets import with_offset_columns

        names = {kind: own for kind, own in (("offset", offset), ("exposure", exposure)) if own is not None}
        for kind, column in self.predictor.schema.offsets:
            if column is None and kind not in names:
                raise SettingError(
                    f"The model was fitted with {kind} values; name their column in {option(kind)}."
                )
        if names:
            schema = with_offset_columns(self.predictor.schema, names)
            self.predictor = replace(self.predictor, schema=schema)
            if self.path is None:
                self._source = copy.copy(self._source)
                self._source.model_ = self.predictor
            else:
                self._source = replace(self._source, model=replace(self._source.model, schema=schema))

    def override(self, *decision: Any) -> None:
        """Decide by these arguments of `with_decision` from now on; the user's estimator is not changed."""
        if any(setting is not None for setting in decision):
            from sapwood.estimators.base import with_own_decision

            self.estimator = with_own_decision(self.estimator, *decision)
            self.predictor = self.estimator.model_

    @functools.cached_property
    def estimator(self) -> Any:
        if self.path is None:
            return self._source
        from sapwood.estimators.loading import estimator_from
        from sapwood.model.file.store import reading

        with reading(self.path):
            return estimator_from(self._source)
