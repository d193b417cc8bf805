"""Partial dependence: the prediction when every row is given the same value in one column, or in two."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sapwood.explain import plots
from sapwood.explain.cells import by_kind, cell_text, in_order, python_values
from sapwood.explain.probe import Probe
from sapwood.plots.axes import label_axis
from sapwood.plots.document import Plot
from sapwood.runtime.errors import SettingError, listed
from sapwood.table.columns import Categorical, RawColumn
from sapwood.table.target import Target, output_names

_TAIL = 0.01  # of the rows at each end, where an outlier would stretch the grid


@dataclass(frozen=True, eq=False)
class Dependence:
    """What `partial_dependence` returns.

    Attributes
    ----------
    column : str or pair of str
    grid : list or pair of lists
        The values that were tried in each column; None stands for a missing cell.
    average : ndarray
        The average prediction, with an axis for each column's grid. A classifier's has a last axis of
        classes, in probability, and that of several targets a last axis of targets.
    individual : ndarray or None
        With `individual=True`, each row's own predictions: an axis of rows, then those of `average`.
    """

    column: Any
    grid: Any
    average: np.ndarray
    individual: np.ndarray | None = field(default=None, repr=False)
    _targets: tuple[Target, ...] = field(default=(), repr=False)

    def plot(self, *, output: Any = None) -> Plot:
        """Draw the average and any individual curves, or for two columns a heat map.

        Parameters
        ----------
        output : object, default=None
            The class or target to draw. By default, the positive class or the only target.

        Returns
        -------
        Plot
            Has `svg` and `save(path)`. Notebooks display it.
        """
        names, is_pair = (
            output_names(self._targets) or ["error"],
            isinstance(self.column, tuple),
        )
        if output is None and len(self._targets) == 1:
            output = self._targets[0].pos_label
        if output not in names and (output is not None or len(names) > 1):
            raise SettingError(f"output must be one of {listed(names)}, not {output!r}.")
        at = 0 if output is None else names.index(output)
        has_classes = bool(self._targets and self._targets[0].n_classes)
        subject = ("probability of " if has_classes else "predicted ") + cell_text(names[at])
        chosen = (..., at) if self.average.ndim > 1 + is_pair else (...,)
        if not is_pair:
            individual = None if self.individual is None else self.individual[chosen]
            return plots.curves(subject, self.column, self.grid, self.average[chosen], individual)
        x, y = (
            label_axis(list(map(cell_text, grid)))._replace(label=name)
            for name, grid in zip(self.column, self.grid, strict=True)
        )
        title, y = f"Partial dependence on {' and '.join(self.column)}", y._replace(low=y.high, high=y.low)
        return plots.heat_map(title, x, y, self.average[chosen], f"Average {subject}")


def dependence_on(
    probe: Probe,
    columns: Sequence[int],
    grids: Sequence[RawColumn],
    weights: np.ndarray | None,
    *,
    individual: bool = False,
) -> Dependence:
    """The results always have a last axis of outputs here."""
    shape, averages, kept = [len(grid.missing()) for grid in grids], [], []
    for points in itertools.product(*map(range, shape)):
        changed = probe
        for column, grid, point in zip(columns, grids, points, strict=True):
            changed = changed.with_cells(column, grid.take(np.full(probe.n_rows, point)))
        predictions = changed.predictions()
        averages.append(np.average(predictions, 0, weights))
        kept += [predictions] * individual
    described = [probe.schema.columns[column] for column in columns]
    names = tuple(own.name for own in described)
    values = tuple(python_values(by_kind(own, grid)) for own, grid in zip(described, grids, strict=True))
    return Dependence(
        names if len(names) > 1 else names[0],
        values if len(names) > 1 else values[0],
        np.reshape(averages, (*shape, -1)),
        np.stack(kept, axis=1).reshape(probe.n_rows, *shape, -1) if individual else None,
    )


def grid_for(probe: Probe, column: int, max_points: int) -> RawColumn:
    """The column's own values: its commonest categories or evenly spaced ranks, and a missing one if any."""
    cells = probe.cells(column)
    if isinstance(cells, Categorical):
        codes, rows, counts = np.unique(cells.codes, return_index=True, return_counts=True)
        rows = rows[codes >= 0][np.argsort(-counts[codes >= 0], kind="stable")[:max_points]]
    else:
        ranked, keys = in_order(cells)
        firsts = np.unique(keys, return_index=True)[1]
        if len(firsts) > max_points:
            spaced = np.unique(np.searchsorted(keys, keys[_spaced(len(keys), max_points)]))
            # Where most rows share a few values, ranks would miss all the others.
            firsts = spaced if 2 * len(spaced) > max_points else firsts[_spaced(len(firsts), max_points)]
        rows = ranked[np.unique(firsts)]
    grid = probe.table.column(probe.positions[column]).take(
        np.append(rows, np.flatnonzero(cells.missing())[:1])
    )
    return probe.schema.columns[column].markers.blanked(grid)


def _spaced(length: int, count: int) -> np.ndarray:
    return np.asarray(np.rint(np.linspace(_TAIL, 1 - _TAIL, count) * (length - 1)), np.intp)
