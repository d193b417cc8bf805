"""Screening for generated features beside each holdout of a trial, on that holdout's training rows alone.

Features that were chosen on a held-out row would flatter its score, and all that is learned from that.
"""

from dataclasses import replace

from sapwood.learn.boosting.context import TrainingContext, Trial
from sapwood.learn.boosting.policy import BOOSTING
from sapwood.learn.generation.policy import ScreenPolicy
from sapwood.learn.generation.sample import Pilot
from sapwood.learn.generation.screen import screen
from sapwood.runtime.threads import thread_map
from sapwood.table.schema import Feature


def with_screened(context: TrainingContext, trial: Trial, policy: ScreenPolicy) -> TrainingContext:
    """The context with each holdout's own finds. The first holdout's say which kinds there are, if any."""
    params, source, asked = context.params, context.source, context.params.column_pairs
    too_large = source.n_rows * len(context.schema.features) > BOOSTING.max_cells_to_generate
    if asked is False or source.is_sparse or (asked is None and (too_large or params.is_warm)):
        return context
    if asked:
        policy = replace(policy, min_formula_scores=(0.0, 0.0))
    if params.target_statistics is False or params.is_warm:  # later rounds could not go on with a key
        policy = replace(policy, max_keys=0)
    if params.is_warm:
        policy = replace(policy, max_means=0)

    def found_by(index: int, policy: ScreenPolicy) -> list[Feature]:
        encoder, rate = context.encoder(trial.holdouts[index]), trial.plan.tree_params.learning_rate
        pilot = Pilot(encoder, trial.ensembles[index], trial.objectives[index], rate, round(trial.n_training))
        return screen(source, pilot, policy, context.monotonic, params.interactions)

    if not (first := found_by(0, policy)):
        return context
    kinds = {own.generated for own in first}
    policy = replace(
        policy,
        max_formulas=policy.max_formulas if "formulas" in kinds else 0,
        max_keys=policy.max_keys if "keys" in kinds else 0,
        min_formula_scores=(policy.min_formula_scores[1],) * 2,
        min_key_scores=(policy.min_key_scores[1],) * 2,
    )
    others = thread_map(
        lambda index: found_by(index, policy), range(1, len(trial.holdouts)), context.n_threads
    )
    return context.with_generated(dict(zip(trial.holdouts, [first, *others], strict=True)))
