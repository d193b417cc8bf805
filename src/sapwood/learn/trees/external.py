"""Bagging and AdaBoost over external members: any scikit-learn estimators but Sapwood's plain trees."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NoReturn

import numpy as np
from sklearn.utils import _safe_indexing
from sklearn.utils.parallel import Parallel, delayed

from sapwood.data.dataset import Dataset
from sapwood.learn.out_of_fold import OutOfFold
from sapwood.learn.trees.adaboost import (
    AdaBoostParams,
    Rounds,
    boost,
    combine_rounds,
    votes_of,
)
from sapwood.learn.trees.bags import GROWTH, Bag
from sapwood.learn.trees.cart import row_weights
from sapwood.learn.trees.external_tables import (
    class_positions,
    fit_member,
    library_of,
    member_table,
    pick_columns,
    takes_weights,
)
from sapwood.model.facts import TrainingFacts
from sapwood.model.fitted import FittedModel
from sapwood.model.scorer import RowScorer, Scorer, checked_row
from sapwood.model.training_summary import column_summary
from sapwood.model.trees.ensemble import Link
from sapwood.model.trees.medians import weighted_median
from sapwood.runtime.errors import SettingError
from sapwood.table.frames import as_table
from sapwood.table.schema import Schema


@dataclass(frozen=True, eq=False)
class ExternalRows:
    """The checked training rows, and the table and target that members get."""

    dataset: Dataset
    table: Any
    y: np.ndarray

    @classmethod
    def of(cls, dataset: Dataset, table: Any) -> "ExternalRows":
        classes, outcome = dataset.targets[0].classes, dataset.y[:, 0]
        table = table if dataset.kept is None else _safe_indexing(table, dataset.kept)
        return cls(dataset, table, outcome if classes is None else classes[outcome])

    def model(self, scorer: "ExternalScorer") -> FittedModel:
        """Its schema needs every column, and derives no features."""
        schema = self.dataset.schema
        columns = tuple(replace(column, set_aside=None) for column in schema.columns)
        facts = TrainingFacts(summary=column_summary(self.dataset.features))
        return FittedModel(replace(schema, columns=columns, features=()), self.dataset.targets, scorer, facts)


@dataclass(frozen=True, eq=False)
class ExternalScorer(Scorer):
    """Fitted members of the class `kind`, which get frames of the `library` that they were fitted on."""

    is_savable: ClassVar[bool] = False

    members: list[Any]
    classes: np.ndarray | None
    library: str
    kind: str

    @property
    def description(self) -> str:
        return (
            f"the members are {self.kind} estimators, "
            "not Sapwood's greedy decision trees with a fixed ccp_alpha"
        )

    def combined(self, table: Any) -> np.ndarray:
        """The scores of a table that is `matched`."""
        raise NotImplementedError

    def importances(self, n_columns: int) -> np.ndarray:
        raise NotImplementedError

    def matched(self, schema: Schema, rows: Any) -> Any:
        """The table with the columns of the fit, in their order."""
        table = member_table(rows, self.library)
        return pick_columns(table, list(schema.positions_of(as_table(table)).values()))

    def scores(self, schema: Schema, table: Any, n_jobs: int | None) -> np.ndarray:
        return self.combined(self.matched(schema, table))

    def row_scorer(self, schema: Schema) -> RowScorer:
        def score(row: Mapping[str, Any]) -> np.ndarray:
            table = self.matched(schema, [checked_row(row)])
            return np.asarray(self.combined(table if schema.named else table.to_numpy())[0])

        return score

    def as_trees(self) -> NoReturn:
        raise SettingError(f"This needs a tree model, but {self.description}.")


@dataclass(frozen=True, eq=False)
class BaggedMembers(ExternalScorer):
    """The mean of members that each read the `columns` of their bag."""

    columns: list[np.ndarray]
    votes: bool

    @classmethod
    def of(cls, members: list[Any], rows: ExternalRows, bags: list[Bag], *, votes: bool) -> "BaggedMembers":
        classes, columns = rows.dataset.targets[0].classes, [bag.drawn_columns() for bag in bags]
        return cls(members, classes, library_of(rows.table), type(members[0]).__name__, columns, votes)

    @property
    def link(self) -> Link:
        return "identity"

    def combined(self, table: Any) -> np.ndarray:
        return self.mean(self._member_scores, table)

    def mean(self, answer: Callable[[Any, Any], np.ndarray], table: Any) -> np.ndarray:
        """Of `answer(member, its columns of the table)`."""
        members = zip(self.members, self.columns, strict=True)
        total = sum(answer(member, pick_columns(table, columns)) for member, columns in members)
        return np.asarray(total / len(self.members))

    def importances(self, n_columns: int) -> np.ndarray:
        importances = np.zeros(n_columns)
        for member, columns in zip(self.members, self.columns, strict=True):
            importances[columns] += member.feature_importances_ / len(self.members)
        return importances

    def out_of_bag(self, bags: list[Bag], table: Any) -> OutOfFold:
        sums = np.zeros((table.shape[0], 1 if self.classes is None else len(self.classes)))
        n_votes = np.zeros((table.shape[0], 1))
        for member, bag in zip(self.members, bags, strict=True):
            if len(rows := np.flatnonzero(bag.row_counts() == 0)):
                sums[rows] += self._member_scores(
                    member, pick_columns(_safe_indexing(table, rows), bag.drawn_columns())
                )
                n_votes[rows] += 1
        return OutOfFold.of_scored(sums / np.where(n_votes > 0, n_votes, np.nan))

    def _member_scores(self, member: Any, table: Any) -> np.ndarray:
        classes = self.classes
        if classes is None:
            return np.reshape(member.predict(table), (-1, 1))
        scores = np.zeros((table.shape[0], len(classes)))
        if self.votes or not hasattr(member, "predict_proba"):
            scores[np.arange(len(scores)), class_positions(classes, member.predict(table))] = 1
        else:
            scores[:, class_positions(classes, member.classes_)] = member.predict_proba(table)
        return scores


def fit_bagged(
    template: Any, rows: ExternalRows, bags: list[Bag], n_jobs: int | None, verbose: int
) -> list[Any]:
    """A member for each bag."""
    weight = row_weights(rows.dataset)
    tasks = (
        delayed(fit_member)(
            template,
            pick_columns(rows.table, bag.drawn_columns()),
            rows.y,
            weight * bag.row_counts(),
            bag.seed_for(GROWTH),
            None if takes_weights(template) else int(bag.row_counts().sum()),
        )
        for bag in bags
    )
    return list(Parallel(n_jobs, verbose=verbose)(tasks))


@dataclass(frozen=True, eq=False)
class BoostedMembers(ExternalScorer):
    """AdaBoost's members: `base` plus their weighted votes, or the weighted median of their numbers."""

    weights: np.ndarray
    base: np.ndarray

    @property
    def link(self) -> Link:
        return "identity" if self.classes is None else "logistic" if len(self.classes) == 2 else "softmax"

    def combined(self, table: Any) -> np.ndarray:
        if self.classes is None:
            return weighted_median(self._numbers(table), self.weights)
        return deque(self.stages(table), 1)[0] if self.members else np.tile(self.base, (table.shape[0], 1))

    def stages(self, table: Any) -> Iterator[np.ndarray]:
        """The scores after each member."""
        if self.classes is None:
            numbers = self._numbers(table)
            for stop in range(1, len(self.members) + 1):
                yield weighted_median(numbers[:, :stop], self.weights[:stop])
            return
        scores, votes = self.base, votes_of(len(self.classes))
        for member, weight in zip(self.members, self.weights, strict=True):
            scores = scores + weight * votes[class_positions(self.classes, member.predict(table))]
            yield scores

    def importances(self, n_columns: int) -> np.ndarray:
        each = [member.feature_importances_ for member in self.members]
        return np.average(each, 0, self.weights) if each else np.zeros(n_columns)

    def _numbers(self, table: Any) -> np.ndarray:
        return np.column_stack([member.predict(table) for member in self.members])


def fit_boosted(
    template: Any, rows: ExternalRows, params: AdaBoostParams, seed: int
) -> tuple[FittedModel, Rounds[Any]]:
    dataset, table, y = rows.dataset, rows.table, rows.y
    classes, weight = dataset.targets[0].classes, dataset.weight
    if classes is not None and not takes_weights(template):
        raise SettingError(
            f"AdaBoost reweights rows, but {type(template).__name__}.fit takes no sample_weight."
        )

    def fit(own: np.ndarray, seed: int) -> tuple[Any, np.ndarray]:
        if classes is not None:
            member = fit_member(template, table, y, own, seed, None)
            return member, class_positions(classes, member.predict(table))
        n_draws = None if weight is not None and takes_weights(template) else len(y)
        member = fit_member(template, table, y, own if weight is None else own * weight, seed, n_draws)
        return member, np.ravel(member.predict(table))

    rounds = boost(fit, dataset, params, seed)
    start, weights = combine_rounds(rounds, dataset)
    kind = type(template).__name__
    return rows.model(
        BoostedMembers(rounds.members, classes, library_of(table), kind, weights, start.base)
    ), rounds
