"""An additive model's scores: one flat CASE for each term, in the user's own values."""

import functools
from collections.abc import Sequence

import numpy as np

from sapwood.export.sql.dialect import Dialect
from sapwood.export.sql.features import SqlFeatures
from sapwood.export.sql.scores import SqlScores
from sapwood.export.sql.steps import Steps, noun_for
from sapwood.model.additive.scorer import additive_scorer
from sapwood.model.additive.term import Axis
from sapwood.model.fitted import FittedModel
from sapwood.table.columns import Level

_MAX_CATEGORIES_LISTED = 255  # more are found by a search, since a CASE tries its branches in turn
_MAX_BARE_CONSTANTS = 2000  # so few are planned quickly without `Dialect.operand`, and read better
_NEW_LINE = "\n        "


class SqlTerms(SqlScores):
    """A pair, or a term of several classes, first finds each column's band, and then its effects by those."""

    def __init__(self, model: FittedModel, dialect: Dialect, steps: Steps, features: SqlFeatures) -> None:
        super().__init__(model, dialect, steps, {})
        self._features, self._terms = features, additive_scorer(model.scorer).terms
        self._define = functools.cache(steps.define)  # terms with the same bands share them
        self._is_short = sum(term.rows.size for term in self._terms) <= _MAX_BARE_CONSTANTS

    def _outputs(self, index: int) -> list[str]:
        term = self._terms[index]
        if term.effects.size == term.axes[0].n_lines and not _is_searched(term.axes[0]):
            return [self._case(term.axes[0], list(map(self._dialect.number, term.effects[:, 0].tolist())))]
        bands = list(map(self._band, term.axes))
        return [self._by_bands(bands, effects) for effects in np.moveaxis(term.effects, -1, 0)]

    def _by_bands(self, bands: Sequence[str], effects: np.ndarray, gap: str = _NEW_LINE) -> str:
        if not bands:
            return self._dialect.number(float(effects))
        *results, last = (self._by_bands(bands[1:], line, " ") for line in effects)
        tests = [self._constant(line, bands[0]) for line in range(len(results))]
        return _case_of(f" {bands[0]}", list(zip(tests, results, strict=True)), last, gap)

    def _band(self, axis: Axis) -> str:
        noun = noun_for(self._model.schema.feature_name(axis.feature)) + "_band"
        return self._define(noun, self._case(axis, list(map(str, range(axis.n_lines)))))

    def _case(self, axis: Axis, results: list[str]) -> str:
        """The result for the line that a row is in."""
        if axis.is_category:
            return self._category_case(axis, results)
        value, edges = self._features.define(axis.feature), np.asarray(axis.edges).tolist()
        tests = [f"{value} IS NULL", *(f"{value} <= {self._constant(edge, value)}" for edge in edges)]
        return _case_of("", list(zip(tests, [results[-1], *results[:-2]], strict=True)), results[-2])

    def _category_case(self, axis: Axis, results: list[str]) -> str:
        column, missing = self._model.schema.features[axis.feature].column, results[axis.missing_line]
        value, slots, may_be_null = self._features.category(column)
        line_of_slot = axis.lines_of(np.append(np.arange(len(np.asarray(axis.bands))), np.nan)).tolist()
        lines = {level: line_of_slot[slot] for level, slot in slots.items()}
        listed = {
            level: lines[level]
            for level in sorted(lines, key=lines.__getitem__)
            if lines[level] <= axis.missing_line
        }
        if not listed:
            found = results[-1]
        elif _is_searched(axis):  # whose results are its lines
            found = f"coalesce({self._dialect.slot(value, listed)}, {results[-1]})"
        else:
            branches = [(self._constant(level, value), results[line]) for level, line in listed.items()]
            found = _case_of(f" {value}", branches, results[-1])
        return f"CASE WHEN {value} IS NULL THEN {missing} ELSE {found} END" if may_be_null else found

    def _constant(self, constant: Level, beside: str) -> str:
        literal = self._dialect.literal(constant)
        return literal if self._is_short else self._dialect.operand(literal, beside)


def _is_searched(axis: Axis) -> bool:
    return axis.bands is not None and int((axis.bands >= 0).sum()) > _MAX_CATEGORIES_LISTED


def _case_of(subject: str, branches: list[tuple[str, str]], otherwise: str, gap: str = _NEW_LINE) -> str:
    listed = "".join(f"{gap}WHEN {test} THEN {result}" for test, result in branches)
    return f"CASE{subject}{listed}{gap}ELSE {otherwise} END"
