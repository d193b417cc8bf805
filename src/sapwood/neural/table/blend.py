"""The table transformer as a member of Auto's blend."""

from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np

from sapwood.data.dataset import Dataset
from sapwood.data.split import Holdout, Split
from sapwood.model.checks import check_model, check_network_model, require
from sapwood.model.file.records import model_from_plain
from sapwood.model.fitted import FittedModel
from sapwood.model.scorer import RowScorer, Scorer, TreeScorer
from sapwood.model.trees.ensemble import Link
from sapwood.neural.layers import TransformerConfig
from sapwood.neural.supervised import TrainingLabels, output_count
from sapwood.neural.table.transformer import TableScorer, fit_table
from sapwood.neural.training import TrainerParams
from sapwood.runtime import clock
from sapwood.runtime.errors import SettingError
from sapwood.table.encoded import Encoded
from sapwood.table.schema import Schema


@dataclass(frozen=True, eq=False)
class MixedScorer(Scorer):
    """A score is the trees' part plus `weight` times the mean of the transformers' scores."""

    trees: Annotated[FittedModel, TreeScorer]
    transformers: tuple[Annotated[FittedModel, TableScorer], ...]
    weight: float
    shift: float  # always 0 and 1; every saved model of networks has these keys
    scale: float

    @property
    def link(self) -> Link:
        return self.transformers[0].link

    def encoded_scores(self, rows: Encoded, n_threads: int) -> np.ndarray:
        mean = np.mean([member.encoded_scores(rows, n_threads) for member in self.transformers], axis=0)
        return np.asarray(self.trees.encoded_scores(rows, n_threads) + self.weight * mean)

    def row_scorer(self, schema: Schema) -> RowScorer:
        trees, *networks = (
            model.scorer.row_scorer(replace(model.schema, columns=schema.columns))
            for model in (self.trees, *self.transformers)
        )
        return lambda row: trees(row) + self.weight * np.mean([score(row) for score in networks], axis=0)

    def as_trees(self) -> TreeScorer:
        raise SettingError(
            "This blend includes a transformer, so it is no tree model; fit with neural=False to explain "
            "or export it, or use permutation_importance."
        )


class FoldNetworks:
    """A transformer for each fold, which that fold's rows stop. `network` is as for `fit_table`."""

    def __init__(
        self,
        dataset: Dataset,
        split: Split,
        network: tuple[TransformerConfig, float, int | None],
        params: TrainerParams,
        n_threads: int,
    ) -> None:
        self._dataset, self._split, self._network = dataset, split, network
        self._params, self._n_threads = params, n_threads
        self._fitted: list[FittedModel] = []

    def fit(self, folds: list[Holdout], deadline: float) -> np.ndarray:
        dataset, split = self._dataset, self._split
        scores = np.zeros((dataset.n_rows, output_count(dataset.targets[0])))
        for index, fold in enumerate(folds):
            trains, held = (np.flatnonzero(side(split.fold_ids)) for side in (fold.trains, fold.validates))
            learning, validation, now = dataset.take(trains), dataset.take(held), clock.monotonic()
            own_deadline = now + (deadline - now) / (len(folds) - index)
            params = replace(self._params, seed=self._params.seed + index, deadline=own_deadline)
            labels = TrainingLabels.of(learning, validation, split.take(trains), 0.0)
            model = fit_table(learning, validation.features, labels, *self._network, params).model
            scores[held] = model.encoded_scores(validation.features, self._n_threads)
            self._fitted.append(model)
        return scores

    def beside(self, trees: FittedModel, weight: float) -> FittedModel:
        return FittedModel(
            trees.schema, trees.targets, MixedScorer(trees, tuple(self._fitted), weight, 0.0, 1.0)
        )


def restored(plain: Any) -> FittedModel:
    """A saved blend of trees and transformers, proved consistent."""
    model = model_from_plain(MixedScorer, plain)
    scorer = model.scorer
    assert isinstance(scorer, MixedScorer)
    model = replace(model, schema=scorer.trees.schema.with_markers(model.schema.marker_texts))
    check_model(scorer.trees)
    check_network_model(model)
    require(scorer.transformers and 0 < scorer.weight <= 1, "its transformers have no weight")
    require((scorer.shift, scorer.scale) == (0, 1), "its blend is rescaled")
    for member in scorer.transformers:
        assert isinstance(member.scorer, TableScorer)
        check_network_model(member)
        member.scorer.check()
    for member in (scorer.trees, *scorer.transformers):
        same = member.schema.columns == scorer.trees.schema.columns
        require(same and output_count(member.target) == output_count(model.target), "its members differ")
    return model
