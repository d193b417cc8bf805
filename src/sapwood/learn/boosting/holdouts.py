"""Which rows validate a boosting fit, which train its probes, and whether it is fitted again on all rows."""

import operator
from collections.abc import Sequence

import numpy as np

from sapwood.data.source import Batch, Source, rows_by_class
from sapwood.data.split import N_FOLD_IDS, Holdout, folds_of, holdout_of, rows_by_fold_id, usable
from sapwood.learn.boosting.params import BoostingParams
from sapwood.learn.boosting.policy import BOOSTING


def holdouts_for(source: Source, params: BoostingParams) -> list[Holdout]:
    """Several folds of a small table in turn, or as much of a larger one as gives a steady loss."""
    n_rows = min(source.n_rows / params.noise, BOOSTING.rows_per_uncommon_row * _uncommon_rows(source))
    count = next((count for limit, count in BOOSTING.folds_by_rows if n_rows < limit), 1)
    if params.validation_fraction is not None or params.is_warm or params.refit is False:
        wanted = [holdout_of(params.validation_fraction or BOOSTING.validation_fraction)]
    elif count > 1 and source.n_rows * params.objective.n_outputs < BOOSTING.heavy_table:
        wanted = folds_of(BOOSTING.n_folds, source.ordering)[:count]
    elif source.ordering == "rows":
        share = np.clip(BOOSTING.enough_held_out / max(n_rows, 1), *BOOSTING.held_out_shares)
        wanted = [holdout_of(float(share))]
    else:  # many rows may be few groups, or a short time
        wanted = [holdout_of(BOOSTING.held_out_shares[1])]
    return _usable(wanted, source)


def refits(params: BoostingParams, holdouts: Sequence[Holdout]) -> bool:
    """By default a fit is repeated on all rows, unless it left out too few to matter."""
    if params.is_warm or params.refit is not None:
        return bool(params.refit) and not params.is_warm
    return params.validation_fraction is not None or holdouts[0].stop > BOOSTING.spare_share * N_FOLD_IDS


def probing_holdouts(source: Source, holdouts: Sequence[Holdout]) -> list[Holdout]:
    """The holdouts as they are, or one that leaves most of a large table unused. By time, the later part."""
    uncommon_share = min(1.0, BOOSTING.rows_per_uncommon_row * _uncommon_rows(source) / source.n_rows)
    n_rows = np.clip(source.n_rows * BOOSTING.probe_share, *BOOSTING.probe_rows) / max(uncommon_share, 1e-9)
    n_training = max(1, round(N_FOLD_IDS * n_rows / source.n_rows))
    n_held = max(1, round(n_training * BOOSTING.probe_held_out_per_row))
    if (first := N_FOLD_IDS - n_training - n_held) < N_FOLD_IDS // 2 or not holdouts[0]:
        return list(holdouts)
    return _usable([Holdout(first, first + n_held, first)], source) or list(holdouts)


def training_share(holdout: Holdout) -> float:
    return 1 - (holdout.stop - holdout.first + holdout.unused_below) / N_FOLD_IDS


def _usable(holdouts: list[Holdout], source: Source) -> list[Holdout]:
    return usable(holdouts, source.reduce(_rows_by_fold_id, np.add))


def _rows_by_fold_id(batch: Batch) -> np.ndarray:
    return rows_by_fold_id(batch.fold_ids)


def _uncommon_rows(source: Source) -> int:
    """The rows outside the largest class, or with an event or an amount. They tell how well a model does."""
    if not source.target.n_classes:
        return int(source.reduce(_rows_with_outcome, operator.add))
    return source.n_rows - int(rows_by_class(source).max())


def _rows_with_outcome(batch: Batch) -> int:
    labels = batch.labels
    outcome = labels.y.reshape(len(labels), -1).any(axis=1) if labels.event is None else labels.event
    return int(np.count_nonzero(outcome))
