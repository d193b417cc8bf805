"""A whole fit: a fixed number of rounds, or probes, early stopping and usually a refit on all rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sapwood.data.source import MemorySource, Source
from sapwood.data.split import Holdout
from sapwood.learn.balance import balanced, unbalanced
from sapwood.learn.boosting import defaults
from sapwood.learn.boosting.callbacks import History
from sapwood.learn.boosting.context import ALL_ROWS, Plan, TrainingContext, Trial, encoder_for
from sapwood.learn.boosting.holdouts import holdouts_for, refits
from sapwood.learn.boosting.params import BoostingParams
from sapwood.learn.boosting.policy import BOOSTING
from sapwood.learn.boosting.probes import probe
from sapwood.learn.boosting.rounds import MAX_ROUNDS, Monitor, RunResult, Stopping
from sapwood.learn.constraints import check_features
from sapwood.learn.encoders.target import filled_encodings, with_target_encodings
from sapwood.learn.out_of_fold import OutOfFold
from sapwood.learn.relabelling import UntransformedMetric, net_of_exposure, with_log_target
from sapwood.model.fitted import FittedModel
from sapwood.model.trees.ensemble import TreeEnsemble
from sapwood.runtime.errors import SettingError
from sapwood.table.schema import Feature, Schema, key_feature


@dataclass(frozen=True, eq=False)
class Boosted:
    """A fitted model, how its trees were grown, and the validation loss after each round that was tried.

    `schema` is what the plan refers to, before its encodings were learned. `generated` has the
    formulas and keys that its trees were offered.
    """

    model: FittedModel
    schema: Schema
    plan: Plan
    generated: tuple[Feature, ...]
    validation_loss: np.ndarray
    history: History
    unseen: Holdout  # the rows that its trees did not learn from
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
    earlier: FittedModel | None = None,
    monitor: Monitor | None = None,
) -> Boosted:
    """Boost, on top of `earlier` if there is one. The first of any `validation_sets` stops the fit."""
    if source.is_sparse and (params.column_pairs or params.given_features or params.target_statistics):
        raise SettingError("column_pairs and target_statistics need a dense table, but X is sparse.")
    check_link(source, params)
    if params.log_target:
        source, *validation_sets = map(with_log_target, (source, *validation_sets))
        if monitor is not None:
            monitor = replace(monitor, scoring=[UntransformedMetric(metric=own) for own in monitor.scoring])
    holdouts = [] if not params.holds_out else [ALL_ROWS] if validation_sets else holdouts_for(source, params)
    schema = schema_for(source, params)
    if earlier is not None:
        earlier, schema = unbalanced(earlier), _continued_schema(earlier, source, params, holdouts, seed)
    context = TrainingContext(source, schema, params, monotonic, seed, n_threads, validation_sets, earlier)
    if params.given_features and earlier is None:
        check_features(schema, params.given_features, monotonic)
        context = context.with_generated({ALL_ROWS: params.given_features})
    shapes = defaults.shapes_to_try(params, source.is_sparse, bool(monotonic.any()))
    plan, can_learn = context.plan(shapes[0]), source.target.n_classes != 1 and bool(schema.features)

    def boosted(
        ensemble: TreeEnsemble, holdout: Holdout, run: RunResult | Trial, unseen: OutOfFold | None
    ) -> Boosted:
        model = context.model(ensemble, context.encoder(holdout).schema, context.closed)
        if params.objective.variance_power != 1:  # Poisson's gradients are the errors, which it zeroes itself
            model, unseen = balanced(model, source, unseen, n_threads)
        generated = _generated(context, plan)
        return Boosted(model, context.schema, plan, generated, run.curve, run.history, holdout, unseen)

    if not (params.stops_early and holdouts and can_learn):
        n_rounds = (params.n_rounds or BOOSTING.plain_rounds) if can_learn else 0
        holdout = holdouts[0] if holdouts and can_learn else ALL_ROWS
        ensemble, run = context.fit(plan, n_rounds, monitor, holdout)
        return boosted(ensemble, holdout, run, None)

    max_rounds, likely_rounds = params.n_rounds or MAX_ROUNDS, 0
    all_settled = len(shapes) == 1 and params.column_pairs is False and params.learning_rate is not None
    if source.n_rows < BOOSTING.min_rows_to_probe and not (params.column_pairs or validation_sets):
        plan = plan.at_rate(params.learning_rate or BOOSTING.plain_rate)
        max_rounds = params.n_rounds or BOOSTING.plain_rounds
    elif earlier is None and not all_settled and (params.column_pairs or not params.is_warm):
        is_lone = len(holdouts) == 1 and source.n_rows >= BOOSTING.folds_by_rows[-1][0]
        if is_lone and len(shapes) > 1:  # random cuts win on few rows
            shapes = tuple(shape for shape in shapes if shape != "random_cuts")
        context, (best, *_) = probe(context, shapes, holdouts)
        if context.params.noise > 1 and not validation_sets:
            holdouts = holdouts_for(source, context.params)
        rounds = min(defaults.rounds_wanted(source.n_rows, context.n_outputs), max_rounds)
        if params.learning_rate is None and params.n_rounds is None and params.patience is None:
            max_rounds = round(rounds if context.params.shrinkage > 1 else BOOSTING.overrun * rounds)
        rate = max(defaults.rate_for(best.n_rounds, rounds), BOOSTING.lowest_lone_rate if is_lone else 0)
        rate = params.learning_rate or rate
        plan = context.plan(best.trial.plan.shape, best.trial.plan.generated).at_rate(rate)
        reach = BOOSTING.likely_reach * best.n_rounds * BOOSTING.probe_rate
        likely_rounds = min(round(reach / rate), max_rounds)

    def search(context: TrainingContext) -> tuple[Trial, int]:
        share = BOOSTING.patient_share if len(holdouts) == 1 else BOOSTING.folds_patient_share
        stopping = Stopping(max_rounds, params.patience, params.tolerance, patient_share=share)
        trial = context.trial(plan, holdouts, stopping, "Choosing the number of rounds", monitor)
        growth = min(source.n_rows / trial.n_training, BOOSTING.max_refit_growth)
        return trial, min(round(trial.n_rounds * growth), params.n_rounds or MAX_ROUNDS)

    if validation_sets or not refits(params, holdouts):
        trial = search(context)[0]
        return boosted(trial.ensembles[0], holdouts[0], trial, trial.out_of_fold)
    is_watched = monitor is not None and (monitor.callbacks or monitor.is_verbose)
    is_small = isinstance(source, MemorySource) and source.n_rows * context.n_outputs < BOOSTING.heavy_table
    if likely_rounds and len(holdouts) == 1 and n_threads > 1 and is_small and not is_watched:
        trial, ensemble = context.refit_beside(plan, search, likely_rounds)
    else:
        trial, n_rounds = search(context)
        ensemble = context.fit(plan, n_rounds, monitor if is_watched else None)[0]
    return boosted(ensemble, ALL_ROWS, trial, trial.out_of_fold)


def _continued_schema(
    earlier: FittedModel, source: Source, params: BoostingParams, holdouts: list[Holdout], seed: int
) -> Schema:
    """The schema for more rounds, whose target encodings are empty, to be learned out of fold.

    They are the earlier fit's own where these rows give the same tables, and otherwise further features.
    """
    schema = earlier.schema
    columns = list(dict.fromkeys(own.column for own in schema.features if own.operation == "count"))
    longer = with_target_encodings(schema, columns, source.targets)
    if not (added := longer.features[len(schema.features) :]):
        return schema
    latest = [at for at in filled_encodings(schema) if not schema.features[at].is_keyed][-len(added) :]
    emptied = schema.with_features(
        replace(own, table=None) if at in latest else own for at, own in enumerate(schema.features)
    )
    again = encoder_for(source, emptied, params, next(iter(holdouts), Holdout()), seed).schema
    tables = ([np.asarray(own.features[at].table) for own in (schema, again)] for at in latest)
    return emptied if all(np.array_equal(old, new) for old, new in tables) else longer


def _generated(context: TrainingContext, plan: Plan) -> tuple[Feature, ...]:
    features = (context.schema.features[index] for index in plan.features)
    return tuple(
        own if not own.is_keyed else key_feature(own.columns)
        for own in features
        if own.generated and own.operation != "keytarget"
    )
