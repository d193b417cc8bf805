"""A whole fit: plain rounds, or probes, early stopping and then a refit on all rows."""

from dataclasses import dataclass, field

import numpy as np

from sapwood.learn.boosting import defaults
from sapwood.learn.boosting.booster import Settings
from sapwood.learn.boosting.defaults import MOST_ROUNDS, PLAIN_ROUNDS, Shape, Wishes
from sapwood.learn.boosting.probes import probe
from sapwood.learn.boosting.stopping import Stopping
from sapwood.learn.boosting.workshop import Workshop
from sapwood.learn.folds import Holdout, folds_of, holdout_of, rows_by_lot, usable
from sapwood.learn.intervals import with_intervals
from sapwood.learn.source import Batch, Source
from sapwood.learn.statistics import with_lookups
from sapwood.model.predictor import Model
from sapwood.runtime.errors import SettingError
from sapwood.table.schema import Schema

_VALIDATION_SHARE = 0.15
_MOST_GROWTH = 1.5  # of the rounds, for a refit on more rows


@dataclass(frozen=True, eq=False)
class Boosted:
    """A fitted model, how its trees were grown, and the validation loss after each round that was tried."""

    model: Model
    shape: Shape
    settings: Settings
    validation_loss: np.ndarray = field(default_factory=lambda: np.empty(0))


def schema_for(source: Source, wishes: Wishes) -> Schema:
    """The source's schema with the lookups that boosting wants."""
    columns = [] if source.is_sparse else defaults.columns_for_statistics(wishes, source.schema)
    return with_lookups(
        source.schema, columns, 0 if source.target.classes is None else len(source.target.classes)
    )


def fit_boosting(
    source: Source,
    wishes: Wishes,
    monotonic: np.ndarray,
    seed: int,
    n_threads: int,
    *,
    given: Holdout | None = None,
    earlier: Model | None = None,
) -> Boosted:
    """Boost, on top of `earlier` if there is one. Rows in `given` only ever validate."""
    if source.is_sparse and (wishes.column_pairs or wishes.target_statistics):
        raise SettingError("column_pairs and target_statistics need a dense table, but X is sparse.")
    schema = schema_for(source, wishes) if earlier is None else earlier.schema
    workshop = Workshop(source, schema, wishes, monotonic, seed, n_threads, given, earlier)
    shapes = defaults.shapes_to_try(wishes, source.is_sparse, bool(monotonic.any()))
    plan, can_learn = workshop.plan(shapes[0]), workshop.n_classes != 1 and bool(schema.features)
    holdouts = [] if not (can_learn and wishes.stops_early) else [given] if given else _holdouts(workshop)
    if not holdouts:
        ensemble = workshop.fit(plan, (wishes.n_rounds or PLAIN_ROUNDS) if can_learn else 0)
        return Boosted(workshop.model(ensemble), plan.shape, plan.settings)

    most_rounds = wishes.n_rounds or MOST_ROUNDS
    all_settled = len(shapes) == 1 and wishes.column_pairs is False and wishes.learning_rate is not None
    if earlier is None and not all_settled and (wishes.refits or wishes.column_pairs):
        workshop, probes = probe(workshop, shapes, holdouts)
        rounds = min(defaults.rounds_wanted(source.n_rows, workshop.loss.n_outputs), most_rounds)
        if wishes.learning_rate is None and wishes.n_rounds is None and wishes.patience is None:
            most_rounds = round(defaults.OVERRUN * rounds)
        plan = probes[0].plan.at_rate(wishes.learning_rate or defaults.rate_for(probes[0].n_rounds, rounds))
    stopping = Stopping(most_rounds, wishes.patience, wishes.tolerance)
    trial = workshop.trial(plan, holdouts, stopping, "Choosing the number of rounds")
    if given or not wishes.refits:
        model = workshop.model(trial.ensembles[0], holdouts[0])
    else:
        growth = min(source.n_rows / trial.n_training, _MOST_GROWTH)
        n_rounds = min(round(trial.n_rounds * growth), wishes.n_rounds or MOST_ROUNDS)
        model = workshop.model(workshop.fit(plan, n_rounds))
    if not workshop.n_classes:
        model = with_intervals(model, source, trial.rows, model.labels_from(trial.scores))
    return Boosted(model, plan.shape, plan.settings, trial.curve)


def _holdouts(workshop: Workshop) -> list[Holdout]:
    source, wishes = workshop.source, workshop.wishes
    wanted = [holdout_of(wishes.validation_share or _VALIDATION_SHARE)]
    if (
        wishes.validation_share is None
        and wishes.refits
        and (count := defaults.folds_wanted(source.n_rows, workshop.loss.n_outputs)) > 1
    ):
        wanted = folds_of(5, source.ordering)[:count]
    return usable(wanted, source.reduce(_rows_by_lot, np.add))


def _rows_by_lot(batch: Batch) -> np.ndarray:
    return rows_by_lot(batch.lots)
