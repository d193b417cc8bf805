"""What all runs of boosting on one table share: its features, bins and target encodings."""

import contextlib
import copy
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from sapwood.data.source import MemorySource, Source
from sapwood.data.split import Holdout
from sapwood.learn.boosting.callbacks import History
from sapwood.learn.boosting.defaults import choose_tree_params, features_for
from sapwood.learn.boosting.engine.binned import BinnedDataset, ShardSpec
from sapwood.learn.boosting.engine.binning import choose_binning
from sapwood.learn.boosting.engine.booster import Booster
from sapwood.learn.boosting.params import BoostingParams, Shape, TreeParams
from sapwood.learn.boosting.rounds import Monitor, RunResult, Stopping, run_rounds
from sapwood.learn.encoders.keys import with_generated
from sapwood.learn.encoders.rare import without_rare_categories
from sapwood.learn.encoders.target import TargetEncoder, filled_encodings, fit_target_encoder
from sapwood.learn.objectives.base import Objective
from sapwood.learn.out_of_fold import OutOfFold
from sapwood.learn.relabelling import net_of_exposure
from sapwood.model.facts import TrainingFacts
from sapwood.model.fitted import FittedModel
from sapwood.model.scorer import TreeScorer
from sapwood.model.trees.ensemble import TreeEnsemble, renumbered
from sapwood.runtime import clock, progress
from sapwood.runtime.seeds import mix
from sapwood.runtime.threads import thread_map
from sapwood.table.schema import Feature, Generated, Schema

# On fewer cells a round is mostly Python, and threads only queue for the GIL.
_CELLS_FOR_THREADS = 2**14
_BINNED_AT_ONCE = 32  # generated features, whose sample is in memory

ALL_ROWS = Holdout()


class Plan(NamedTuple):
    """One way to boost: the trees' shape and settings, and the features that they may test.

    Those include the `generated` kinds, of which a holdout may have features of its own.
    """

    shape: Shape
    generated: tuple[Generated, ...]
    tree_params: TreeParams
    features: np.ndarray

    def at_rate(self, rate: float) -> "Plan":
        return self._replace(tree_params=replace(self.tree_params, learning_rate=rate))


@dataclass(frozen=True, eq=False)
class Trial:
    """A plan, run beside some holdouts and cut at its best round: an ensemble for each, the mean loss
    after each round, and the held-out rows' rising numbers and scores."""

    plan: Plan
    ensembles: list[TreeEnsemble]
    n_rounds: int
    loss: float
    curve: np.ndarray
    history: History
    rows: np.ndarray
    scores: np.ndarray
    holdouts: tuple[Holdout, ...]
    objectives: list[list[Objective]]  # of each holdout, for each target
    n_training: float
    seconds: float

    @property
    def out_of_fold(self) -> OutOfFold:
        return OutOfFold(self.rows, self.scores, self.holdouts)


def encoder_for(
    source: Source,
    schema: Schema,
    params: BoostingParams,
    holdout: Holdout,
    seed: int,
    skipped: Collection[int] = (),
) -> TargetEncoder:
    net = net_of_exposure(source, params.objective.link, params.objective.is_censored)
    return fit_target_encoder(net, schema, holdout, mix(seed, holdout.first), skipped)


def _run_to(n_rounds: int, booster: Booster, plan: Plan, monitor: Monitor | None = None) -> RunResult:
    stopping = Stopping(n_rounds, is_early=False)
    return run_rounds([booster], plan.tree_params.learning_rate, stopping, "Boosting", monitor, 1)


class TrainingContext:
    """A table with every feature that any plan may use. `validation_sets` are scored and never trained on."""

    def __init__(
        self,
        source: Source,
        schema: Schema,
        params: BoostingParams,
        monotonic: np.ndarray,
        seed: int,
        n_threads: int,
        validation_sets: Sequence[Source] = (),
        earlier: FittedModel | None = None,
    ) -> None:
        self.source, self.schema, self.params, self.monotonic = source, schema, params, monotonic
        self.seed, self.n_threads, self.validation_sets, self.earlier = (
            seed,
            n_threads,
            validation_sets,
            earlier,
        )
        self.n_outputs = params.objective.n_outputs * len(source.targets)
        self._encoders: dict[Holdout, TargetEncoder] = {}
        self._offered: dict[Holdout, list[int]] = {}
        self._binning = choose_binning(source, self.encoder(Holdout()), params.max_bins, n_threads)
        # An earlier fit's encodings may have seen these rows' targets, so only its own trees test them.
        self.closed = filled_encodings(schema)
        self._binning = self._binning.without_cuts(self.closed)
        # A single run needs no copy to share, and an out-of-core fit has no memory for one.
        self._binned: BinnedDataset | None = None
        if params.stops_early and isinstance(source, MemorySource) and not source.is_sparse:
            self._binned = BinnedDataset(source, n_threads)

    def with_generated(self, by_holdout: Mapping[Holdout, Sequence[Feature]]) -> "TrainingContext":
        """The context with further features for each holdout. Any other holdout gets those of the first.

        It shares all that has been computed for the present features.
        """
        other, n_features = copy.copy(self), len(self.schema.features)
        distinct = {own.recipe: own for features in by_holdout.values() for own in features}
        other.schema = with_generated(self.source, self.schema, list(distinct.values()))
        added = np.arange(n_features, len(other.schema.features))
        other._offered = {
            holdout: [
                at
                for recipe in dict.fromkeys(own.recipe for own in features)
                for at in added.tolist()
                if other.schema.features[at].recipe == recipe
            ]
            for holdout, features in by_holdout.items()
        }
        formulas = other.schema.features[n_features:]
        reusable = {} if other.schema.keys or any(own.is_relative for own in formulas) else self._encoders
        other._encoders = {holdout: encoder.with_added(formulas) for holdout, encoder in reusable.items()}
        for start in range(0, len(added), _BINNED_AT_ONCE):
            encoder = other.encoder(ALL_ROWS).of(added[start : start + _BINNED_AT_ONCE])
            binning = choose_binning(self.source, encoder, self.params.max_bins, self.n_threads, n_features)
            other._binning = other._binning.joined(binning)
        other._binned = self._binned and self._binned.fork()
        return other

    def offered(self, holdout: Holdout = ALL_ROWS) -> list[int]:
        """The generated features that a holdout's trees may test."""
        return self._offered.get(holdout, next(iter(self._offered.values()), []))

    @property
    def generated(self) -> tuple[Generated, ...]:
        """The kinds of generated feature that there are."""
        return tuple(
            dict.fromkeys(filter(None, (self.schema.features[at].generated for at in self.offered())))
        )

    def encoder(self, holdout: Holdout) -> TargetEncoder:
        """Only that of all rows, which gives the bins, fills in the keys and means of other holdouts."""
        if holdout not in self._encoders:
            others = {at for own in self._offered.values() for at in own} - set(self.offered(holdout))
            self._encoders[holdout] = encoder_for(
                self.source, self.schema, self.params, holdout, self.seed, others if holdout else ()
            )
        return self._encoders[holdout]

    def with_params(self, **measured: Any) -> "TrainingContext":
        other = copy.copy(self)
        other.params = replace(self.params, **measured)
        return other

    def on_threads(self, n_threads: int) -> "TrainingContext":
        """The context for one of several runs that go side by side."""
        other = copy.copy(self)
        other.n_threads = max(1, n_threads)
        return other

    def plan(self, shape: Shape, generated: tuple[Generated, ...] | None = None, share: float = 1.0) -> Plan:
        """The settings for a run on this share of the rows; by default, with all generated features."""
        generated = self.generated if generated is None else generated
        features = np.append(
            features_for(self.params, shape, self.schema), self._offered_of(generated, ALL_ROWS)
        )
        if self.earlier is not None:
            features = np.arange(len(self.schema.features))
        tree_params = choose_tree_params(self.params, shape, round(share * self.source.n_rows), len(features))
        return Plan(shape, generated, tree_params, features)

    def _offered_of(self, kinds: tuple[Generated, ...], holdout: Holdout) -> np.ndarray:
        return np.array(
            [at for at in self.offered(holdout) if self.schema.features[at].generated in kinds], np.int64
        )

    def _features(self, plan: Plan, holdout: Holdout) -> np.ndarray:
        """The plan's features, with the holdout's own generated ones."""
        shared = plan.features[~np.isin(plan.features, self.offered())]
        return np.append(shared, self._offered_of(plan.generated, holdout))

    def fit(
        self, plan: Plan, n_rounds: int, monitor: Monitor | None = None, holdout: Holdout = ALL_ROWS
    ) -> tuple[TreeEnsemble, RunResult]:
        """`n_rounds` rounds on the rows outside the holdout."""
        with self._booster(plan, holdout, self.seed, self.n_threads) as booster:
            result = _run_to(n_rounds, booster, plan, monitor)
            return renumbered(booster.ensemble(), self._features(plan, holdout)), result

    def refit_beside(
        self, plan: Plan, search: Callable[["TrainingContext"], tuple[Trial, int]], likely_rounds: int
    ) -> tuple[Trial, TreeEnsemble]:
        """A fit on all rows for the rounds that `search` finds. It begins meanwhile, on half the threads.

        Two runs on a thread each are nearly twice as fast as one, and two threads on one small tree are not.
        """
        half = self.on_threads(self.n_threads // 2)
        with contextlib.ExitStack() as stack:

            def begin() -> Booster:
                booster = stack.enter_context(self._booster(plan, ALL_ROWS, self.seed, half.n_threads))
                with progress.reporting(None):
                    _run_to(likely_rounds, booster, plan)
                return booster

            jobs: list[Callable[[], Any]] = [lambda: search(half), begin]
            (trial, n_rounds), booster = thread_map(lambda job: job(), jobs, 2)
            booster.rewind(n_rounds)
            _run_to(n_rounds, booster, plan)
            return trial, renumbered(booster.ensemble(), plan.features)

    def trial(
        self,
        plan: Plan,
        holdouts: Sequence[Holdout],
        stopping: Stopping,
        label: str,
        monitor: Monitor | None = None,
    ) -> Trial:
        """Boost beside each holdout in step, until their mean loss stops falling."""
        n_threads = self.n_threads if self.source.n_rows * len(plan.features) > _CELLS_FOR_THREADS else 1
        started, threads_each = clock.monotonic(), max(1, n_threads // len(holdouts))
        with contextlib.ExitStack() as stack:

            def start(index: int) -> Booster:
                seed = mix(self.seed, index) if index else self.seed
                return stack.enter_context(self._booster(plan, holdouts[index], seed, threads_each))

            boosters = thread_map(start, range(len(holdouts)), n_threads)
            result = run_rounds(boosters, plan.tree_params.learning_rate, stopping, label, monitor, n_threads)
            rows = np.concatenate([booster.validation[0].validation_rows() for booster in boosters])
            scores = np.hstack([booster.validation[0].scores() for booster in boosters]).T
            ensembles = [
                renumbered(booster.ensemble(), self._features(plan, holdout))
                for booster, holdout in zip(boosters, holdouts, strict=True)
            ]
        order = np.argsort(rows)
        return Trial(
            plan,
            ensembles,
            boosters[0].n_rounds,
            *result,
            rows[order],
            scores[order],
            tuple(holdouts),
            [booster.objectives for booster in boosters],
            n_training=float(np.mean([booster.n_training for booster in boosters])),
            seconds=clock.monotonic() - started,
        )

    def members(self, trial: Trial) -> list[TreeEnsemble]:
        """The trial's ensembles, each testing its own holdout's encodings in `schema_of(trial.holdouts)`."""
        fitted, members = self._kept_by_fold, []
        for index, ensemble in enumerate(trial.ensembles):
            numbers = np.arange(len(self.schema.features))
            numbers[fitted] = len(numbers) + index * len(fitted) + np.arange(len(fitted))
            members.append(renumbered(ensemble, numbers))
        return members

    def schema_of(self, holdouts: Sequence[Holdout]) -> Schema:
        """The features with the encodings of all rows, and then those learned outside each holdout.

        A tree's thresholds fall between the values of the encodings that it was grown on, and fit no others.
        """
        schema = self.encoder(Holdout()).schema
        added = [self.encoder(own).schema.features[at] for own in holdouts for at in self._kept_by_fold]
        return schema.with_features([*schema.features, *added])

    @property
    def _fitted_features(self) -> list[int]:
        return list(filter(self.encoder(Holdout()).is_fitted, range(len(self.schema.features))))

    @property
    def _kept_by_fold(self) -> list[int]:
        """Not means, which read no target. The difference between two folds' would give away a row."""
        return [at for at in self._fitted_features if not self.schema.features[at].is_relative]

    def model(self, ensemble: TreeEnsemble, schema: Schema, spare: Collection[int] = ()) -> FittedModel:
        """The model of trees that test `schema`, without untested features that are generated or `spare`."""
        if self.source.target.n_classes == 1:
            ensemble = replace(ensemble, base=np.ones(1), link="identity")
        elif self.params.log_target:
            ensemble = replace(ensemble, link="exp")
        facts = TrainingFacts(deviance_power=self.params.objective.variance_power)
        kept = np.array([not feature.generated for feature in schema.features], bool)
        kept[list(spare)] = False
        kept[ensemble.nodes.feature[ensemble.nodes.feature >= 0]] = True
        schema = schema.with_features(
            f for f, keeps in zip(schema.features, kept, strict=True) if keeps
        ).with_trimmed_keys()
        scorer = TreeScorer(renumbered(ensemble, np.cumsum(kept) - 1))
        model = FittedModel(schema, self.source.targets, scorer, facts)
        # As their encodings do. A warm start must find the trees as they were grown.
        hides_rare = bool(self._fitted_features) and not self.params.is_warm
        return without_rare_categories(model, self.source) if hides_rare else model

    def _booster(self, plan: Plan, holdout: Holdout, seed: int, n_threads: int) -> Booster:
        source, encoder, features = self.source, self.encoder(holdout), self._features(plan, holdout)
        spec = ShardSpec(
            encoder.of(features),
            self._binning.of(features),
            source.is_sparse,
            source.target.n_classes > 0,
            None if self.earlier is None else self.earlier.ensemble,
            None if self._binned is None else self._binned.columns(encoder, self._binning, features),
        )
        objective, sets = self.params.objective, self.validation_sets
        return Booster(source, spec, objective, plan.tree_params, self.monotonic, seed, n_threads, sets)
