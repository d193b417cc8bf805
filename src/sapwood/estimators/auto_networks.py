"""The table transformer as a member of Auto's blend. Importing this needs the `neural` extra."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sapwood.data.dataset import Dataset
from sapwood.data.split import Holdout, Split
from sapwood.estimators.table_transformer import TableTransformerClassifier, TableTransformerRegressor
from sapwood.model.checks import check_model, require
from sapwood.model.file.records import from_plain
from sapwood.model.fitted import FittedModel
from sapwood.neural.supervised import NetworkModel, output_count
from sapwood.neural.table.transformer import TableModel, fit_table
from sapwood.runtime import clock
from sapwood.runtime.threads import thread_count
from sapwood.table.encoded import Encoded
from sapwood.table.encoding import encode


@dataclass(frozen=True, eq=False, kw_only=True)
class MixedModel(NetworkModel):
    """A score is the trees' part plus `weight` times the mean of the transformers' scores."""

    trees: FittedModel
    transformers: tuple[TableModel, ...]
    weight: float

    def outputs(self, table: Any, n_jobs: int | None) -> np.ndarray:
        return self.encoded_scores(encode(self.schema, table), thread_count(n_jobs))

    def encoded_scores(self, rows: Encoded, n_threads: int) -> np.ndarray:
        mean = np.mean([own.encoded_scores(rows, n_threads) for own in self.transformers], axis=0)
        return np.asarray(self.trees.engine.scores(rows, n_threads) + self.weight * mean)

    def score_one(self, row: Mapping[str, Any]) -> np.ndarray:
        mean = np.mean([own.score_one(row) for own in self.transformers], axis=0)
        return np.asarray(self.trees.score_one(row) + self.weight * mean)

    def predict_one(self, row: Mapping[str, Any]) -> Any:
        return self.labels_from(self.score_one(row)).tolist()[0]

    def predict_proba_one(self, row: Mapping[str, Any]) -> np.ndarray:
        return np.asarray(self.probabilities_from(self.score_one(row))[0])

    def check(self) -> None:
        check_model(self.trees)
        super().check()
        require(self.transformers and 0 < self.weight <= 1, "its transformers have no weight")
        for part in self.transformers:
            part.check()
        members: list[FittedModel | TableModel] = [self.trees, *self.transformers]
        for model in members:
            same = model.schema.columns == self.schema.columns
            require(same and output_count(model.target) == output_count(self.target), "its members differ")


class FoldNetworks:
    """A transformer for each fold, which that fold's rows stop."""

    def __init__(self, dataset: Dataset, split: Split, seed: int, n_threads: int) -> None:
        kind = TableTransformerRegressor if dataset.targets[0].classes is None else TableTransformerClassifier
        self._defaults = kind(n_estimators=1, random_state=seed, n_jobs=n_threads)
        self._dataset, self._split, self._n_threads = dataset, split, n_threads
        self._fitted: list[TableModel] = []

    def fit(self, folds: list[Holdout], deadline: float) -> np.ndarray:
        dataset, split, defaults = self._dataset, self._split, self._defaults
        scores = np.zeros((dataset.n_rows, output_count(dataset.targets[0])))
        for index, fold in enumerate(folds):
            trains, held = (np.flatnonzero(side(split.fold_ids)) for side in (fold.trains, fold.validates))
            learning, validation = dataset.take(trains), dataset.take(held)
            params, now = defaults._trainer_params(), clock.monotonic()
            params = replace(
                params, seed=params.seed + index, deadline=now + (deadline - now) / (len(folds) - index)
            )
            labels = defaults._training_labels(learning, validation, split.take(trains))
            model = fit_table(
                learning, validation.features, labels, *defaults._network_arguments(), params
            ).model
            scores[held] = model.encoded_scores(validation.features, self._n_threads)
            self._fitted.append(model)
        return scores

    def beside(self, trees: FittedModel, weight: float) -> Any:
        shared: dict[str, Any] = {
            "schema": trees.schema,
            "targets": trees.targets,
            "shift": 0.0,
            "scale": 1.0,
        }
        return MixedModel(**shared, trees=trees, transformers=tuple(self._fitted), weight=weight)


def restored(plain: Any) -> Any:
    """A saved MixedModel, proved consistent."""
    model = from_plain(MixedModel, plain)
    model = replace(model, schema=model.trees.schema)
    model.check()
    return model
