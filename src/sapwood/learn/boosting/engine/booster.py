"""One run of boosting over shards: round after round, each with one tree for each output."""

import contextlib
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from sapwood.data.source import Source
from sapwood.learn.boosting.engine.binned import ShardSpec
from sapwood.learn.boosting.engine.binning import binning_digest
from sapwood.learn.boosting.engine.builders import Growth, make_builder, open_shards
from sapwood.learn.boosting.engine.checkpoint_log import current_log
from sapwood.learn.boosting.engine.divergence import DivergenceCheck
from sapwood.learn.boosting.engine.evaluation import ScoredRows
from sapwood.learn.boosting.engine.gradients import ShardGradients
from sapwood.learn.boosting.engine.initial_scores import InitialScores
from sapwood.learn.boosting.engine.residuals import ShardResiduals
from sapwood.learn.boosting.engine.scaling import diverged
from sapwood.learn.boosting.engine.shard import Shard
from sapwood.learn.boosting.engine.trees import GrownTree, keep_monotone, to_ensemble
from sapwood.learn.boosting.params import TreeParams
from sapwood.learn.objectives.base import LabelStats, Objective
from sapwood.model.trees.ensemble import TreeEnsemble, concatenate
from sapwood.runtime.errors import DataError
from sapwood.runtime.threads import stop_if_cancelled

SAMPLE_ROWS = 10_000
"""About this many training rows give the training curve."""


class Booster:
    """Holds the shards of one run; use it as a context manager.

    `validation` lists the sets of rows that are scored and never trained on: the spec's holdout if it has
    one, then the `validation_sets`. `objectives` has one for each target.
    """

    def __init__(
        self,
        source: Source,
        spec: ShardSpec,
        objective: Objective,
        params: TreeParams,
        monotonic: np.ndarray,
        seed: int,
        n_threads: int,
        validation_sets: Sequence[Source] = (),
    ) -> None:
        seed = seed if params.is_random else 0  # rounding draws too, and must not make a plain fit vary
        self._spec, self._params, self._seed, self._n_threads = spec, params, seed, n_threads
        self._directions = monotonic[spec.encoder.schema.feature_columns]
        self._n_outputs = objective.n_outputs * len(source.targets)
        self._trees: list[GrownTree] = []
        self._earlier_rounds = 0 if spec.earlier is None else spec.earlier.n_trees // self._n_outputs
        with contextlib.ExitStack() as stack:
            self._shards, *self._scored_shards = (
                stack.enter_context(contextlib.closing(open_shards(rows, own, n_threads)))
                for rows, own in [
                    (source, spec),
                    *((s, spec.for_new_rows(s.is_sparse)) for s in validation_sets),
                ]
            )
            self._start(source, objective)
            self._open = stack.pop_all()
        self._log = current_log()
        self._run = repr((objective, params, seed, spec.encoder.holdout, binning_digest(spec.binning)))
        self._recorded = [] if self._log is None else self._log.recorded(self._run)

    def __enter__(self) -> "Booster":
        return self

    def __exit__(self, *exception: object) -> None:
        self._open.close()

    @property
    def n_rounds(self) -> int:
        return self._earlier_rounds + len(self._trees) // self._n_outputs

    def add_rounds(self, wanted: int, logs_sample: bool = False) -> int:
        """Add from one round up to `wanted`, and return how many, for `ScoredRows.measure_rounds`.

        Only with `logs_sample` can that measure the training sample.
        """
        stop_if_cancelled()
        if trees := self._recorded[len(self._trees) : len(self._trees) + self._n_outputs]:
            for tree in trees:
                tested = tree.nodes["feature"][tree.nodes["left"] > 0]
                if tree.output >= self._n_outputs or (tested >= len(self._directions)).any():
                    raise DataError("The checkpoint does not fit this table; delete it.")
                self._shards.update(Shard.add_tree, tree)
        else:
            trees = self._grow(min(wanted, self._builder.max_rounds), logs_sample)
            if self._log is not None:
                self._log.record(self._run, trees)
        for shards in self._scored_shards:
            shards.update(Shard.add_rounds, trees)
        self._trees += trees
        return len(trees) // self._n_outputs

    def rewind(self, n_rounds: int) -> None:
        """Take back the rounds after `n_rounds`."""
        for _ in range(min(len(self._trees), (self.n_rounds - n_rounds) * self._n_outputs)):
            tree = self._trees.pop()
            for shards in (self._shards, *self._scored_shards):
                shards.update(Shard.add_tree, tree._replace(values=-tree.values))

    def check_fit(self) -> None:
        """Raise if the present trees have diverged."""
        self._divergence.check(self._trees)

    def ensemble(self) -> TreeEnsemble:
        earlier = self._spec.earlier
        base = self._initial.values if earlier is None else np.zeros(self._n_outputs)
        added = to_ensemble(self._trees, self._spec.binning.bins, base, self.objectives[0].link)
        return added if earlier is None else concatenate([earlier, added])

    def _start(self, source: Source, objective: Objective) -> None:
        shards, targets = self._shards, range(len(source.targets))
        stats = [_merged(shards.call(Shard.label_stats, own, source.target.n_classes)) for own in targets]
        self.objectives = [objective.for_labels(own) for own in stats]
        self.n_training, self._max_weight = stats[0].n_rows, stats[0].max_weight
        growth = Growth(self._params, self._spec, self._directions, self.n_training, self._seed)
        for own in (shards, *self._scored_shards):
            own.update(
                Shard.reserve, self._n_outputs, growth.max_nodes, min(1.0, SAMPLE_ROWS / self.n_training)
            )
        held_out = [shards] * bool(self._spec.encoder.holdout) + self._scored_shards
        self.validation = [ScoredRows(own, "validation") for own in held_out]
        self.training_sample = ScoredRows(shards, "sample")
        training = ScoredRows(shards, "training")
        if not objective.is_pointwise:
            self.objectives = [
                own.for_rows(training.labels.of_target(at)) for at, own in enumerate(self.objectives)
            ]
        searching = ShardGradients(shards, training, self._n_threads)
        self._initial = InitialScores(shards, searching, self.objectives, stats)
        self.objectives = [own.refine_start(self._residuals(at)) for at, own in enumerate(self.objectives)]
        self._gradients = ShardGradients(shards, training, self._n_threads)  # of the refined objectives
        self._divergence = DivergenceCheck(training, self.objectives, stats, self._params.learning_rate)
        self._divergence.allow_present_loss()
        is_warm = self._spec.earlier is not None
        for own in [shards] * is_warm + self._scored_shards:
            own.update(Shard.start_from, None if is_warm else self._initial.values)
        if is_warm:
            self._divergence.allow_present_loss()
        leaf_values = self._robust_leaf_values if objective.is_robust else None
        n_watched = sum(rows.n_rows for rows in (self.training_sample, *self.validation))
        self._builder = make_builder(
            source, self._spec, shards, growth, self.objectives, leaf_values, n_watched, self._n_threads
        )
        for own in (shards, *self._scored_shards):
            own.update(Shard.reserve_log, self._builder.max_rounds)

    def _residuals(self, target: int, tree: np.ndarray | None = None) -> ShardResiduals:
        unit = self.objectives[target].unit
        return ShardResiduals(self._shards, self._initial, target, unit, self._max_weight, tree)

    def _grow(self, n_rounds: int, logs_sample: bool) -> list[GrownTree]:
        rounds = range(self.n_rounds, self.n_rounds + n_rounds)
        trees = self._builder.build(rounds, self._compute_gradients, logs_sample)
        if trees and not np.isfinite(np.concatenate([tree.values for tree in trees])).all():
            raise diverged("its steps are no longer finite")
        if len(trees) < n_rounds * self._n_outputs:
            raise diverged()
        return trees

    def _compute_gradients(self) -> np.ndarray:
        self.objectives = [own.for_round(self._residuals(at)) for at, own in enumerate(self.objectives)]
        return self._gradients.compute(self.objectives)

    def _robust_leaf_values(self, target: int, nodes: np.ndarray) -> np.ndarray:
        values = self.objectives[target].leaf_values(self._residuals(target, nodes))
        if self._directions.any():
            values = keep_monotone(nodes, values, self._directions)
        with np.errstate(over="ignore"):  # the round refuses infinite steps by name
            return np.asarray(values * self._params.learning_rate)


def _merged(parts: list[LabelStats]) -> LabelStats:
    n_rows, totals, lowest, highest, max_weight, max_offset = zip(*parts, strict=True)
    summed = [sum(own, Fraction()) for own in zip(*totals, strict=True)]
    return LabelStats(sum(n_rows), summed, min(lowest), max(highest), max(max_weight), max(max_offset))
