"""The fits of `train`: those that are scored, and usually one on all rows."""

import copy
import functools
from collections.abc import Collection
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from sapwood.files.cells.text import CELLS
from sapwood.learn.checkpoint import Checkpoint
from sapwood.runtime import clock
from sapwood.runtime.errors import DataError, counted, unwarned, warn
from sapwood.workflow.examples import Examples
from sapwood.workflow.frontend import frontend, option
from sapwood.workflow.models import ModelSpec, OpenedModel
from sapwood.workflow.results import Scoring
from sapwood.workflow.targets import warn_of_sentinels
from sapwood.workflow.training.cross_validation import CrossValidation
from sapwood.workflow.training.decisions import DecisionOptions, follow_all_rows
from sapwood.workflow.training.finishing import (
    borrow_intervals,
    check_for_leaks,
    entity_facts,
    record_scores,
    require_usable_column,
    warn_of_scores,
)
from sapwood.workflow.training.folds import Fold, folds_for
from sapwood.workflow.training.holdout import ScoringSplit
from sapwood.workflow.training.rows import GatheredRows, TrainingRows
from sapwood.workflow.training.structure.sample import sample_rows
from sapwood.workflow.training.structure.search import Structure, find_structure
from sapwood.workflow.training.trainable import Trainable
from sapwood.workflow.training.training_data import TrainingData

_SHARES_OF_TIME = {1: 0.9, 2: 0.4, 3: 0.3}  # of what is left, by the number of fits still to come
_SHARE_BEFORE_FOLDS = 1 / 3  # for the final fit, which matters more than any one fold's
_MIN_FIT_SECONDS = 0.1


class Fitter:
    """Makes the fits that are scored and the fit on all rows, and one more where rows name repeated entities.

    `deadline` is on the clock of `clock.monotonic`. `cross_validation` is set if the score came from folds.
    """

    def __init__(
        self,
        model: ModelSpec,
        data: TrainingData,
        seed: int,
        checkpoint: Checkpoint | None,
        deadline: float | None,
        decision: DecisionOptions,
    ) -> None:
        self._model, self._data, self._seed = model, data, seed
        self._checkpoint, self._deadline, self._decision = checkpoint, deadline, decision
        self.cross_validation: CrossValidation | None = None
        self._labels = data.rows.at_hand()
        decision.check_target(data.task, self._labels)
        self._make_estimator()  # refuses a wrong setting before any step is announced
        is_sequence = model.capabilities.reads_sequences
        features = [] if is_sequence else self._with_features.X.get_columns()
        numbers = [self._labels.y, *features] if data.task == "regression" else features
        warn_of_sentinels([cells for cells in numbers if cells.name not in data.options.categorical])
        self.structure = find_structure(data, is_sequence) if data.options.finds_structure else Structure()
        self.structure.announce()
        self._rows = data.rows.guided(self.structure.guides)

    @functools.cached_property
    def _with_features(self) -> Examples:
        """All the rows if they are held, and else a sample."""
        return (
            self._labels if self._data.rows.is_held else sample_rows(self._data, self._data.roles.features)[0]
        )

    @functools.cached_property
    def _uncommon_share(self) -> float:
        outcomes = self._labels.by_role.get("event", self._labels.y)
        return float(1 - outcomes.alias(CELLS).unique_counts().to_numpy().max() / len(outcomes))

    @property
    def split(self) -> ScoringSplit:
        roles, found = self._data.roles, self.structure
        if found.date is not None:
            roles = replace(roles, time=found.date.column)
        return ScoringSplit(
            roles, len(self._rows), self._seed, found.copies is not None, self._uncommon_share
        )

    @property
    def _n_fits(self) -> int:
        return 1 + (not self.split.is_spared) + (self.structure.entity is not None)

    def fit_and_score(self, cv: int | str | None) -> Scoring | None:
        """Score on rows that take no part in fitting or early stopping. None if there are too few rows.

        `cv` is a number of folds, "folds" for the usual ones, "holdout", or None to go by the table's size.
        """
        if cv != "holdout" and (cv is not None or self.split.is_rough):
            rows, folds = self.folds(cv if isinstance(cv, int) else None)
            if len(folds) > 1:
                return self._cross_validate(rows, folds)
            if cv is not None:
                return self.fit_and_score(2)  # which reaches further back in time, or says why it cannot
        return self._score_holdout()

    def score_default_boosting(self, cv: int | str | None) -> Scoring | None:
        """What `fit_and_score` gives for default boosting, on the same rows and the same split."""
        rival = copy.copy(self)
        rival._model, rival._checkpoint, rival._deadline = self._model.as_default_boosting(), None, None
        rival.structure = replace(self.structure, entity=None)
        frontend.get().note("The report compares this model with default boosting, which is fitted now.")
        with unwarned():
            return rival.fit_and_score(cv)

    def folds(self, asked: int | None, among: TrainingRows | None = None) -> tuple[GatheredRows, list[Fold]]:
        """All rows, or those `among`, and their folds: two or more if a number is `asked` for."""
        split, rows = self.split, (among or self._rows).gathered(self.split.seed)
        folds = folds_for(
            rows.examples,
            rows.fold_ids,
            rows.rows.roles.ordering,
            asked,
            classifies=self._data.task == "classification",
        )
        if asked is not None and len(folds) < asked:
            units = {"rows": "rows", "groups": "groups", "time": "distinct times"}[split.ordering]
            cause = f"too few {units} for {option('cv', asked)}, as each fold must leave something to learn"
            if len(folds) < 2:
                raise DataError(
                    f"The table has {cause}. `train` can score it with {option('cv', 'holdout')}."
                )
            warn(f"The table has {cause}, so there are {len(folds)} folds.", kind="fewer_folds")
        return rows, folds

    def fit_with_columns(self, rows: TrainingRows, columns: Collection[str], pos_label: Any) -> Trainable:
        pos_label = self._decision.pos_label if pos_label is None else pos_label
        estimator: Trainable = self._fit(rows.using(columns), "columns", 1.0, pos_label).estimator
        return estimator

    def _cross_validate(self, rows: GatheredRows, folds: list[Fold]) -> Scoring:
        """The fit on all rows comes first, since it settles the classes and the positive one."""
        final, estimators = self._fit_all_rows(_SHARE_BEFORE_FOLDS), []
        require_usable_column(final.model_.schema)
        target, n_fits = final.model_.target, len(folds) + (self.structure.entity is not None)
        for done, fold in enumerate(folds):
            training = rows.where(fold.trains)
            step = f"Fitting on {counted(len(training), 'row')} for fold {done + 1} of {len(folds)}"
            with unwarned(), frontend.get().step(step):
                fitted = self._fit(training, f"fold {done + 1}", 1 / (n_fits - done), target.pos_label)
            estimators.append(fitted.estimator)
        self.cross_validation = found = CrossValidation.of(rows.examples, folds, estimators, final.model_)
        found.settle_decisions(final, self._decision)
        description = self.split.in_folds(len(folds))
        if self._decision.learns:
            description += f"; for each, the others served to {self._decision.purpose}"
        scoring = found.scoring(final, description)
        scoring.new_entities = self._score_new_entities(final, _SHARES_OF_TIME[1])
        return scoring

    def _score_holdout(self) -> Scoring | None:
        if (parts := self._rows.split(self.split)) is None:
            return None
        training, held_out = parts
        is_kept, n_fits = self.split.is_spared, self._n_fits
        fitted = self._fit_trial(training, "trial", None if is_kept else "a score", _SHARES_OF_TIME[n_fits])
        held_out, description = self._decision.tune(fitted.estimator, held_out, self.split)
        scoring = _scoring(fitted, training, held_out, description, is_kept)
        share_of_time = _SHARES_OF_TIME[max(n_fits - 1, 1)]
        scoring.new_entities = self._score_new_entities(fitted.estimator, share_of_time)
        return scoring

    def warn_of(self, scoring: Scoring | None) -> None:
        """What the user must know before trusting the score, or the model."""
        warn_of_scores(scoring, self._labels.y, self.structure)

    def _score_new_entities(self, trial: Trainable, share_of_time: float) -> Scoring | None:
        """How a model that is fitted and decides like the trial model does on entities that it never saw."""
        if (entity := self.structure.entity) is None:
            return None
        split = replace(self.split, roles=replace(self.split.roles, groups=entity.column), keeps_copies=False)
        try:
            parts = self._rows.guided({"group": entity}).split(split)
        except DataError:  # no split by both entity and time leaves rows on each side
            parts = None
        if parts is None:
            return None
        training, held_out = parts[0].guided({"group": self.structure.copies}), parts[1]
        purpose = f"a score on new values of {entity.column!r}"
        fitted = self._fit_trial(training, "entities", purpose, share_of_time)
        if fitted.predictor.target.n_classes != trial.model_.target.n_classes:
            return None  # a class lies wholly in the held-out entities
        self._decision.finish(fitted.estimator, trial)
        return _scoring(fitted, training, held_out, str(split), False)

    def _fit_trial(
        self, training: TrainingRows, stage: str, purpose: str | None, share_of_time: float
    ) -> OpenedModel:
        """A fit with no other `purpose` is the one to keep, and only that one gives warnings."""
        step = f"Fitting on {counted(len(training), 'row')}" + (f" for {purpose}" if purpose else "")
        with unwarned() if purpose else nullcontext(), frontend.get().step(step):
            fitted = self._fit(training, stage, share_of_time, self._decision.pos_label)
        if fitted.predictor.target.n_classes == 2:
            follow_all_rows(fitted.estimator, self._labels.baseline_for(fitted.predictor))
        self._decision.fix(fitted.estimator)
        return fitted

    def final_model(self, scoring: Scoring | None) -> OpenedModel:
        """The scored model if it is to be kept, and else a fit on all rows; with the facts of training."""
        if scoring is not None and (self.cross_validation or scoring.provenance["is_kept"]):
            estimator = scoring.model.estimator
        else:
            estimator = self._fit_all_rows(1.0)
            self._decision.finish(estimator, None if scoring is None else scoring.model.estimator)
        fitted, can = OpenedModel(estimator), self._model.capabilities
        require_usable_column(fitted.predictor.schema)
        if scoring is not None and self._data.task == "regression" and can.needs is None:
            borrow_intervals(estimator, scoring, self.cross_validation)
        if not (can.tunes_itself or can.reads_sequences):  # a sequence has no columns to check
            seen = scoring.examples if scoring and not self._rows.is_held else self._with_features
            check_for_leaks(fitted.predictor, seen, by_group=self.split.ordering != "rows")
        self._data.record_in(fitted.predictor.facts)
        record_scores(fitted.predictor, self._labels, scoring, self.structure)
        return fitted

    def _fit_all_rows(self, share_of_time: float) -> Trainable:
        with frontend.get().step(f"Fitting on all {counted(len(self._rows), 'row')}"):
            estimator: Trainable = self._fit(
                self._rows, "final", share_of_time, self._decision.pos_label
            ).estimator
        return estimator

    def facts(self, scoring: Scoring | None) -> dict[str, Any]:
        """The keys of `--json` that say which rows were learned from, and which were scored."""
        found, folds = self.structure.facts(), self.cross_validation
        is_kept = scoring is not None and scoring.provenance["is_kept"]
        return {
            "target": self._data.roles.target,
            "rows": len(self._rows),
            "held_out_rows": len(scoring.examples) if scoring else 0,
            "held_out_by": self.split.ordering if scoring else None,
            "scored_on": scoring and scoring.label(found["entity"]),
            "scored_model": scoring and ("folds" if folds else "final" if is_kept else "trial"),
            "cv": folds and len(folds.fits),
            "folds": folds.fold_facts(scoring) if folds and scoring else None,
            "found": found,
            "new_entities": entity_facts(self.structure, scoring),
        }

    def _make_estimator(self) -> Trainable:
        data = self._data
        categorical = [name for name in data.options.categorical if name in data.roles.features]
        estimator: Trainable = self._model.make(data.task, self._seed, categorical, data.options.text)
        return estimator

    def _fit(self, rows: TrainingRows, stage: str, share_of_time: float, pos_label: Any) -> OpenedModel:
        estimator = self._make_estimator()
        if pos_label is not None:
            estimator.set_params(pos_label=pos_label)
        if self._deadline is not None:
            seconds = (self._deadline - clock.monotonic()) * share_of_time
            estimator.set_params(time_limit=max(_MIN_FIT_SECONDS, seconds))
        with self._checkpoint.recording(stage) if self._checkpoint else nullcontext():
            rows.fit(estimator)
        return OpenedModel(estimator)


def _scoring(
    trial: OpenedModel, training: TrainingRows, held_out: Examples, description: str, is_kept: bool
) -> Scoring:
    with unwarned():
        return Scoring(
            OpenedModel(trial.estimator),
            held_out,
            training.at_hand().baseline_for(trial.predictor),
            f"{counted(len(held_out), 'held-out row')}, {description}",
            {"held_out": True, "n_learned": len(training), "split": description, "is_kept": is_kept},
        )
