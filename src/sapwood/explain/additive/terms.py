"""An additive model's terms as people read them: `terms_`."""

import datetime
import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from sapwood.explain.cells import cell_text
from sapwood.explain.contrast import unit_of
from sapwood.model.additive.bands import Band, bands_of, term_name
from sapwood.model.additive.calibrated import with_calibrated_terms
from sapwood.model.additive.scorer import additive_scorer
from sapwood.model.additive.term import Term
from sapwood.model.fitted import FittedModel
from sapwood.plots.document import Plot
from sapwood.plots.terms.panels import terms_plot
from sapwood.runtime.display import Display, Displayed, Table, figure
from sapwood.runtime.errors import SettingError, counted, listed, suggestion
from sapwood.table.columns import spelled

if TYPE_CHECKING:
    import polars as pl


class TermTable(Displayed):
    """What one column, or a pair, adds to the raw score in each of its bands.

    The arrays have an entry for each band. A pair's have a dimension for each of its columns. With more than
    two classes, `effects` and `spread` have a last dimension for the classes.

    Attributes
    ----------
    name : str
        Such as "age", "start (month)" for a part of a date, or "age & income".
    columns : tuple of str
        The one or two input columns that it reads.
    bands : list of Band
        The bands in order, then missing, then (for categories) unseen. A pair has two such lists.
    effects : ndarray
        What a row in the band adds. Of two classes, it is in log-odds of the positive one.
    spread : ndarray
        The effect's standard error, from its spread over the bags.
    rows : ndarray
        The number of training rows in the band.
    importance : float
        The mean size of its effect on the training rows.
    """

    def __init__(self, model: FittedModel, term: Term) -> None:
        self._model, self._term, schema = model, term, model.schema
        self.name, self.importance, self.rows = term_name(schema, term), term.importance, term.rows.copy()
        self.columns = tuple(schema.columns[schema.features[at].column].name for at in term.features)
        self.effects, self.spread = _shown(model, term.effects), np.abs(_shown(model, term.spread))

    @cached_property
    def _axes(self) -> list[list[Band]]:
        return [bands_of(self._model.schema, axis) for axis in self._term.axes]

    @property
    def bands(self) -> Any:
        return self._axes[0] if len(self._axes) == 1 else tuple(self._axes)

    def to_frame(self) -> "pl.DataFrame":
        """List the bands.

        Returns
        -------
        polars.DataFrame
            A line for each band: `term`, `band` (its label), `kind`, `lower`, `upper`, `categories`,
            `effect`, `spread`, `rows` and the term's `importance`. A pair has a line for each two bands, the
            second's in `band_2` and so on. With more than two classes, there is a line for each `class`.
        """
        return self._frame(as_numbers=False)

    def plot(self, *, output: Any = None) -> Plot:
        """Draw the effects with their 95% band and the training rows; for a pair, a heat map.

        Parameters
        ----------
        output : object, default=None
            Of more than two classes, the one to draw. By default, those that a term moves most.

        Returns
        -------
        Plot
            Has `svg` and `save(path)`. Notebooks display it.
        """
        return terms_plot(self._model, [self._term], _position_of(self._model, output))

    def _frame(self, as_numbers: bool) -> "pl.DataFrame":
        import polars as pl

        term = self._term
        *lines, outputs = np.indices(term.effects.shape).reshape(len(term.axes) + 1, -1)
        columns = [pl.Series("term", [self.name]).gather(outputs * 0)]
        for bands, places, suffix in zip(self._axes, lines, ("", "_2"), strict=False):
            columns += [
                one.gather(places).alias(one.name + suffix) for one in _band_columns(bands, as_numbers)
            ]
        if term.effects.shape[-1] > 1:
            columns.append(pl.Series("class", _classes(self._model), strict=False).gather(outputs))
        numbers = {"effect": self.effects.ravel(), "spread": self.spread.ravel(), "rows": term.rows[*lines]}
        return pl.DataFrame(columns).with_columns(**numbers, importance=pl.lit(self.importance, pl.Float64))

    def _display(self) -> Display:
        effects, is_one = self.effects.reshape(self.rows.size, -1), self.effects.shape == self.rows.shape
        shown = np.column_stack([effects, self.spread.ravel()]) if is_one else effects
        titles = ["Effect", "Spread"] if is_one else list(map(cell_text, _classes(self._model)))
        lines = [
            (*(band.label for band in bands), *(figure(value, 3) for value in values), f"{n_rows:,}")
            for bands, values, n_rows in zip(
                itertools.product(*self._axes), shown, self.rows.flat, strict=True
            )
        ]
        header = (*map(self._model.schema.feature_name, self._term.features), *titles, "Rows")
        sizes = " by ".join(str(axis.n_bands) for axis in self._term.axes)
        table = Table(header, lines, range(len(self._axes), len(header)), f"In {_unit(self._model)}:")
        return Display(f"{self.name}: {sizes} {'band' if sizes == '1' else 'bands'}.", [table])


class Terms(Displayed):
    """An additive model in full. A row's raw score is `intercept` plus one effect from each term.

    It is a sequence of `TermTable`s, the curves and then the pairs. Index it by position, by name, as in
    `terms["age"]`, or by a pair, as in `terms["age", "income"]`. Any calibration is included, and any
    offset is added to the score.

    Attributes
    ----------
    intercept : float or ndarray
        The score from which the effects count; with more than two classes, one for each.
    names : list of str
        The terms' names.
    unit : str
        What the effects are measured in.
    """

    def __init__(self, model: FittedModel) -> None:
        model = with_calibrated_terms(model)
        scorer = additive_scorer(model.scorer)
        self._model, self._tables = model, [TermTable(model, term) for term in scorer.terms]
        intercept = _shown(model, scorer.intercept)
        self.intercept: Any = intercept if intercept.ndim else float(intercept)
        self.names, self.unit = [table.name for table in self._tables], _unit(model)

    def __len__(self) -> int:
        return len(self._tables)

    def __iter__(self) -> Iterator[TermTable]:
        return iter(self._tables)

    def __contains__(self, key: object) -> bool:
        return key in self._tables or self._find(key) is not None

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, int | np.integer | slice):
            return self._tables[key]
        if (found := self._find(key)) is None:
            raise KeyError(f"The model has no term {key!r}{suggestion(key, self.names)}.")
        return found

    def to_frame(self) -> "pl.DataFrame":
        """List every band of every term.

        Returns
        -------
        polars.DataFrame
            The lines of each term's own `to_frame`. So that they fit one column, the bounds of dates are
            seconds since 1970 here, and those of durations seconds. The intercept is not among them.
        """
        import polars as pl

        frames = [table._frame(as_numbers=True) for table in self._tables]
        if not frames:
            return pl.DataFrame(schema={"term": str, "band": str, "effect": float})
        return pl.concat(frames, how="diagonal").select(max(frames, key=lambda frame: frame.width).columns)

    def plot(self, *, output: Any = None) -> Plot:
        """Draw the curves and then the pairs, or the 30 most important of them.

        Parameters
        ----------
        output : object, default=None
            Of more than two classes, the one to draw. By default, those that a term moves most.

        Returns
        -------
        Plot
            Has `svg` and `save(path)`. Notebooks display it.
        """
        terms = [table._term for table in self._tables]
        return terms_plot(self._model, terms, _position_of(self._model, output))

    def _find(self, key: Any) -> TermTable | None:
        """A pair has its columns in the order in which they are asked for."""
        if isinstance(key, str):
            return self._tables[self.names.index(key)] if key in self.names else None
        asked = list(key) if isinstance(key, tuple | list) else None
        for table in self._tables:
            names = list(map(self._model.schema.feature_name, table._term.features))
            if asked == names:
                return table
            if asked == names[::-1]:
                return TermTable(self._model, _transposed(table._term))
        return None

    def _display(self) -> Display:
        n_pairs = sum(len(table.columns) == 2 for table in self._tables)
        lines = [
            (
                term.name,
                " by ".join(str(axis.n_bands) for axis in term._term.axes),
                figure(term.importance, 3),
            )
            for term in sorted(self._tables, key=lambda table: -table.importance)
        ]
        intercept = ", ".join(map(figure, np.atleast_1d(self.intercept).tolist()))
        title = f"In {self.unit}, added to an intercept of {intercept}. The largest first:"
        return Display(
            f"{counted(len(self) - n_pairs, 'curve')} and {counted(n_pairs, 'pair')}.",
            [Table(("Term", "Bands", "Mean size of effect"), lines, (1, 2), title)],
        )


def _shown(model: FittedModel, scores: np.ndarray) -> np.ndarray:
    """A copy that points to the positive class, without a dimension for a single output."""
    return np.asarray(model.target.sign * (scores[..., 0] if scores.shape[-1] == 1 else scores) + 0.0)


def _classes(model: FittedModel) -> list[Any]:
    return list(np.asarray(model.target.classes).tolist())


def _position_of(model: FittedModel, output: Any) -> int | None:
    if output is None:
        return None
    if model.target.n_classes <= 2:
        raise SettingError("output chooses among more than two classes, but this model has only one score.")
    if output not in (classes := _classes(model)):
        raise SettingError(f"output must be one of {listed(classes)}, not {output!r}.")
    return classes.index(output)


def _unit(model: FittedModel) -> str:
    target, unit = model.target, unit_of(model.target, model.link)
    if target.n_classes > 2:
        return "each class's score before the softmax"
    return f"{unit} of {cell_text(target.pos_label)}" if target.n_classes == 2 else unit


def _transposed(term: Term) -> Term:
    arrays = {name: getattr(term, name) for name in ("effects", "spread", "rows", "weight")}
    turned: dict[str, Any] = {
        name: array if array is None else array.swapaxes(0, 1) for name, array in arrays.items()
    }
    return replace(term, axes=term.axes[::-1], **turned)


def _band_columns(bands: list[Band], as_numbers: bool) -> "list[pl.Series]":
    import polars as pl

    def bounds(name: str) -> pl.Series:
        values = [getattr(band, name) for band in bands]
        if not as_numbers and all(
            isinstance(bound, datetime.date | datetime.timedelta | None) for bound in values
        ):
            return pl.Series(name, values, None if any(bound is not None for bound in values) else pl.Float64)
        return pl.Series(name, [None if bound is None else _as_number(bound) for bound in values], pl.Float64)

    levels = [list(map(spelled, band.categories)) if band.categories else None for band in bands]
    return [
        pl.Series("band", [band.label for band in bands]),
        pl.Series("kind", [band.kind for band in bands]),
        bounds("lower"),
        bounds("upper"),
        pl.Series("categories", levels, pl.List(pl.String)),
    ]


def _as_number(bound: Any) -> float:
    if isinstance(bound, datetime.datetime):
        return bound.replace(tzinfo=bound.tzinfo or datetime.UTC).timestamp()
    if isinstance(bound, datetime.timedelta):
        return bound.total_seconds()
    return float(bound.astype(np.int64) if isinstance(bound, np.datetime64) else bound)
