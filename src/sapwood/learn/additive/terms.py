"""A term while it is learned, with a table for each bag."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sapwood.learn.additive.axes import line_map
from sapwood.learn.additive.bags import N_BAGS
from sapwood.learn.additive.policy import ADDITIVE
from sapwood.learn.additive.sweep import vectors
from sapwood.model.additive.term import Axis

_RIDGE = 1e-10  # as a share of a line's weight; it settles what the cells with rows leave open


@dataclass(frozen=True, eq=False)
class BaggedTerm:
    """`effects` are in the objective's step unit. They have the axes' lines, then outputs, then bags.

    `mass` is the weight of the rows in each cell, where a typical row weighs 1.
    """

    axes: tuple[Axis, ...]
    effects: np.ndarray
    mass: np.ndarray

    def squares(self, variances: np.ndarray | float = 1.0) -> float:
        """The rows' sum of the bags' mean effect, centred and squared, over each output's variance."""
        effects, mass = self.effects.mean(axis=-1), self.padded_mass[..., None]
        mean = (mass * effects).sum(axis=tuple(range(self.mass.ndim))) / mass.sum()
        return float(np.sum(mass * (effects - mean) ** 2 / variances))

    @property
    def padded_mass(self) -> np.ndarray:
        """As if a pair's features were independent in some rows, since new rows reach empty cells too."""
        if self.mass.ndim == 1:
            return self.mass
        independent = np.outer(self.mass.sum(axis=1), self.mass.sum(axis=0)) / self.mass.sum()
        return np.asarray(self.mass + ADDITIVE.padding * (independent - self.mass))

    def centred(self) -> tuple["BaggedTerm", np.ndarray]:
        """The term with a mean of zero, also on each line that has no rows; and the mean that it had."""
        mass = self.mass[..., None, None]
        mean = (mass * self.effects).sum(axis=tuple(range(self.mass.ndim))) / mass.sum()
        has_rows = mass > 0
        if self.axes[0].edges is not None:  # bands keep their place on the curve
            has_rows[:-1] = True
        return replace(self, effects=(self.effects - mean) * has_rows), mean

    def on(self, dimension: int, coarse: Axis) -> "BaggedTerm":
        """The term with one axis coarser, and the weighted mean of the cells that this joins."""
        lines = line_map(self.axes[dimension], coarse)
        order = np.argsort(lines, kind="stable")
        starts = lines[order].searchsorted(np.arange(coarse.n_lines))

        def summed(values: np.ndarray) -> np.ndarray:
            return np.add.reduceat(values.take(order, dimension), starts, dimension)

        weight = (self.padded_mass + _RIDGE * _RIDGE)[..., None, None]
        axes = (*self.axes[:dimension], coarse, *self.axes[dimension + 1 :])
        return BaggedTerm(axes, summed(weight * self.effects) / summed(weight), summed(self.mass))


def grouped(terms: Sequence[BaggedTerm], axes: Sequence[Axis]) -> list[BaggedTerm]:
    """The terms, of which the first have their categories in the groups of these axes."""
    curves = [term.on(0, axis) if axis.is_category else term for term, axis in zip(terms, axes, strict=False)]
    return [*curves, *terms[len(axes) :]]


def as_tables(terms: Sequence[BaggedTerm], n_outputs: int) -> np.ndarray:
    """Outputs x all the terms' cells x bags, as kernels read them."""
    tables, start = vectors(n_outputs, sum(term.mass.size for term in terms)), 0
    for term in terms:
        tables[:, start : start + term.mass.size] = term.effects.reshape(-1, n_outputs, N_BAGS).swapaxes(0, 1)
        start += term.mass.size
    return tables


def with_tables(terms: Sequence[BaggedTerm], tables: np.ndarray) -> list[BaggedTerm]:
    stops = np.cumsum([term.mass.size for term in terms], dtype=int)
    return [
        replace(
            term, effects=tables[:, stop - term.mass.size : stop].swapaxes(0, 1).reshape(term.effects.shape)
        )
        for term, stop in zip(terms, stops, strict=True)
    ]


def purified(terms: Sequence[BaggedTerm], padded: bool = False) -> list[BaggedTerm]:
    """The same sum, with all that a pair's features can say alone moved to their curves.

    Each line of a pair then averages zero over its rows (Lengerich and others, 2020). The curves come first,
    in the order of their features.
    """
    terms = list(terms)
    for at, pair in enumerate(terms):
        if len(pair.axes) == 2:
            margins = _margins(pair.effects, pair.padded_mass if padded else pair.mass)
            for axis, margin in zip(pair.axes, margins, strict=True):
                curve = terms[axis.feature]
                terms[axis.feature] = replace(
                    curve, effects=curve.effects + margin[line_map(curve.axes[0], axis)]
                )
            has_rows = np.outer(pair.mass.any(axis=1), pair.mass.any(axis=0))[..., None, None]
            terms[at] = replace(pair, effects=(pair.effects - margins[0][:, None] - margins[1]) * has_rows)
    return terms


def _margins(effects: np.ndarray, mass: np.ndarray) -> list[np.ndarray]:
    """The two curves whose sum is nearest to the pair's table, by weighted least squares."""
    weighted = mass[..., None, None] * effects
    totals = np.concatenate([mass.sum(axis=1), mass.sum(axis=0)])
    system = np.diag(np.where(totals > 0, totals * (1 + _RIDGE), 1))
    system[: len(mass), len(mass) :], system[len(mass) :, : len(mass)] = mass, mass.T
    sums = np.concatenate([weighted.sum(axis=1), weighted.sum(axis=0)])
    return np.split(np.linalg.solve(system, sums.reshape(len(sums), -1)).reshape(sums.shape), [len(mass)])
