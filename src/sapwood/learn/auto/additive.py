"""The leaderboard's additive model, which shows what it would cost to ship a model that people can read."""

import numpy as np

from sapwood.data.dataset import Dataset
from sapwood.data.split import Split
from sapwood.learn.additive.fit import fit_additive
from sapwood.learn.additive.params import AdditiveParams
from sapwood.learn.auto.policy import AUTO
from sapwood.learn.boosting.params import BoostingParams
from sapwood.learn.objectives.classification import LogLossObjective
from sapwood.learn.objectives.regression import PoissonObjective, SquaredErrorObjective
from sapwood.learn.objectives.tweedie import GammaObjective, TweedieObjective

_LOSSES = (LogLossObjective, SquaredErrorObjective, PoissonObjective, GammaObjective, TweedieObjective)


def additive_scores(
    dataset: Dataset, params: BoostingParams, split: Split, rows: np.ndarray, n_threads: int
) -> np.ndarray | None:
    """Held-out scores of these rows; None where the model would be dear, or could not score them alike."""
    n_cells = dataset.n_rows * len(dataset.schema.features) * params.objective.n_outputs
    is_cheap = AUTO.tiny_table <= dataset.n_rows < AUTO.small_table and n_cells <= AUTO.additive_cells
    if (
        not is_cheap
        or type(params.objective) not in _LOSSES
        or split.ordering == "time"
        or dataset.schema.text_columns
        or (params.log_target and "exposure" in dict(dataset.schema.offsets))  # its y is already logged
    ):
        return None
    settings = AdditiveParams(params.objective, interactions=params.interactions)
    held_out = fit_additive(dataset, settings, split, n_threads).out_of_fold
    if held_out is None or not np.isin(rows, held_out.rows).all():
        return None
    return np.asarray(held_out.scores[held_out.rows.searchsorted(rows)])
