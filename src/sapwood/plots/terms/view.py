"""A term as it is drawn: labelled, pointing to the positive class, and with only a few classes."""

import math
from typing import NamedTuple, Self

import numpy as np

from sapwood.model.additive.bands import bands_of, edge_texts, term_name
from sapwood.model.additive.term import Axis as TermAxis
from sapwood.model.additive.term import Term
from sapwood.model.fitted import FittedModel
from sapwood.plots.axes import Axis
from sapwood.plots.terms.frame import TIMES, clipped
from sapwood.runtime.display import figure
from sapwood.runtime.errors import shortened
from sapwood.table.columns import spelled
from sapwood.table.dates import zone_offsets
from sapwood.table.schema import Schema

_Z = 1.96
_MAX_CLASSES, _MAX_LISTED_RANGES = 4, 3
_NAMED_PARTS = ("month", "weekday")
_BULK = 0.95
_SPARSE = 0.01  # of the rows; the bands of so few may run off the picture


class Bands(NamedTuple):
    """One axis of a term. A list shows its `labels`; a curve steps at its `edges`, in the user's units."""

    name: str
    labels: list[str]
    is_list: bool
    is_ordered: bool = True
    edges: np.ndarray = np.empty(0)
    edge_texts: tuple[str, ...] = ()
    is_date: bool = False
    unit: str = ""

    @property
    def upper_ends(self) -> list[str]:
        """A short name for each range, which is clear among its neighbours."""
        return [*(f"\N{LESS-THAN OR EQUAL TO}{text}" for text in self.edge_texts), f">{self.edge_texts[-1]}"]

    def commonest(self, rows: np.ndarray, limit: int) -> tuple[np.ndarray, str]:
        """The lines that had rows, in their own order, and a note if only the commonest fit."""
        seen = np.flatnonzero(rows)
        lines = np.sort(seen[np.argsort(-rows[seen], kind="stable")[:limit]])
        return lines, f"The {limit} commonest of {len(seen):,} bands." if len(seen) > limit else ""


class TermView(NamedTuple):
    """`effects` and `margins` have a last dimension for the outputs that are drawn, in these `colours`."""

    name: str
    axes: tuple[Bands, ...]
    effects: np.ndarray
    margins: np.ndarray
    rows: np.ndarray
    classes: list[str]
    colours: list[int]
    multiplies: bool
    note: str

    def amount(self, effect: float, scale: float | None = None) -> str:
        """To the second significant digit of `scale`, or of itself."""
        scale = abs(scale or effect) or 1
        decimals = max(0, 1 - math.floor(math.log10(scale)))
        if self.multiplies:
            return TIMES + (
                f"{math.exp(effect):.{min(max(decimals, 2), 3)}f}"
                if abs(effect) < 3
                else figure(float(np.exp(effect)), 2)
            )
        return f"{effect:+z,.{decimals}f}" if 1e-4 <= scale < 1e9 else figure(effect, 2, "+")

    def bulk(self) -> float:
        """The size of effect that all but a few of the rows stay within."""
        sizes = np.abs(self.effects).max(axis=-1)
        return float(np.quantile(sizes, _BULK, weights=self.rows + 1e-9, method="inverted_cdf"))

    def reach(self) -> np.ndarray:
        """What an axis must hold: each effect, and the bands of all but the least sure rows."""
        order = np.argsort(-self.margins.max(axis=-1), kind="stable")
        sure = order[np.cumsum(self.rows[order]) > _SPARSE * self.rows.sum()]
        ends = (self.effects + sign * self.margins for sign in (-1, 1))
        return np.concatenate([self.effects[self.rows > 0], *(end[sure] for end in ends)]).ravel()

    def within(self, level: Axis) -> tuple[np.ndarray, ...]:
        """The effects, and the low and the high ends of their band, as far as the axis goes."""
        return tuple((self.effects + sign * self.margins).clip(level.low, level.high) for sign in (0, -1, 1))

    def transposed(self) -> Self:
        effects, margins = self.effects.swapaxes(0, 1), self.margins.swapaxes(0, 1)
        return self._replace(axes=self.axes[::-1], effects=effects, margins=margins, rows=self.rows.T)


def view_of(model: FittedModel, term: Term, output: int | None) -> TermView:
    """Of many classes, unless `output` names one, those that the term moves most; a pair shows only one."""
    n_outputs, note = term.effects.shape[-1], ""
    sizes = np.tensordot(term.mass, np.abs(term.effects), len(term.axes))
    limit = _MAX_CLASSES if len(term.axes) == 1 else 1
    outputs = np.sort(np.argsort(-sizes, kind="stable")[:limit]).tolist() if output is None else [output]
    classes = [shortened(_class_name(model, at), 36 // len(outputs)) for at in outputs if n_outputs > 1]
    if output is None and n_outputs > limit:
        note = (
            f"The {limit} classes that it moves most."
            if limit > 1
            else f"For {classes[0]}, which it moves most."
        )
    return TermView(
        term_name(model.schema, term),
        tuple(_bands(model.schema, axis) for axis in term.axes),
        term.effects[..., outputs] * model.target.sign,
        _Z * term.spread[..., outputs],
        term.rows,
        classes,
        list(range(len(outputs))),
        model.link == "exp",
        note,
    )


def subject_of(model: FittedModel, output: int | None) -> str:
    """What the effects are effects on."""
    target = model.target
    if target.n_classes == 2:
        return f"the log-odds that {target.name or 'the class'} is {_class_name(model, target.positive)}"
    if target.n_classes:
        return "each class's score" if output is None else f"the score of {_class_name(model, output)}"
    return target.name or "the prediction"


def short_number(value: float) -> str:
    size, suffix = (
        (1e6, "M") if 1e6 <= abs(value) < 1e12 else (1e3, "k") if 1e4 <= abs(value) < 1e6 else (1, "")
    )
    return f"{value / size:.10g}{suffix}"


def _class_name(model: FittedModel, position: int) -> str:
    return spelled(np.asarray(model.target.classes).item(position))


def _bands(schema: Schema, axis: TermAxis) -> Bands:
    feature, lines = schema.features[axis.feature], bands_of(schema, axis)
    name, labels = schema.feature_name(axis.feature), [band.label for band in lines]
    if axis.is_category:  # it is drawn only if it had rows
        labels[-1] = "rare or unseen"
    if lines[0].kind != "range" or axis.n_bands <= _MAX_LISTED_RANGES or feature.operation in _NAMED_PARTS:
        return Bands(name, labels, is_list=True, is_ordered=not axis.is_category)
    column, edges, texts = schema.columns[feature.column], np.asarray(axis.edges), edge_texts(schema, axis)
    is_value = feature.operation == "value"
    is_date = is_value and column.kind == "date"
    if is_date:
        edges = edges + column.origin
        edges = edges + zone_offsets(edges.astype(np.int64), column.zone)
    elif is_value and column.origin:
        edges = edges + float(column.origin)
    elif column.dtype == "integer" or not is_value:  # a step lies between two whole numbers
        edges = np.floor(edges) + 0.5
    unit = " s" if column.dtype == "duration" else ""
    texts = [text[:16] if is_date else clipped(text, 12) for text in texts]  # a date to the minute
    return Bands(name, labels, False, True, edges, tuple(texts), is_date, unit)
