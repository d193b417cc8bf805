"""A column that names repeated entities, such as patients, where new ones are harder to predict.

A model also does worse on a new region or product, which nobody expects of it. No test of the target tells
such a category from an entity, so a column must first look like an entity's name.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from sapwood.files.cells.text import CELLS
from sapwood.workflow.examples import Examples
from sapwood.workflow.training.entity_names import names_entity, names_identifier
from sapwood.workflow.training.structure.cells import (
    as_numbers,
    cell_hashes,
    codes_of,
    is_missing,
    is_ordered,
    is_text,
    n_repeats,
    scrambled,
    shuffled,
)
from sapwood.workflow.training.structure.probe import SplitProbe, outcomes_of, share_explained
from sapwood.workflow.training.structure.sample import TableSample

_MIN_NAMED_ENTITIES, _MIN_ENTITIES = 8, 20
_MAX_IMBALANCE = 3
_MIN_REPEATS, _MIN_REPEATED_SHARE = 20, 0.3
_MIN_SHARE_OF_TARGET = 0.05
_MIN_SIGNS = 2
_MOSTLY = 0.9
_DESCRIBES, _MAX_DESCRIBING_COLUMNS = 0.75, 50  # the share of a column's variance that lies between entities
_SMOOTH = 0.5  # the correlation of the outcomes of neighbouring numbers
_MAX_PROBED = 3
_MIN_RECOGNISED, _OVER_CHANCE = 0.05, 3  # a single flag would double the chance
_WORSE = 0.25  # as a share of the loss


@dataclass(frozen=True)
class EntityGroups:
    """A group for each entity. A row that names none is on its own."""

    column: str

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    def __call__(self, rows: Examples) -> pl.Series:
        cells = rows.X[self.column]
        hashes = np.where(is_missing(cells), scrambled(rows.positions), cell_hashes(cells))
        return pl.Series(self.column, (hashes >> np.uint64(12)).astype(np.int64))


def find_entity(sample: TableSample, copied: Sequence[str], times: pl.Series | None) -> EntityGroups | None:
    """`copied` are the columns in which rows are copies, if any are. `times` order the sample's rows."""
    y, candidates = outcomes_of(sample.rows, sample.data.task), []
    for name in sample.discrete:
        is_named = names_entity(name)
        if sample.n_distinct[name] < (min_entities := _MIN_NAMED_ENTITIES if is_named else _MIN_ENTITIES):
            continue
        present = ~is_missing(sample.rows.X[name])
        codes = codes_of(sample.hashes[name][present])
        # A count or an amount has a usual value, such as 0, in many of its rows.
        if np.bincount(codes).max() * min_entities > _MAX_IMBALANCE * len(codes):
            continue
        if n_repeats(codes) < max(_MIN_REPEATS, _MIN_REPEATED_SHARE * sample.share * len(present)):
            continue
        if (share := share_explained(codes, y[:, present])) < _MIN_SHARE_OF_TARGET:
            continue
        if sample.splits_queries(name) or (
            times is not None and _are_new_later(codes, times.filter(present))
        ):
            continue
        is_series = times is not None and _is_series(codes, cell_hashes(times)[present])
        if is_named or _has_signs(sample, name, present, y[:, present], is_series):
            candidates.append((is_named, share, name))
    for *_, name in sorted(candidates, reverse=True)[:_MAX_PROBED]:
        probe, entities = SplitProbe.of(sample, [name], copied), EntityGroups(name)
        if probe and _is_worse_on_new(probe, entities, name in sample.data.ignored):
            return entities
    return None


def _has_signs(sample: TableSample, name: str, present: np.ndarray, y: np.ndarray, is_series: bool) -> bool:
    """Entities have codes; come in blocks, equally often or once a date; and have attributes."""
    codes = codes_of(sample.hashes[name][present])
    cells, counts = sample.rows.X[name].alias(CELLS).filter(present), np.bincount(codes)
    is_identifier = names_identifier(name)
    if not (is_text(cells) or is_identifier) and _acts_as_quantity(cells, y):
        return False
    are_codes = not is_text(cells) or cells.cast(pl.String).str.contains("[0-9]").sum() > _MOSTLY * len(cells)
    n_blocks = np.count_nonzero(np.diff(codes)) + 1
    in_blocks = len(codes) - n_blocks >= _MOSTLY * (len(codes) - len(counts))
    equally_often = np.bincount(counts)[2:].max() >= _MOSTLY * len(counts)
    n_signs = int(is_identifier) + int(are_codes) + int(in_blocks or equally_often or is_series)
    return n_signs >= _MIN_SIGNS or (
        n_signs == _MIN_SIGNS - 1 and _has_attribute(sample, name, present, codes)
    )


def _is_series(codes: np.ndarray, moments: np.ndarray) -> bool:
    """Whether each value has one row at a time, where chance would often give it two."""
    clashes, by_chance = (n_repeats(scrambled(codes) + own) for own in (moments, shuffled(moments, 0)))
    return by_chance >= _MIN_REPEATS and clashes < (1 - _MOSTLY) * by_chance


def _acts_as_quantity(cells: pl.Series, y: np.ndarray) -> bool:
    """Neighbouring ages or hours have like outcomes. Neighbouring identifiers have not."""
    ranks = codes_of(as_numbers(cells))
    counts = np.bincount(ranks)
    effects = np.array([np.bincount(ranks, own - own.mean()) for own in y]) / np.sqrt(counts)
    noise = y.var(axis=1).sum() * (1 - share_explained(ranks, y))
    return bool(
        (effects[:, 1:] * effects[:, :-1]).sum() > _SMOOTH * ((effects**2).sum() - noise * len(counts))
    )


def _has_attribute(sample: TableSample, name: str, present: np.ndarray, codes: np.ndarray) -> bool:
    others = [other for other, count in sample.n_distinct.items() if other != name and count > 1]
    others = [other for other in others if other not in sample.data.ignored]
    for other in others[:_MAX_DESCRIBING_COLUMNS]:
        cells = sample.rows.X[other]
        values = codes_of((as_numbers(cells) if is_ordered(cells) else sample.hashes[other])[present])
        if share_explained(codes, values[None].astype(float)) >= _DESCRIBES:
            return True
    return False


def _are_new_later(codes: np.ndarray, times: pl.Series) -> bool:
    """Whether entities are so short-lived that the latest rows are of new ones anyway."""
    if not is_ordered(times):
        return False
    moments, repeats = as_numbers(times), np.bincount(codes)[codes] > 1
    is_late = moments >= np.quantile(moments, 0.8, method="higher")
    return bool(2 * np.isin(codes[is_late & repeats], codes[~is_late]).sum() < (is_late & repeats).sum())


def _is_worse_on_new(probe: SplitProbe, entities: EntityGroups, is_ignored: bool) -> bool:
    groups, every_row = codes_of(entities(probe.rows).to_numpy()), np.ones(len(probe.rows), bool)
    series = groups
    if is_ignored:  # a model then knows only as much of a row's entity as the features give away
        series, by_chance = probe.recognised(groups), np.sum((np.bincount(groups) / len(groups)) ** 2)
        if np.mean(series == groups) < max(_MIN_RECOGNISED, _OVER_CHANCE * by_chance):
            return False
    known, new = probe.losses(series=series), probe.losses(groups, without=entities.column)
    return probe.is_clear(*probe.mean(new - known, every_row), probe.mean(known, every_row)[0], _WORSE)
