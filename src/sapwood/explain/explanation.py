"""SHAP explanations of a tree model's predictions, by the user's columns."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from sapwood.explain import plots
from sapwood.explain.additive.effects import column_effects, pair_effects
from sapwood.explain.cells import cell_text, decoded, python_values
from sapwood.explain.contrast import Contrast, contrast_of, unit_of
from sapwood.explain.shapley import interaction_values, shapley_values
from sapwood.model.additive.scorer import AdditiveScorer
from sapwood.model.fitted import FittedModel
from sapwood.model.trees.ensemble import Link
from sapwood.plots.axes import label_axis
from sapwood.plots.document import Plot
from sapwood.runtime.display import Display, Displayed, Table, figure
from sapwood.runtime.errors import SettingError, counted, listed, shortened, suggestion
from sapwood.runtime.threads import thread_count
from sapwood.table.columns import RawColumn
from sapwood.table.encoded import Encoded
from sapwood.table.encoding import encode
from sapwood.table.features.lookups import lookup_positions
from sapwood.table.frames import as_table
from sapwood.table.offsets import as_score, values_as_columns, with_offsets
from sapwood.table.schema import UNSEEN, Column, Schema
from sapwood.table.target import Target, output_names
from sapwood.table.text import Documents, TextModel

_MAX_INTERACTIONS = 2**28
_MAX_COLUMNS_DRAWN = 12
_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Displayed):
    """What `explain` returns. For each row, `base_value` plus the sum over columns is what is `explained`.

    `to_frame`, `top` and the plots describe one score, and their signs point to the positive class. With
    more than two classes, they point to each row's predicted class.

    Attributes
    ----------
    values : ndarray
        Shapley values: rows x columns, or rows x columns x outputs where the model has several scores.
        For an additive model, each column's own effect in `terms_`, plus half that of each pair it is in.
    base_value : float or ndarray
        The mean score in training, for each output.
    columns : list of str
        The input columns, in their order at fit. One that the model never uses gets zeros.
    outputs : list
        What each score is for: a class, a target's name, or a (target, class) pair.
    explained : str
        What the scores are, in words.
    interactions : ndarray or None
        With `interactions=True`, `values` split by a second column: rows x columns x columns, then any
        outputs. It is symmetric, and the diagonal holds each column's effect on its own.
    """

    values: np.ndarray = field(repr=False)
    base_value: Any
    columns: list[str]
    outputs: list[Any]
    explained: str
    interactions: np.ndarray | None = field(repr=False)
    _schema: Schema = field(repr=False)
    _cells: np.ndarray = field(repr=False)
    _texts: dict[int, Documents] = field(repr=False)
    _targets: tuple[Target, ...] = field(repr=False)
    _link: Link = field(repr=False)
    _raw: dict[int, RawColumn] = field(repr=False)  # the columns that `_cells` cannot spell
    _pandas_index: Any = field(repr=False)

    def to_frame(self, *, output: Any = None) -> Any:
        """Give each column's effect on each row as a table.

        Parameters
        ----------
        output : object, default=None
            A class or one of `outputs`, to describe in place of the default.

        Returns
        -------
        DataFrame
            A column for each of `columns`: pandas with the index of `X` if that was pandas, and else polars.
        """
        return self._frame(
            dict(zip(self.columns, effects_of(self, output).values.T, strict=True)), slice(None)
        )

    def top(self, k: int = 3, *, output: Any = None) -> Any:
        """List each row's largest effects, whichever their sign.

        Parameters
        ----------
        k : int, default=3
            The most reasons for a row. A column without effect is never listed.
        output : object, default=None
            A class or one of `outputs`, to describe in place of the default.

        Returns
        -------
        DataFrame
            A line for each reason: the `row`'s position, its `rank` from 1, the `column`, its `value` as
            text, and the `effect`. It is pandas if `X` was, and else polars.
        """
        if not isinstance(k, int | np.integer) or k < 1:
            raise SettingError(f"k must be a whole number from 1 up, not {k!r}.")
        top = top_effects(self, effects_of(self, output).values, k)
        return self._frame(top, top["row"])

    def plot(self, row: int | None = None, *, column: str | None = None, output: Any = None) -> Plot:
        """Draw the largest effects on all rows (a beeswarm), on one row (a waterfall), or one column's.

        Parameters
        ----------
        row : int or None, default=None
            The position of the one row to draw.
        column : str or None, default=None
            The one column whose effects to draw against its values.
        output : object, default=None
            A class or one of `outputs`, to describe in place of the default.

        Returns
        -------
        Plot
            Has `svg` and `save(path)`. Notebooks display it.
        """
        effects, n_rows = effects_of(self, output), len(self.values)
        if row is not None and column is not None:
            raise SettingError("Give row or column, not both.")
        if row is not None and not (isinstance(row, int | np.integer) and -n_rows <= row < n_rows):
            raise SettingError(f"row must be a position among the {counted(n_rows, 'row')}, not {row!r}.")
        subject, unit = self._subject(effects.subjects if row is None else [effects.subjects[row]])
        if column is not None:
            used = {self.columns[at]: at for at in self._schema.used}
            if column not in used:
                raise SettingError(f"The model uses no column {column!r}{suggestion(column, used)}.")
            cells = cells_in(self, used[column], np.arange(n_rows))
            if self._schema.columns[used[column]].kind == "category":
                cells = [None if cell is None else str(cell) for cell in cells]
            title = f"Effect of {column} on {subject}"
            return plots.scatter(title, unit, column, cells, effects.values[:, used[column]])
        ranked = largest_first(np.abs(effects.values if row is None else effects.values[[row]]).mean(axis=0))
        drawn, rest = ranked[:_MAX_COLUMNS_DRAWN], ranked[_MAX_COLUMNS_DRAWN:]
        if row is None:
            has_order = [self._schema.columns[at].kind in ("number", "date") for at in drawn]
            names, values = (
                [self.columns[at] for at in drawn],
                np.where(has_order, self._cells[:, drawn], np.nan),
            )
            return plots.beeswarm(f"Effects on {subject}", unit, names, effects.values[:, drawn], values)
        own = effects.values[row]
        steps = [(f"{self.columns[at]} = {cell_text(*cells_in(self, at, [row]))}", own[at]) for at in drawn]
        steps += [(counted(len(rest), "other column"), own[rest].sum())] * bool(rest)
        return plots.waterfall(f"Row {row}: effects on {subject}", unit, effects.base[row], steps)

    def plot_interactions(self, *, output: Any = None) -> Plot:
        """Draw the average size of the interactions of the columns that have the largest, as a heat map.

        Parameters
        ----------
        output : object, default=None
            A class or one of `outputs`, to describe in place of the default.

        Returns
        -------
        Plot
            Has `svg` and `save(path)`. Notebooks display it.
        """
        if self.interactions is None:
            raise SettingError("This explanation has no interactions; call explain(X, interactions=True).")
        weights, _, subjects = _contrast(self, output)
        subject, unit = self._subject(subjects)
        pairs = self.interactions.reshape(*self.interactions.shape[:3], -1)
        sizes = 2 * np.abs(np.einsum("rabo,ro->rab", pairs, weights)).mean(axis=0)
        np.fill_diagonal(sizes, 0)
        drawn = largest_first(sizes.max(axis=1))[:_MAX_COLUMNS_DRAWN]
        np.fill_diagonal(sizes, np.nan)
        axis, meaning = label_axis([self.columns[at] for at in drawn]), f"Average size for a pair ({unit})"
        return plots.heat_map(f"Interactions on {subject}", axis, axis, sizes[np.ix_(drawn, drawn)], meaning)

    def words(self, column: str, row: int | None = None, output: Any = None) -> list[tuple[str, float]]:
        """List the words and word pairs that counted in a column of free text.

        Parameters
        ----------
        column : str
            A column named in `text_features`.
        row : int or None, default=None
            The position of a row. None averages over all rows.
        output : object, default=None
            One of `outputs`; by default the positive class, or else the last.

        Returns
        -------
        list of (str, float)
            Each term's part in the column's linear text score, largest first. A positive part speaks for
            the output. The parts add up to that score, which the trees then read, and not to a SHAP value.
        """
        texts = {self.columns[position]: documents for position, documents in self._texts.items()}
        if column not in texts:
            raise SettingError(f"{column!r} is not among the model's free text ({listed(texts) or 'none'}).")
        names, documents = output_names(self._targets), texts[column]
        if output is None and len(self._targets) == 1:
            output = self._targets[0].pos_label
        if output is not None and output not in names:
            raise SettingError(f"{output!r} is not among the outputs {listed(names)}.")
        contrast = np.zeros(len(names))
        contrast[-1 if output is None else names.index(output)] = 1
        assert documents.model is not None
        own = (documents if row is None else documents.take(np.array([row]))).texts()
        return word_effects(documents.model, self._targets, own, contrast)

    def to_shap(self) -> Any:
        """A `shap.Explanation` for that package's plots. One score points to the positive class."""
        try:
            import shap
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError("to_shap needs shap: pip install shap", name=error.name) from error
        shown = np.empty(self._cells.shape, object)
        for position, column in enumerate(self._schema.columns):
            shown[:, position] = _shown(column, self._cells[:, position])
        for position, documents in self._texts.items():
            shown[:, position] = [shortened(text, 60) or "missing" for text in documents.texts()]
        values, base = self.values, np.full((len(self.values), *np.shape(self.base_value)), self.base_value)
        if values.ndim == 2:
            values, base, _ = effects_of(self)
        return shap.Explanation(
            values,
            base_values=base,
            data=self._cells + np.array([column.origin for column in self._schema.columns], np.float64),
            display_data=shown,
            feature_names=self.columns,
            output_names=[str(output) for output in self.outputs] if self.values.ndim == 3 else None,
        )

    def _display(self) -> Display:
        n_rows = len(self.values)
        headline = f"Effects of {counted(len(self.columns), 'column')} on {counted(n_rows, 'row')}."
        if not n_rows:
            return Display(headline)
        output = output_names(self._targets)[0] if len(self._targets) > 1 else None
        effects = effects_of(self, output)
        subject, unit = self._subject(effects.subjects)
        sizes, title = np.abs(effects.values).mean(axis=0), f"On {subject} ({unit}), largest first:"
        if n_rows > 1:
            lines = [(self.columns[at], figure(sizes[at], 3)) for at in largest_first(sizes)]
            return Display(headline, [Table(("Column", "Mean size of effect"), lines, (1,), title)])
        reasons = [
            (self.columns[at], cell_text(*cells_in(self, at, [0])), figure(effects.values[0, at], 3, "+"))
            for at in largest_first(sizes)
        ]
        return Display(headline, [Table(("Column", "Value", "Effect"), reasons, (2,), title)])

    def _subject(self, subjects: list[str]) -> tuple[str, str]:
        """What a plot's effects are on, and their unit."""
        if not subjects:
            raise SettingError("There are no rows to draw.")
        subject = subjects[0] if len(set(subjects)) == 1 else "each row's predicted class"
        return subject, unit_of(self._targets[0], self._link)

    def _frame(self, columns: dict[str, Any], rows: Any) -> Any:
        if self._pandas_index is not None:
            import pandas as pd

            return pd.DataFrame(columns, self._pandas_index[rows])
        import polars as pl

        return pl.DataFrame(
            [
                pl.Series(name, own, pl.String if isinstance(own, list) else None)
                for name, own in columns.items()
            ]
        )


class RowEffects(NamedTuple):
    """Each row's one explained score, which `subjects` names, is its `base` plus its `values`."""

    values: np.ndarray  # rows x columns
    base: np.ndarray
    subjects: list[str]


def explain(
    model: FittedModel, X: Any, n_jobs: int | None = None, *, interactions: bool = False, **offsets: Any
) -> Explanation:
    schema, table = values_as_columns(model.schema, with_offsets(model.schema, as_table(X), **offsets))
    if schema is not model.schema:
        model = replace(model, schema=schema)
    ensemble = model.ensemble
    rows, n_threads = encode(model.schema, table), thread_count(n_jobs)
    size = len(model.schema.columns) ** 2 * len(ensemble.base)
    if interactions and size * rows.n_rows > _MAX_INTERACTIONS:
        raise SettingError(
            f"Interactions take {size:,} numbers a row, and the limit is {_MAX_INTERACTIONS:,} in all; "
            f"explain at most {counted(_MAX_INTERACTIONS // size, 'row')} at a time."
        )
    if ensemble.combine == "median":
        weights = ensemble.trees.weight / ensemble.trees.weight.sum()
        ensemble = replace(ensemble, trees=ensemble.trees._replace(weight=weights))
    terms = model.scorer if isinstance(model.scorer, AdditiveScorer) else None
    if terms:
        values, means = column_effects(terms, rows), terms.intercept.copy()
    else:
        values, means = shapley_values(ensemble, rows, n_threads)
    for column, kind in model.schema.offset_columns.items():
        values[:, column] += as_score(kind, rows.column(column), model.schema.columns[column].name)[:, None]
    pairs = None
    if interactions:
        pairs = (
            pair_effects(terms, rows, values)
            if terms
            else interaction_values(ensemble, rows, values, n_threads)
        )
    cells = _cells_of(rows)
    unseen = [
        at
        for at in np.flatnonzero((cells == UNSEEN).any(axis=0)).tolist()
        if model.schema.columns[at].kind == "category"
    ]
    positions = model.schema.positions_of(table) if unseen or rows.texts else {}
    return Explanation(
        values if len(means) > 1 else values[:, :, 0],
        means if len(means) > 1 else float(means[0]),
        [column.name for column in model.schema.columns],
        output_names(model.targets)[-len(means) :],
        _what_is_explained(model)
        + "".join(f", without the {kind}" for kind, at in model.schema.offsets if at is None),
        pairs if pairs is None or len(means) > 1 else pairs[..., 0],
        model.schema,
        cells,
        rows.texts,
        model.targets,
        ensemble.link,
        {at: table.column(positions[at]) for at in (*unseen, *rows.texts) if at in positions},
        X.index if hasattr(X, "iloc") and X.ndim == 2 else None,
    )


def effects_of(found: Explanation, output: Any = None) -> RowEffects:
    weights, shift, subjects = _contrast(found, output)
    values = found.values.reshape(*found.values.shape[:2], weights.shape[1])
    base = (weights * found.base_value).sum(axis=1) + shift
    return RowEffects((values * weights[:, None]).sum(axis=2) + 0.0, base, subjects)  # no negative zeros


def top_effects(found: Explanation, effects: np.ndarray, k: int) -> dict[str, Any]:
    """The columns of `Explanation.top`."""
    ranked = np.argsort(-np.abs(effects), axis=1, kind="stable")[:, :k]
    largest = np.take_along_axis(effects, ranked, axis=1)
    rows, ranks = np.nonzero(np.abs(largest) > _ROUNDING * np.abs(largest[:, :1]))
    columns, texts = ranked[rows, ranks], np.empty(len(rows), object)
    for column in np.unique(columns).tolist():
        texts[columns == column] = list(map(cell_text, cells_in(found, column, rows[columns == column])))
    names = [found.columns[column] for column in columns.tolist()]
    return {
        "row": rows,
        "rank": ranks + 1,
        "column": names,
        "value": texts.tolist(),
        "effect": largest[rows, ranks],
    }


def cells_in(found: Explanation, column: int, rows: Any) -> list[Any]:
    """Some rows' cells as the user gave them."""
    if column in found._raw:
        return python_values(found._raw[column].take(np.asarray(rows)))
    return decoded(found._schema.columns[column], found._cells[rows, column])


def largest_first(sizes: np.ndarray) -> list[int]:
    """The positions of the sizes that exceed rounding error, largest first."""
    ranked = np.argsort(-sizes, kind="stable")
    return list(ranked[sizes[ranked] > _ROUNDING * sizes.max(initial=0)].tolist())


def _contrast(found: Explanation, output: Any) -> Contrast:
    names, target, n_rows = output_names(found._targets), found._targets[0], len(found.values)
    if output not in names and (output is not None or len(found._targets) > 1):
        raise SettingError(f"output must be one of {listed(names)}, not {output!r}.")
    if output is not None and len(found._targets) == 1 and target.n_classes == 2:
        target = replace(target, positive=names.index(output))
    elif output is not None:
        return Contrast(
            np.tile(np.arange(len(names)) == names.index(output), (n_rows, 1)) * 1.0,
            0.0,
            [cell_text(output)] * n_rows,
        )
    scores = found.values.sum(axis=1).reshape(n_rows, len(found.outputs)) + found.base_value
    return contrast_of(target, found._link, scores)


def word_effects(
    model: TextModel, targets: tuple[Target, ...], texts: list[str], contrast: np.ndarray
) -> list[tuple[str, float]]:
    """Each term's mean part in the texts' scores, with `contrast` weighing each of `output_names`."""
    sizes, weights = [1 if own.classes is None else len(own.classes) for own in targets], contrast.tolist()
    for size, stop in zip(sizes, np.cumsum(sizes).tolist(), strict=True):
        if size == 2:  # one score serves both classes
            weights[stop - 1] -= weights[stop - 2]
    direction = np.array([weights[output] for output in model.outputs])
    return model.contributions(texts, direction / max(len(texts), 1))


def _what_is_explained(model: FittedModel) -> str:
    if model.ensemble.combine == "median":
        return "the weighted mean of the trees, whose weighted median is the prediction"
    return {
        "identity": "the prediction" if model.target.classes is None else "each class's probability",
        "logistic": "the log-odds of the second class",
        "softmax": "each class's score before the softmax",
        "exp": "the logarithm of the prediction",
    }[model.ensemble.link] + (", before calibration" if model.target.calibration else "")


def _cells_of(rows: Encoded) -> np.ndarray:
    """Rows x columns, encoded."""
    cells = np.full((rows.n_rows, len(rows.schema.columns)), np.nan)
    if rows.matrix is not None:
        cells[:] = rows.matrix.toarray() if rows.is_sparse else rows.matrix
    for column, values in rows.values.items():
        cells[:, column] = values
    return cells


def _shown(column: Column, values: np.ndarray) -> np.ndarray:
    if column.kind == "category" and column.set_aside is None:
        levels = np.array([*column.categories, "missing", "unseen"], object)
        return np.asarray(levels[lookup_positions(values)])
    values = values + float(column.origin)
    return np.asarray(
        np.datetime_as_string(values.astype("M8[s]"), "auto") if column.kind == "date" else values
    )
