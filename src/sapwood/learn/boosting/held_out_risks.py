"""Out-of-fold risks for a survival booster's curves."""

import contextlib
import functools
import math
import operator

import numpy as np

from sapwood.data.labels import Labels
from sapwood.data.source import Batch, MemorySource, Source
from sapwood.data.split import NEVER_HELD, Holdout, Split, split_of
from sapwood.learn.boosting.context import ALL_ROWS, TrainingContext
from sapwood.learn.boosting.fit import Boosted
from sapwood.learn.boosting.params import BoostingParams
from sapwood.learn.boosting.rounds import Stopping
from sapwood.learn.out_of_fold import OutOfFold
from sapwood.model.fitted import FittedModel
from sapwood.runtime import progress
from sapwood.runtime.threads import thread_map

# A fit to fewer rows is noisier than the model, which makes the curves too modest. With many events thirds
# are within about half a point of fifths, for half the work.
_N_FOLDS, _N_FOLDS_IF_MANY, _MANY_EVENTS = 5, 3, 1000
_EVENTS_WANTED = 5000  # with these, a curve's standard error is under a point


def held_out_risks(
    boosted: Boosted,
    source: Source,
    params: BoostingParams,
    labels: Labels,
    monotonic: np.ndarray,
    seed: int,
    n_threads: int,
) -> OutOfFold | None:
    """Risks from fits with the model's own settings and rounds, each given the model's mean and spread.

    Cox's loss ignores the level, so each fit drifts to its own, and a fit to fewer rows spreads more.

    Early stopping's scores would not do. They are for other rounds and may be for very few rows, and a fit
    from `best_params_` could not repeat them.
    """
    model, n_rounds = boosted.model, boosted.model.ensemble.n_trees
    source = _with_fold_ids(source, seed)
    if not n_rounds or not (folds := _folds(source, labels)):
        return None
    plain = boosted.schema.with_features(
        own for own in boosted.schema.features if not own.generated
    ).with_trimmed_keys()
    context = TrainingContext(source, plain, params, monotonic, seed, n_threads)
    context = context.with_generated({ALL_ROWS: boosted.generated}) if boosted.generated else context

    def moments_of(fitted: FittedModel) -> tuple[float, float]:
        risks = np.concatenate(source.reduce(functools.partial(_risks_of, fitted, n_threads), operator.add))
        mean = np.average(risks, weights=labels.weight)
        return float(mean), math.sqrt(np.average(np.square(risks - mean), weights=labels.weight))

    (level, spread), scores = moments_of(model), np.full((source.n_rows, 1), np.nan)
    # A streamed table has no memory for more than one fit.
    n_at_once = min(n_threads, len(folds)) if isinstance(source, MemorySource) else 1
    context, stopping = context.on_threads(n_threads // n_at_once), Stopping(n_rounds, is_early=False)

    def score(index: int) -> None:
        with progress.reporting(None) if index % n_at_once else contextlib.nullcontext():
            trial = context.trial(boosted.plan, [folds[index]], stopping, "Fitting the curves")
        fitted = context.model(trial.ensembles[0], context.encoder(folds[index]).schema)
        fold_level, fold_spread = moments_of(fitted)
        scores[trial.rows] = level + (trial.scores - fold_level) * (
            spread / fold_spread if fold_spread else 0
        )

    thread_map(score, range(len(folds)), n_at_once)
    return OutOfFold.of_scored(scores, tuple(folds))


def _with_fold_ids(source: Source, seed: int) -> Source:
    """A fit that held out none of its own rows has drawn no split."""
    if isinstance(source, MemorySource) and (source.fold_ids == NEVER_HELD).all():
        return MemorySource(source.dataset, *split_of(source.dataset, seed))
    return source


def _folds(source: Source, labels: Labels) -> list[Holdout]:
    assert labels.event is not None
    split = Split(np.concatenate(source.reduce(_fold_ids_of, operator.add)), source.ordering)
    n_events = int(labels.event.sum())
    n_folds = _N_FOLDS if n_events < _MANY_EVENTS else _N_FOLDS_IF_MANY
    folds = [fold for fold in split.folds(n_folds) if labels.event[fold.trains(split.fold_ids)].any()]
    return folds[: math.ceil(n_folds * _EVENTS_WANTED / n_events)]


def _fold_ids_of(batch: Batch) -> list[np.ndarray]:
    return [batch.fold_ids]


def _risks_of(model: FittedModel, n_threads: int, batch: Batch) -> list[np.ndarray]:
    return [model.engine.scores(batch.features.with_schema(model.schema), n_threads)[:, 0]]
