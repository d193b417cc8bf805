"""Why one row got its prediction, and what moves predictions in general, in the user's own terms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from sapwood.explain.cells import cell_text, cell_texts, groups_of, percent, python_values, rounded
from sapwood.explain.contrast import Contrast, contrast_of
from sapwood.explain.explanation import explain, largest_first, word_effects
from sapwood.explain.probe import Probe
from sapwood.metrics.tasks import order_task
from sapwood.model.additive.scorer import AdditiveScorer
from sapwood.model.fitted import FittedModel
from sapwood.model.trees.ensemble import Link
from sapwood.runtime.errors import counted, unwarned
from sapwood.table.columns import spelled
from sapwood.table.target import Target, output_names

_MAX_ROWS, _MIN_ROWS = 2000, 50
_NODE_VISITS = 5 * 10**8  # a few seconds
_SWAPS = 10_000  # predictions for all rows and columns together
_MIN_SWAPS, _MAX_SWAPS = 8, 200  # for one row and column
_MIN_GROUP_ROWS = 5
_MAX_WORDS = 5


@dataclass(frozen=True, eq=False)
class Effects:
    """What each column does to some rows' scores, as rows x columns x outputs, before `link`.

    Shapley values add up from `base`. Without trees there is no `base`, and an effect is how far the
    prediction stands from its average over other rows' cells in that column.
    """

    probe: Probe
    target: Target
    values: np.ndarray
    base: np.ndarray | None
    link: Link = "identity"
    is_median: bool = False
    is_order: bool = False  # the target is then named for what the model predicts, a score or a risk
    is_additive: bool = False

    @property
    def unit(self) -> str:
        if self.is_order:
            return f"in units of {self.target.name}"
        if self.target.classes is None:
            return "as a factor" if self.link == "exp" else "in the target's units"
        return "in percentage points" if self.link == "identity" else "in log-odds"

    @property
    def method(self) -> str:
        if self.base is None:
            return (
                "An effect is how far the prediction stands from its average over other rows' values in that "
                "column. Such effects need not add up."
            )
        if self.is_median:
            return "The model predicts its trees' weighted median; these effects explain their weighted mean."
        if self.is_additive:
            return (
                "Effects are read from the model's own tables; a pair's is shared equally by its two columns."
            )
        return "Effects are exact Shapley values."

    def contrast(self) -> Contrast:
        scores = self.probe.predictions() if self.base is None else self.base + self.values.sum(axis=1)
        return contrast_of(self.target, self.link, scores)

    def effect_text(self, amount: float, scale: float, sign: str = "+") -> str:
        if self.link == "exp":
            return f"\N{MULTIPLICATION SIGN}{np.exp(amount):.3f}"
        factor = 100 if self.target.classes is not None and self.link == "identity" else 1
        return rounded(amount * factor, scale * factor, sign)

    def level_text(self, score: float, scale: float) -> str:
        if self.target.classes is None:
            return rounded(np.exp(score)) if self.link == "exp" else rounded(score, scale)
        if self.link == "identity":
            return percent(round(score, 12))
        return f"{rounded(score, scale)} ({percent(min(max(0.5 + np.tanh(score / 2) / 2, 1e-9), 1 - 1e-9))})"


class Contribution(NamedTuple):
    """One column's part in a prediction, or that of all the lesser columns."""

    column: str
    cell: str
    amount: float
    text: str


@dataclass(frozen=True)
class Reasons:
    """`start` and `end` are the average score and this row's, where the steps add up.

    `words` has a sentence for each column of free text among the steps.
    """

    prediction: str
    heading: str
    method: str
    steps: list[Contribution]
    start: str | None
    end: str | None
    words: list[str]


class Driver(NamedTuple):
    """A column's average effect, and the cells that push `towards` a class or a target most each way."""

    column: str
    size: float
    text: str
    towards: Any
    raised_by: str
    lowered_by: str


def effects_on(model: FittedModel, target: Target, probe: Probe, background: Probe) -> Effects:
    """For the probe's rows. A model without trees is perturbed with cells from the background rows."""
    if model.is_trees:
        with unwarned():
            found = explain(model, probe.table)
        base, ensemble = np.atleast_1d(found.base_value), model.ensemble
        values = found.values.reshape(probe.n_rows, len(found.columns), len(base))
        if task := order_task(model.target):
            return Effects(probe, Target(task.predicts), values, base, is_order=True)
        is_median, is_additive = ensemble.combine == "median", isinstance(model.scorer, AdditiveScorer)
        return Effects(probe, target, values, base, ensemble.link, is_median, is_additive=is_additive)
    n_swaps = int(np.clip(_SWAPS // (probe.n_rows * max(len(probe.positions), 1)), _MIN_SWAPS, _MAX_SWAPS))
    n_swaps = min(n_swaps, background.n_rows)
    given = np.resize(np.random.default_rng(0).permutation(background.n_rows), probe.n_rows * n_swaps)
    copies, own = probe.take(np.repeat(np.arange(probe.n_rows), n_swaps)), probe.predictions()
    values = np.zeros((probe.n_rows, len(probe.schema.columns), own.shape[1]))
    for column in probe.positions:
        swapped = copies.predictions_from(column, background, given)
        values[:, column] = (own[:, None] - swapped.reshape(probe.n_rows, n_swaps, -1)).mean(axis=1)
    return Effects(probe, replace(target, calibration=()), values, None)  # the probe's are calibrated


def affordable_rows(model: FittedModel) -> int:
    """The size of a sample whose effects take a few seconds."""
    if model.is_trees:
        max_rows = _NODE_VISITS // max(len(model.ensemble.nodes.left), 1)
    else:
        max_rows = _SWAPS // (_MIN_SWAPS * max(len(model.schema.used), 1))
    return min(max(max_rows, _MIN_ROWS), _MAX_ROWS)


def reasons_for(effects: Effects, max_columns: int) -> Reasons:
    """For the first row: the columns that did most for its prediction, then the rest as one."""
    probe, values, predicted = effects.probe, effects.values[0], effects.probe.predictions()[0]
    [contrast, *_], shift, [subject, *_] = effects.contrast()
    amounts = values @ contrast
    ranked = largest_first(np.abs(amounts))
    max_columns += len(ranked) == max_columns + 1  # a last column takes no more room than a line for the rest
    scale, rest = float(np.abs(amounts).max(initial=0)), ranked[max_columns:]
    steps = [
        (probe.schema.columns[column].name, cell_texts(probe.cells(column), [0])[0], float(amounts[column]))
        for column in ranked[:max_columns]
    ]
    if rest and effects.base is not None:
        steps.append((counted(len(rest), "other column"), "", float(amounts[rest].sum())))
    levels: Sequence[str | None] = (None, None)
    if effects.base is not None:
        start = float(effects.base @ contrast) + shift
        levels = [effects.level_text(score, scale) for score in (start, start + amounts.sum())]
    if effects.target.classes is None:
        prediction = rounded(predicted[0], None if effects.link == "exp" else scale)
    else:
        [code] = effects.target.predicted_codes(predicted[None])
        prediction = f"{cell_text(effects.target.classes.item(code))} ({percent(predicted[code])})"
    return Reasons(
        prediction,
        f"Effect on {subject}, {effects.unit}",
        effects.method,
        [Contribution(*step, effects.effect_text(step[2], scale)) for step in steps],
        start=levels[0],
        end=levels[1],
        words=[
            text for column in ranked[:max_columns] if (text := _words_sentence(effects, column, contrast))
        ],
    )


def drivers_of(effects: Effects, max_columns: int) -> list[Driver]:
    """The columns with the largest average effect, each on the output that it moves most."""
    names, values = output_names((effects.target,)), effects.values
    outputs = list(range(len(names)))
    if len(names) == 2:
        outputs, values = [effects.target.positive], values @ effects.contrast().weights[0][:, None]
    elif effects.link == "softmax":  # a class's score counts only against the others'
        values = (values - values.mean(axis=2, keepdims=True)) * len(names) / max(len(names) - 1, 1)
    sizes, drivers = np.abs(values).mean(axis=0), []
    scale = float(sizes.max(initial=0))
    for column in largest_first(sizes.max(axis=1))[:max_columns]:
        output, groups = int(sizes[column].argmax()), groups_of(effects.probe.cells(column), 4)
        counts = np.bincount(groups.codes)
        common = np.flatnonzero(counts >= min(_MIN_GROUP_ROWS, counts.max()))
        means = np.bincount(groups.codes, values[:, column, output])[common] / counts[common]
        raised_by, lowered_by = (
            f"{groups.names[common[at]]} ({effects.effect_text(means[at], scale)})"
            if sign * means[at] > 0
            else ""
            for at, sign in ((means.argmax(), 1), (means.argmin(), -1))
        )
        if effects.probe.schema.columns[column].text is not None:
            contrast = np.zeros(len(names))
            contrast[outputs[output]] = 1
            raised_by, lowered_by = _top_words(effects, column, contrast)
        name, size = effects.probe.schema.columns[column].name, float(sizes[column, output])
        text = effects.effect_text(size, scale, sign="")
        drivers.append(Driver(name, size, text, names[outputs[output]], raised_by, lowered_by))
    return drivers


def _top_words(effects: Effects, column: int, contrast: np.ndarray) -> tuple[str, str]:
    """The terms of a text column that speak most for the contrast, and those that speak most against."""
    model, n_outputs = effects.probe.schema.columns[column].text, len(output_names((effects.target,)))
    if model is None:
        return "", ""
    texts = ["" if cell is None else spelled(cell) for cell in python_values(effects.probe.cells(column))]
    parts = word_effects(model, (effects.target,), texts, np.pad(contrast, (n_outputs - len(contrast), 0)))
    raising, lowering = ([repr(term) for term, part in parts if sign * part > 0] for sign in (1, -1))
    return ", ".join(raising[:_MAX_WORDS]), ", ".join(lowering[:_MAX_WORDS])


def _words_sentence(effects: Effects, column: int, contrast: np.ndarray) -> str:
    sides = zip(("up", "down"), _top_words(effects, column, contrast), strict=True)
    found = "; ".join(f"{side}: {terms}" for side, terms in sides if terms)
    return found and f"Words in {effects.probe.schema.columns[column].name} that push it {found}."
