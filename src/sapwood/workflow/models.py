"""The models that `train` offers by name, and opening a fitted model."""

import copy
import functools
import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import sapwood
from sapwood.estimators.families import (
    MODELS,
    NEEDING,
    TASKS,
    Capabilities,
    Family,
    capabilities_of,
    family_of,
)
from sapwood.runtime.errors import ModelFileError, SettingError, listed, suggestion
from sapwood.workflow.frontend import option

_CLUSTER_KEYWORDS = ("workers", "scheduler")
# The keywords of `train` that only some families can use.
_LIMITED_KEYWORDS = ("offset", "exposure", "metric", "effort", "checkpoint", "time_limit", "text")
_OF_THE_JOB = (
    "loss",
    "power",
    "target_transform",
    "class_weight",
    "pos_label",
    "categorical_features",
    "n_jobs",
)


@dataclass(frozen=True)
class ModelSpec:
    """A model to fit. `template` is the user's own estimator, which also fixes the task."""

    family: Family
    settings: dict[str, Any]
    template: Any = None
    task: str | None = None

    @classmethod
    def of(cls, model: Any, settings: Mapping[str, Any], task: str | None) -> "ModelSpec":
        if task not in (None, *TASKS):
            raise SettingError(f"{option('task')} is 'classification' or 'regression', not {task!r}.")
        if not isinstance(settings, Mapping):
            raise SettingError(f"{option('set')} takes a dict such as {{'max_depth': 4}}, not {settings!r}.")
        if isinstance(model, str):
            if model not in MODELS:
                choices = listed(MODELS, len(MODELS))
                raise SettingError(
                    f"There is no model {model!r}{suggestion(model, MODELS)}; choose {choices}."
                )
            return cls(MODELS[model], dict(settings), None, task)
        family, own_task = family_of(model) or (None, None)
        if family is None or family.name is None:
            raise SettingError(
                f"model is a name such as 'boosting', or a Sapwood classifier or regressor, not {model!r}."
            )
        if task not in (None, own_task) and not family.capabilities.needs:  # `for_inputs` refuses any task
            raise SettingError(f"{type(model).__name__} is for {own_task}, so it cannot take task={task!r}.")
        return cls(family, dict(settings), model, own_task)

    @property
    def name(self) -> str:
        return str(self.family.name)

    @property
    def capabilities(self) -> Capabilities:
        return self.family.capabilities

    @property
    def arguments(self) -> dict[str, Any]:
        """The estimator's arguments that the user gave, in either way."""
        arguments: dict[str, Any] = {} if self.template is None else self.template.get_params(deep=False)
        return arguments | self.settings

    def with_effort(self, effort: str | None) -> "ModelSpec":
        if effort is None:
            return self
        if self.settings.get("effort", effort) != effort:
            raise SettingError(f"Give the effort in {option('effort')} or in {option('set')}, not in both.")
        return replace(self, settings=self.settings | {"effort": effort})

    def as_default_boosting(self) -> "ModelSpec":
        """With only the settings that say what the job is, so that the two models' scores compare."""
        settings = {name: value for name, value in self.arguments.items() if name in _OF_THE_JOB}
        return ModelSpec(MODELS["boosting"], settings, None, self.task)

    def judged_by(self, metric: Any) -> "ModelSpec":
        if metric is None:
            return self
        if self.arguments.get("scoring") is not None:
            raise SettingError(f"Name the metric in {option('metric')} or in scoring, not in both.")
        return replace(self, settings=self.settings | {"scoring": metric})

    def for_inputs(self, keywords: Mapping[str, Any]) -> "ModelSpec":
        """A ranker if there is a `query`, and a survival model if there is an `event`."""
        given, needed = [name for name in NEEDING if keywords[name] is not None], self.capabilities.needs
        if needed and needed not in given:
            raise SettingError(f"{type(self.template).__name__} needs {option(needed)}.")
        if not given:
            return self
        keyword, family = given[0], NEEDING[given[0]]
        for other in (*given[1:], "task", *_LIMITED_KEYWORDS, "time"):
            if keywords[other] is not None and other not in family.capabilities.takes:
                advice = " The time until the event is the target." if other == "time" else ""
                raise SettingError(f"{option(keyword)} cannot go with {option(other)}.{advice}")
        [(task, class_name)] = family.classes.items()
        is_left_open = self.template is None and (self.capabilities.tunes_itself or self.name == family.name)
        if not (needed or is_left_open):
            raise SettingError(f"{option(keyword)} needs {option('model', family.name)}, or a {class_name}.")
        return replace(self, family=family, task=task)

    def check_takes(self, keywords: Mapping[str, Any]) -> None:
        for keyword in (*_LIMITED_KEYWORDS, *_CLUSTER_KEYWORDS):
            if keywords[keyword] is not None and not _can_use(self.family, keyword):
                able = [name for name, family in MODELS.items() if _can_use(family, keyword)]
                raise SettingError(
                    f"The model {self.name!r} cannot use {option(keyword)}; "
                    f"pass {option('model')} with one of {listed(able)}."
                )

    def make(self, task: str, seed: int, categorical: list[str], text: list[str]) -> Any:
        """A new estimator; the user's own is never changed."""
        from sklearn.base import clone

        if task not in self.family.classes:
            raise SettingError(f"The model {self.name!r} cannot do {task}; choose another {option('model')}.")
        if self.template is None:
            estimator = getattr(sapwood, self.family.classes[task])(**self.family.preset)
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


def _can_use(family: Family, keyword: str) -> bool:
    can = family.capabilities
    return can.on_clusters if keyword in _CLUSTER_KEYWORDS else keyword in can.takes


def configured(estimator: Any, settings: dict[str, Any]) -> Any:
    known = estimator.get_params(deep=False)
    for name in settings:
        if name not in known:
            kind = type(estimator).__name__
            advice = f"; it tunes itself, so pass {option('model', 'boosting')} to choose settings"
            advice = advice if capabilities_of(estimator).tunes_itself else ""
            raise SettingError(f"{kind} has no setting {name!r}{suggestion(name, known) or advice}.")
    return estimator.set_params(**settings)


def refuse_forecaster(estimator: str, path: str | os.PathLike[str]) -> None:
    """For the commands that treat each row alone. `estimator` is the name of the class in the file."""
    if estimator == "Forecaster":
        raise ModelFileError(
            f"{path} holds a Forecaster, which this command cannot use. To forecast, run `sapwood forecast "
            f"FILE --model {shlex.quote(os.fspath(path))}`; `sapwood info` shows its backtest."
        )


class OpenedModel:
    """A fitted estimator of one target, or its file. A tree model's `predictor` needs no scikit-learn."""

    def __init__(self, model: Any) -> None:
        from sapwood.model.file.store import read_saved
        from sapwood.model.fitted import FittedModel

        self.path = os.fspath(model) if isinstance(model, str | os.PathLike) else None
        self._source, name = model, self.path or f"This {type(model).__name__}"
        if self.path is not None:
            self._source = saved = read_saved(self.path)
            refuse_forecaster(saved.estimator, name)
            if saved.estimator == "Autoencoder":
                raise ModelFileError(
                    f"{name} holds an autoencoder, which predicts nothing; use `sapwood embed`."
                )
            if saved.model is not None:
                saved.model.start_with_numpy()
            predictor = saved.model or sapwood.load(self.path).model_
        elif type(model).__name__ == "Forecaster":
            raise SettingError("A Forecaster cannot be used here; it has its own predict and backtest_.")
        else:
            # One of our estimators that is not fitted says so here.
            predictor = getattr(model, "model_", None) if family_of(model) is None else model.model_
            if not (isinstance(predictor, FittedModel) and predictor.scorer.is_savable):
                raise SettingError(
                    f"{name} is not a classifier or regressor made of Sapwood's own models, "
                    "nor a path; of `train`'s result, pass its `model`, and of another library's trees, "
                    "what `sapwood.convert` makes of them."
                )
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
