"""A whole fit: plain rounds, or early stopping and then a refit on all rows."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from sapwood.learn.boosting.binned import Recipe
from sapwood.learn.boosting.binning import choose_binning
from sapwood.learn.boosting.booster import Booster, Settings
from sapwood.learn.boosting.defaults import MOST_ROUNDS, PLAIN_ROUNDS, Wishes, columns_for_statistics, settle
from sapwood.learn.boosting.losses import Loss
from sapwood.learn.folds import Holdout, holdout_of
from sapwood.learn.source import Source
from sapwood.learn.statistics import fit_lookups, with_lookups
from sapwood.model.ensemble import TreeEnsemble
from sapwood.model.predictor import Model
from sapwood.runtime import progress
from sapwood.table.schema import Schema


@dataclass(frozen=True, eq=False)
class Boosted:
    """A fitted model, and the validation loss after each round that was tried."""

    model: Model
    settings: Settings
    validation_loss: np.ndarray = field(default_factory=lambda: np.empty(0))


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
    n_classes = 0 if source.target.classes is None else len(source.target.classes)
    loss = Loss(wishes.loss, n_classes if n_classes > 2 else 1, wishes.alpha)
    settings = settle(wishes, source.n_rows, loss.n_outputs)
    schema = source.schema
    if earlier is None and not source.is_sparse:
        schema = with_lookups(schema, columns_for_statistics(wishes, schema), n_classes)
    lookups = fit_lookups(source, schema, given or Holdout(), seed)
    binning = choose_binning(source, lookups, wishes.most_bins, n_threads)
    recipe = Recipe(
        lookups, binning, source.is_sparse, n_classes > 0, None if earlier is None else earlier.ensemble
    )

    def booster_for(recipe: Recipe) -> Booster:
        return Booster(source, recipe, loss, settings, monotonic, seed, n_threads)

    def finished(ensemble: TreeEnsemble, schema: Schema, curve: list[float]) -> Boosted:
        if n_classes == 1:
            ensemble = replace(ensemble, base=np.ones(1), link="identity")
        model = Model(schema if earlier is None else earlier.schema, (source.target,), ensemble)
        return Boosted(model, settings, np.array(curve))

    n_rounds, curve = wishes.n_rounds or PLAIN_ROUNDS, []
    if n_classes == 1 or not schema.features:
        n_rounds = 0
    elif wishes.stops_early:
        holdout = given or holdout_of(wishes.validation_share or 0.15)
        trial = recipe if given else replace(recipe, lookups=fit_lookups(source, schema, holdout, seed))
        with booster_for(trial) as booster:
            if booster.n_validation:
                patience = wishes.patience or math.ceil(2 / settings.learning_rate)
                best, curve = stop_early(booster, wishes.n_rounds or MOST_ROUNDS, patience, wishes.tolerance)
                if given or not wishes.refits:
                    return finished(booster.ensemble(best), trial.lookups.schema, curve)
                n_rounds = min(
                    round(best * source.n_rows / booster.n_training), wishes.n_rounds or MOST_ROUNDS
                )
    with booster_for(recipe) as booster:
        while booster.n_rounds < n_rounds:
            booster.add_round()
            progress.report("Boosting", booster.n_rounds, n_rounds)
        return finished(booster.ensemble(), lookups.schema, curve)


def stop_early(
    booster: Booster, most_rounds: int, patience: int, tolerance: float
) -> tuple[int, list[float]]:
    """Boost until `patience` rounds bring no gain above `tolerance`; returns the best round and the losses."""
    best_round, best_loss, curve = booster.n_rounds, math.inf, []
    while booster.n_rounds < min(most_rounds, best_round + patience):
        booster.add_round()
        curve.append(booster.validation_loss())
        if curve[-1] < best_loss - max(tolerance, 1e-7 * curve[0]):
            best_round, best_loss = booster.n_rounds, curve[-1]
        progress.report("Choosing the number of rounds", booster.n_rounds)
    return best_round, curve
