"""The settings that leave no doubt about the task."""

import inspect
from typing import Any

import sapwood
from sapwood.estimators.families import TASKS
from sapwood.estimators.parameters.table import meaning_of
from sapwood.metrics.scorers import is_for_numbers
from sapwood.runtime.errors import SettingError
from sapwood.workflow.models import ModelSpec

_CHOICES_BY_TASK = ("loss", "criterion")


def settled_task(model: ModelSpec, exposure: str | None) -> str | None:
    """The task that the user named; or regression, if there is a setting that no classifier has."""
    if model.task is not None:
        return model.task
    settings, classes = model.settings, model.family.classes
    if exposure is not None or is_for_numbers(settings.get("scoring")):
        return "regression"
    for name, value in settings.items():
        fits = {task: _fit(classes[task], name, value) for task in TASKS if task in classes}
        if fits.get("regression", 0) > fits.get("classification", 0):
            return "regression"
    return None


def _fit(class_name: str, name: str, value: Any) -> int:
    """0 if the class has no such argument, 1 if it refuses this value of it, and else 2."""
    if name not in inspect.signature(getattr(sapwood, class_name)).parameters:
        return 0
    if name in _CHOICES_BY_TASK:
        try:
            meaning_of(class_name, name).kind.read(name, value, (), None)
        except SettingError:
            return 1
    return 2
