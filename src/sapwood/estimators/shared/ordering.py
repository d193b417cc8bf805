"""What the ranker and the survival model share: each needs one more input a row, and is scored by order."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from sapwood.data.labels import events_of, input_column, read_row_inputs
from sapwood.data.roles import Roles
from sapwood.data.source import Source
from sapwood.estimators.families import capabilities_of
from sapwood.estimators.parameters.table import checked
from sapwood.estimators.shared.boosting_base import BaseGradientBoosting
from sapwood.explain.labels import EvaluationLabels
from sapwood.learn.boosting.callbacks import Callback
from sapwood.learn.objectives.base import Objective
from sapwood.metrics.base import Metric
from sapwood.metrics.tasks import OrderTask
from sapwood.runtime.errors import DataError, SettingError
from sapwood.table.columns import Numbers, check_present
from sapwood.table.frames import RawTable, as_table


class OrderBoosting(BaseGradientBoosting):
    _task: ClassVar[OrderTask]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _check_roles(self, roles: Roles) -> None:
        self._required(getattr(roles, self._task.row_input))
        for name in roles.by_argument:
            if name not in ("weight", "time", *capabilities_of(self).takes):  # survival explains time itself
                raise SettingError(f"{type(self).__name__} takes no {name}.")

    def _objective(self, n_classes: int) -> Objective:
        checked(self, "loss")  # refuses even a saved function, which would see neither queries nor events
        return super()._objective(n_classes)

    def _metric_named(self, name: str) -> Metric:
        raise NotImplementedError

    def _scoring_metrics(self, source: Source) -> list[Metric]:
        return [self._metric_named(self.scoring if isinstance(self.scoring, str) else "")]

    def _boost(self, *args: Any, **kwargs: Any) -> Self:
        super()._boost(*args, **kwargs)
        self.model_ = replace(self.model_, targets=(replace(self.model_.target, order_task=self._task.name),))
        return self

    def _fit_ordered(
        self,
        X: Any,
        y: Any,
        given: Any,
        sample_weight: Any,
        validation: list[dict[str, Any]],
        groups: Any,
        time: Any,
        callbacks: Sequence[Callback] | None,
    ) -> Self:
        """`given` is the task's input: values, or the name of a column, which the model remembers."""
        name, column = self._task.row_input, given if isinstance(given, str) else None
        for own in validation:
            own[name] = self._required(column if own[name] is None else own[name], f"{name}_val")
        self._fit_rows(
            X, y, sample_weight, {name: self._required(given)}, validation, groups, time, callbacks
        )
        self.model_.facts.set_role_column(name, column)
        return self

    def _required(self, given: Any, argument: str | None = None) -> Any:
        if given is None:
            name = self._task.row_input
            raise SettingError(
                f"{type(self).__name__} needs each row's {name}: "
                f"pass {argument or name}= with the values, or with the name of a column."
            )
        return given

    def _as_in_training(self, given: Any, table: RawTable) -> Any:
        """Events by the value that `train` was told marks them. Booleans say it themselves."""
        if (event_value := self.model_.facts.event_value) is None:
            return given
        column = input_column(given, table, "event")
        if not isinstance(given, str) and isinstance(column, Numbers) and column.values.dtype == bool:
            return given
        check_present(column, "event")
        return events_of(column, event_value)

    def _evaluation_labels(self, table: RawTable, y: Any, given: Any, sample_weight: Any) -> EvaluationLabels:
        if not table.n_rows:
            raise DataError("The table has no rows to score.")
        name = self._task.row_input
        given = self._required(self.model_.facts.role_column(name) if given is None else given)
        given = self._as_in_training(given, table)
        plain = super()._evaluation_labels(table, y, None, sample_weight)
        with_input = replace(plain.labels, **read_row_inputs({name: given}, table))
        labels = replace(plain, labels=with_input, task=self._task)
        counted = labels.take(np.flatnonzero(labels.weights)).first
        if math.isnan(self._task.metric(counted, np.zeros((len(counted), 1)))):
            raise self._task.metric.undefined()
        return labels

    def _score(self, X: Any, y: Any, given: Any, sample_weight: Any) -> float:
        table = as_table(X)
        labels, scores = self._evaluation_labels(table, y, given, sample_weight), self.predict(table)
        kept = np.flatnonzero(labels.weights)
        return self._task.metric(labels.take(kept).first, scores[kept, None])
