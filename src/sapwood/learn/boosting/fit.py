"""A whole fit: a fixed number of rounds, or probes, early stopping and then a refit on all rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sapwood.learn.boosting import defaults
from sapwood.learn.boosting.callbacks import History
from sapwood.learn.boosting.context import Plan, TrainingContext
from sapwood.learn.boosting.defaults import PLAIN_ROUNDS
from sapwood.learn.boosting.intervals import with_intervals
from sapwood.learn.boosting.params import BoostingParams
from sapwood.learn.boosting.probes import probe
from sapwood.learn.boosting.rounds import MAX_ROUNDS, Monitor, Stopping
from sapwood.learn.out_of_fold import OutOfFold
from sapwood.learn.relabelling import UntransformedMetric, net_of_exposure, with_log_target
from sapwood.learn.source import Batch, Source
from sapwood.learn.split import Holdout, folds_of, holdout_of, rows_by_fold_id, usable
from sapwood.learn.target_encoding import with_target_encodings
from sapwood.model.predictor import Model
from sapwood.runtime.errors import SettingError
from sapwood.table.schema import Feature, Schema

_VALIDATION_FRACTION = 0.15
_MAX_GROWTH = 1.5  # of the rounds, for a refit on more rows


@dataclass(frozen=True, eq=False)
class Boosted:
    """A fitted model, how its trees were grown, and the validation loss after each round that was tried.

    `pairs` are the pair features that its trees were offered.
    """

    model: Model
    plan: Plan
    pairs: tuple[Feature, ...]
    validation_loss: np.ndarray
    history: History
    out_of_fold: OutOfFold | None = None  # rows of the first validation set, if there is one


def schema_for(source: Source, params: BoostingParams) -> Schema:
    """The source's schema with the target encodings that boosting wants."""
    columns = [] if source.is_sparse else defaults.columns_for_statistics(params, source.schema)
    return with_target_encodings(source.schema, columns, source.targets)


def check_link(source: Source, params: BoostingParams) -> None:
    """Refuse an offset, an exposure or a transform that does not suit the loss."""
    kinds, n_classes = dict(source.schema.offsets), source.target.n_classes
    if params.log_target and params.objective.link != "identity":
        raise SettingError("target_transform='log' cannot go with a loss that has a log link of its own.")
    if "exposure" in kinds and params.link != "exp":
        raise SettingError(
            "An exposure needs a log link: a regressor with loss='poisson', 'tweedie' or 'gamma', or with "
            "target_transform='log'. To add to any other raw score, give an offset."
        )
    if kinds and n_classes not in (0, 2):
        raise SettingError(f"An offset needs a number or two classes to predict, but y has {n_classes:,}.")


def as_learned(source: Source, params: BoostingParams) -> Source:
    """The rows with what is left for trees to learn: the transformed target, net of offsets and censoring."""
    check_link(source, params)
    source = with_log_target(source) if params.log_target else source
    return net_of_exposure(source, params.objective.link, params.objective.is_censored)


def fit_boosting(
    source: Source,
    params: BoostingParams,
    monotonic: np.ndarray,
    seed: int,
    n_threads: int,
    *,
    validation_sets: Sequence[Source] = (),
    earlier: Model | None = None,
    monitor: Monitor | None = None,
) -> Boosted:
    """Boost, on top of `earlier` if there is one. The first of any `validation_sets` stops the fit."""
    if source.is_sparse and (params.column_pairs or params.given_pairs or params.target_statistics):
        raise SettingError("column_pairs and target_statistics need a dense table, but X is sparse.")
    check_link(source, params)
    held_out = validation_sets[0] if validation_sets else source
    if params.log_target:
        source, *validation_sets = map(with_log_target, (source, *validation_sets))
        if monitor is not None:
            monitor = replace(monitor, scoring=[UntransformedMetric(metric=own) for own in monitor.scoring])
    schema = schema_for(source, params) if earlier is None else earlier.schema
    context = TrainingContext(source, schema, params, monotonic, seed, n_threads, validation_sets, earlier)
    if params.given_pairs and earlier is None:
        context = context.with_pairs(params.given_pairs)
    shapes = defaults.shapes_to_try(params, source.is_sparse, bool(monotonic.any()))
    plan, can_learn = context.plan(shapes[0]), source.target.n_classes != 1 and bool(schema.features)
    holdouts = _holdouts(context) if can_learn and params.stops_early else []
    if not holdouts:
        ensemble, run = context.fit(plan, (params.n_rounds or PLAIN_ROUNDS) if can_learn else 0, monitor)
        unseen = None
        if params.cross_fits and can_learn:
            unseen = _cross_fitted(context, plan, params.n_rounds or PLAIN_ROUNDS)
        return Boosted(
            context.model(ensemble), plan, _pairs_of(context, plan), run.curve, run.history, unseen
        )

    max_rounds = params.n_rounds or MAX_ROUNDS
    all_settled = len(shapes) == 1 and params.column_pairs is False and params.learning_rate is not None
    if earlier is None and not all_settled and (params.refits or params.column_pairs):
        context, probes = probe(context, shapes, holdouts)
        if context.params.noise > 1:
            holdouts = _holdouts(context)
        rounds = min(defaults.rounds_wanted(source.n_rows, context.n_outputs), max_rounds)
        if params.learning_rate is None and params.n_rounds is None and params.patience is None:
            max_rounds = round(defaults.OVERRUN * rounds)
        plan = probes[0].plan.at_rate(params.learning_rate or defaults.rate_for(probes[0].n_rounds, rounds))
    stopping = Stopping(max_rounds, params.patience, params.tolerance)
    trial = context.trial(plan, holdouts, stopping, "Choosing the number of rounds", monitor)
    if validation_sets or not params.refits:
        model = context.model(trial.ensembles[0], holdouts[0])
    else:
        growth = min(source.n_rows / trial.n_training, _MAX_GROWTH)
        n_rounds = min(round(trial.n_rounds * growth), params.n_rounds or MAX_ROUNDS)
        is_watched = monitor is not None and (monitor.callbacks or monitor.is_verbose)
        model = context.model(context.fit(plan, n_rounds, monitor if is_watched else None)[0])
    if not source.target.n_classes and len(source.targets) == 1 and params.objective.predicts_target:
        model = with_intervals(model, held_out, trial.rows, model.labels_from(trial.scores))
    return Boosted(model, plan, _pairs_of(context, plan), trial.curve, trial.history, trial.out_of_fold)


def _cross_fitted(context: TrainingContext, plan: Plan, n_rounds: int) -> OutOfFold | None:
    """Held-out scores for a fit that needed none itself. Earlier trees have seen the rows, so give none."""
    folds = _holdouts(context)
    if not folds or (context.earlier is not None and not context.validation_sets):
        return None
    return context.trial(plan, folds, Stopping(n_rounds, is_early=False), "Scoring held-out rows").out_of_fold


def _pairs_of(context: TrainingContext, plan: Plan) -> tuple[Feature, ...]:
    features = (context.schema.features[index] for index in plan.features)
    return tuple(feature for feature in features if feature.other is not None)


def _holdouts(context: TrainingContext) -> list[Holdout]:
    source, params = context.source, context.params
    if context.validation_sets:
        return [Holdout()]
    wanted = [holdout_of(params.validation_fraction or _VALIDATION_FRACTION)]
    count = defaults.folds_wanted(round(source.n_rows / params.noise), context.n_outputs)
    if params.validation_fraction is None and params.refits and count > 1:
        wanted = folds_of(5, source.ordering)[:count]
    return usable(wanted, source.reduce(_rows_by_fold_id, np.add))


def _rows_by_fold_id(batch: Batch) -> np.ndarray:
    return rows_by_fold_id(batch.fold_ids)
