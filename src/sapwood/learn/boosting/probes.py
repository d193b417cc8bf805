"""Short, coarse runs that find the shape of tree for a table, how noisy it is, and which features help."""

import functools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sapwood.data.labels import Labels, concatenate_labels
from sapwood.data.source import Batch
from sapwood.data.split import Holdout
from sapwood.learn.boosting.context import TrainingContext, Trial
from sapwood.learn.boosting.defaults import rounds_wanted
from sapwood.learn.boosting.generating import with_screened
from sapwood.learn.boosting.holdouts import probing_holdouts, training_share
from sapwood.learn.boosting.params import Shape
from sapwood.learn.boosting.policy import BOOSTING
from sapwood.learn.boosting.rounds import Stopping
from sapwood.learn.generation.policy import BESIDE_A_SAMPLE, QUICK
from sapwood.learn.objectives.classification import LogLossObjective
from sapwood.learn.objectives.kernels import unpack_gradients
from sapwood.metrics.base import weight_shares
from sapwood.runtime import clock
from sapwood.runtime.threads import thread_map

_STAGE = "Trying kinds of tree"


@dataclass(frozen=True, eq=False)
class Probe:
    """A coarse trial on a `share` of the rows, and about how many rounds at its rate all would want."""

    trial: Trial
    share: float
    n_rounds: int
    plain_loss: float  # by which shapes compare, as only the best is tried with generated features

    @property
    def round_seconds(self) -> float:
        """What a round on one fold of all the rows would take."""
        return max(self.trial.seconds, 1e-6) / len(self.trial.curve) / len(self.trial.ensembles) / self.share


def probe(
    context: TrainingContext,
    shapes: Sequence[Shape],
    holdouts: Sequence[Holdout],
    deadline: float = math.inf,
    *,
    screens: bool = True,
) -> tuple[TrainingContext, list[Probe]]:
    """The context with any generated features added, and a probe of each shape, best first.

    The best shape's probe has those only if they helped, or were asked for.
    """
    longest = round(rounds_wanted(context.source.n_rows, context.n_outputs) / BOOSTING.probe_rounds_divisor)
    longest = min(longest, context.params.n_rounds or longest)
    probed = probing_holdouts(context.source, holdouts)
    share = 1.0 if probed == list(holdouts) else training_share(probed[0])
    n_rounds = longest if len(probed) > 1 else min(longest, BOOSTING.max_lone_probe_rounds)

    def run(context: TrainingContext, shape: Shape, steps_left: int, n_kinds: int | None = None) -> Trial:
        due = clock.monotonic() + (deadline - clock.monotonic()) / steps_left
        plan = context.plan(shape, context.generated[:n_kinds], share=share).at_rate(BOOSTING.probe_rate)
        return context.trial(plan, probed, Stopping(n_rounds, deadline=due), _STAGE)

    def each_shape(context: TrainingContext) -> list[Trial]:
        n_at_once = min(context.n_threads, len(shapes)) if len(probed) == 1 else 1
        own = context.on_threads(context.n_threads // n_at_once)

        def unless_late(index: int) -> Trial | None:
            is_late = index and clock.monotonic() > deadline
            return None if is_late else run(own, shapes[index], len(shapes) + 2 - index)

        context.encoder(probed[0])
        return list(filter(None, thread_map(unless_late, range(len(shapes)), n_at_once)))

    def for_all_rows(trial: Trial, plain_loss: float) -> Probe:
        is_cut_short = n_rounds < longest and len(trial.curve) == n_rounds
        wanted = longest if is_cut_short else min(round(trial.n_rounds / share), longest)
        return Probe(trial, share, wanted, plain_loss)

    trials = each_shape(context)
    if (noise := _noise(context, trials[0])) > BOOSTING.usual_noise and context.params.noise == 1:
        return probe(context.with_params(noise=noise), shapes, holdouts, deadline, screens=screens)
    trials.sort(key=lambda trial: trial.loss)
    losses = [trial.loss for trial in trials]
    if screens and clock.monotonic() <= deadline:
        context = with_screened(context, trials[0], QUICK if share == 1 else BESIDE_A_SAMPLE)
    if context.generated != trials[0].plan.generated:
        # A weak key does harm. Beside a sample probes are cheap, so keys must beat the formulas alone.
        n_kinds = len(context.generated)
        for step, count in enumerate(range(1 if share < 1 else n_kinds, n_kinds + 1)):
            generated = run(context, trials[0].plan.shape, n_kinds + 1 - count, count)
            margin = BOOSTING.generated_margin / math.sqrt(len(generated.rows) / context.params.noise)
            is_asked = context.params.column_pairs and not step
            if is_asked or generated.loss < trials[0].loss - abs(trials[0].loss) * margin:
                trials[0] = generated
    if share < 1 and isinstance(context.params.objective, LogLossObjective):
        total_loss = context.source.n_rows * trials[0].loss / context.n_outputs
        context = context.with_params(shrinkage=max(1, round(total_loss * BOOSTING.l2_per_log_loss)))
    return context, list(map(for_all_rows, trials, losses))


def _noise(context: TrainingContext, trial: Trial) -> float:
    """For the deviances, the variance of one held-out row's Newton step, by the sandwich formula.

    A step on the log scale has no unit, so this is the number of rows that fix a leaf's value to a factor
    of e. It is under 1 for large counts, and hundreds for rare and costly claims.
    """
    objective, source = context.params.objective, next(iter(context.validation_sets), context.source)
    if objective.variance_power is None or context.n_outputs > 1:
        return 1.0
    labels = concatenate_labels(source.reduce(functools.partial(_labels_at, trial.rows), operator.add))
    objective = replace(objective, unit=math.exp(min(float(trial.scores.max()), 700)))
    packed = np.empty((1, len(labels)), np.int64)
    unweighted = replace(labels, y=labels.y.copy(), weight=None)
    objective.write_gradients(unweighted, trial.scores.T.copy(), slice(0, len(labels)), packed)
    gradient, hessian = (own[0] * weight_shares(labels) for own in unpack_gradients(packed))
    with np.errstate(all="ignore"):
        noise = len(labels) * np.sum(gradient**2) / np.sum(hessian) ** 2
    return float(np.rint(np.fmin(noise, context.source.n_rows / BOOSTING.min_effective_rows)))


def _labels_at(rows: np.ndarray, batch: Batch) -> list[Labels]:
    return [batch.labels.take(batch.positions_of(rows))]
