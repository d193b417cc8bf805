"""What a model knows of its table: the user's columns, and the features that trees split on."""

import difflib
import functools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from sapwood.runtime.display import Display, Displayed, Table
from sapwood.runtime.errors import DataError, counted, folded, listed, nearest, shortened
from sapwood.table.city_hash import OTHER_HASH, hash_names_of
from sapwood.table.columns import EXACT_INTEGERS, Level, spelled
from sapwood.table.features import OPERATIONS, OperationName
from sapwood.table.features.arithmetic import OPERATION_OF_SIGN, PAIR_SIGNS
from sapwood.table.features.keys import KEY_LOOKUPS, KEY_SIGN, Key
from sapwood.table.features.relative import RELATIVE_OF_SIGN, RELATIVES
from sapwood.table.frames import RawTable
from sapwood.table.markers import Markers
from sapwood.table.text import TextModel

if TYPE_CHECKING:
    import polars as pl

Kind = Literal["number", "category", "date", "text"]
Dtype = Literal["float", "integer", "boolean", "string", "datetime", "duration"]
Generated = Literal["formulas", "keys"]
OffsetKind = Literal["offset", "exposure"]

_NUMBER_DETAILS = {"integer": "whole numbers", "boolean": "true or false", "duration": "durations"}

UNSEEN = -1
"""The code of a category that training never saw."""


@dataclass(frozen=True)
class Column:
    """One of the user's columns.

    Its value is a float64, NaN where missing: a number less `origin`; a date's or a duration's
    seconds less `origin`; a category's position in `categories`, which run from the commonest down.
    A text column has no value, only the features of its `text` model.
    """

    name: str
    kind: Kind
    dtype: Dtype
    categories: tuple[Level, ...] = ()
    origin: int = 0
    zone: str | None = None
    has_missing: bool = False
    set_aside: str | None = None
    text: TextModel | None = field(default=None, repr=False)
    hashed: bool = field(default=False, repr=False, kw_only=True)  # from CatBoost; see `city_hash`
    marker_texts: tuple[str, ...] = field(default=(), repr=False, kw_only=True)  # as given to `--missing`

    @functools.cached_property
    def markers(self) -> Markers:
        """The cells that are read as missing. A value that training did learn from is not among them."""
        named = Markers.of(self.marker_texts)
        learned = {False: 0, True: 1} if self.dtype == "boolean" else self.codes_by_value
        return Markers(
            tuple(text for text in named.texts if text not in learned),
            tuple(number for number in named.numbers if number not in learned and self.dtype != "duration"),
            named.seconds if self.kind == "date" and self.zone is None else (),
        )

    @property
    def marker_values(self) -> list[float]:
        """The values that a number's or a date's markers would have had."""
        cells = self.markers.seconds if self.kind == "date" else self.markers.numbers
        return [float(cell - self.origin) for cell in cells]

    @functools.cached_property
    def codes_by_value(self) -> dict[Level, int]:
        """The code of each category, and of the same fraction stored in a float of another width."""
        own = {level: code for code, level in enumerate(self.categories)}
        twins = {twin: own[level] for level, twin in _width_twins(self.categories) if twin not in own}
        return own | twins

    @functools.cached_property
    def _codes(self) -> dict[Level, int]:
        return {spelled(level): code for level, code in self.codes_by_value.items()} | self.codes_by_value

    @functools.cached_property
    def _by_folded_text(self) -> dict[str, str]:
        return {folded(level): level for level in reversed(self.categories) if isinstance(level, str)}

    @property
    def is_plain_number(self) -> bool:
        """Whether its cells are encoded as they are."""
        return self.kind == "number" and self.dtype != "duration" and not self.origin

    @property
    def notes(self) -> str:
        """What to check of it, in a few words."""
        if self.set_aside:
            return f"set aside: {self.set_aside}"
        labels = (shortened(label, 24) if isinstance(label, str) else label for label in self.categories)
        values = listed(labels, 3) if self.kind == "category" else _NUMBER_DETAILS.get(self.dtype, "")
        return "; ".join(filter(None, [values, "some missing" if self.has_missing else ""]))

    def code_of(self, level: Level) -> int:
        """A category's code, by its value or else by its spelling (7 for "7")."""
        code = self._codes.get(level)
        if code is None:
            code = self._codes.get(spelled(level))
        if code is None and self.hashed:
            names = [*hash_names_of(spelled(level)), OTHER_HASH]
            code = next((self._codes[name] for name in names if name in self._codes), None)
        if code is None and isinstance(level, int) and abs(level) > EXACT_INTEGERS:
            # A category that was learned as a float stands for every integer that rounds to it.
            rounded = self._codes.get(float(level)) if level.bit_length() < 1024 else None
            code = rounded if rounded is not None and isinstance(self.categories[rounded], float) else None
        return UNSEEN if code is None else code

    def category_like(self, text: str) -> str | None:
        """The commonest category that differs from `text` only in letter case or spaces."""
        return self._by_folded_text.get(folded(text))


def _width_twins(levels: Iterable[Level]) -> Iterator[tuple[float, float]]:
    """Each fraction with its form at another width: 1.2 is 1.2000000476837158 after a float32."""
    fractions = np.array([level for level in levels if isinstance(level, float) and not level.is_integer()])
    for width in (np.float16, np.float32):
        with np.errstate(over="ignore"):
            narrow = fractions.astype(width)
        written = narrow.astype(str).astype(np.float64)
        for level, short, long in zip(fractions.tolist(), written.tolist(), narrow.tolist(), strict=True):
            # A float16 stores 250.2 as 250.25, but so short a number may be meant as itself.
            if level in (short, long) and not long.is_integer() and float(f"{long:.5g}") != long:
                yield level, long if level == short else short


@dataclass(frozen=True, eq=False)
class Feature:
    """What a tree can test: a column's value, or something derived from it.

    Its `operation`, in `features/`, says what the other fields mean.
    """

    column: int
    operation: OperationName = "value"
    other: int | None = None
    table: np.ndarray | None = None
    index: int = 0
    further: tuple[int, ...] = ()  # the columns after `other`
    signs: str = ""

    @property
    def columns(self) -> tuple[int, ...]:
        """Every column that it reads."""
        return (self.column,) if self.other is None else (self.column, self.other, *self.further)

    @property
    def generated(self) -> Generated | None:
        """Which kind of generated feature it is, if any."""
        return "keys" if self.is_keyed else None if self.other is None else "formulas"

    @property
    def recipe(self) -> tuple[int | str, ...]:
        """A generated feature's columns, with the signs between them. Those of a key have `KEY_SIGN`."""
        if self.is_relative:
            return (self.column, RELATIVES[self.operation].sign, self.columns[1])
        signs = (
            KEY_SIGN * (len(self.columns) - 1) if self.is_keyed else PAIR_SIGNS[self.operation] + self.signs
        )
        return (self.column, *(part for step in zip(signs, self.columns[1:], strict=True) for part in step))

    @property
    def is_keyed(self) -> bool:
        return self.operation in KEY_LOOKUPS

    @property
    def is_relative(self) -> bool:
        return self.operation in RELATIVES

    @property
    def given_fields(self) -> set[str]:
        given = {"other": self.other is not None, "table": self.table is not None, "index": self.index != 0}
        given |= {"further": bool(self.further), "signs": bool(self.signs)}
        return {name for name, is_given in given.items() if is_given}


def formula_feature(columns: Sequence[int], signs: Sequence[str]) -> Feature:
    """The columns, joined from left to right by the signs between them. A mean is as yet without a table."""
    if signs[0] in RELATIVE_OF_SIGN:
        return Feature(columns[0], RELATIVE_OF_SIGN[signs[0]], columns[1])
    operation, further = OPERATION_OF_SIGN[signs[0]], tuple(columns[2:])
    return Feature(columns[0], operation, columns[1], further=further, signs="".join(signs[1:]))


def key_feature(columns: Sequence[int]) -> Feature:
    """What stands for a key until a learner gives it its combinations and encodings."""
    return Feature(columns[0], "keycount", columns[1] if columns[1:] else None, further=tuple(columns[2:]))


def rank_feature(column: int, categories: Sequence[Level], order: Sequence[Level]) -> Feature:
    """Each category's position in `order`. An unseen category has none, and counts as missing."""
    ranks = {level: float(rank) for rank, level in enumerate(order)}
    return Feature(
        column, "rank", table=np.array([*(ranks.get(own, np.nan) for own in categories), np.nan, np.nan])
    )


class Offset(NamedTuple):
    """A part of the raw score: a `column` that has no features or, without one, the caller's values."""

    kind: OffsetKind
    column: int | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Schema(Displayed):
    """Every column seen at fit, in order, and the features made from those in use.

    A `numbered` schema comes from a pandas frame with the default labels 0, 1, 2, ... In an `underscored`
    one, which comes from LightGBM, an underscore in a name also matches a space.
    """

    columns: tuple[Column, ...]
    features: tuple[Feature, ...]
    named: bool
    numbered: bool = False
    underscored: bool = False
    dense_only: bool = False  # from XGBoost, to which a sparse matrix's empty cells are missing
    offsets: tuple[Offset, ...] = ()
    keys: tuple[Key, ...] = ()

    @functools.cached_property
    def used(self) -> tuple[int, ...]:
        """The positions of the columns that predicting needs."""
        return tuple(index for index, column in enumerate(self.columns) if column.set_aside is None)

    @functools.cached_property
    def offset_columns(self) -> dict[int, OffsetKind]:
        return {column: kind for kind, column in self.offsets if column is not None}

    @functools.cached_property
    def text_columns(self) -> tuple[int, ...]:
        """The positions of the used columns of free text."""
        return tuple(index for index in self.used if self.columns[index].kind == "text")

    @functools.cached_property
    def feature_columns(self) -> np.ndarray:
        """Each feature's source column."""
        return np.array([feature.column for feature in self.features], np.int64)

    @functools.cached_property
    def is_category(self) -> np.ndarray:
        """Which features are tested by membership in a set; all others are tested by order."""
        kinds = [(self.columns[feature.column].kind, feature.operation) for feature in self.features]
        return np.array([kind == ("category", "value") for kind in kinds], bool)

    @functools.cached_property
    def category_counts(self) -> np.ndarray:
        """Each feature's number of categories; 0 for an ordered one."""
        counts = np.array([len(column.categories) for column in self.columns], np.int64)
        return np.where(self.is_category, counts[self.feature_columns], 0)

    def to_frame(self) -> "pl.DataFrame":
        """A polars table of each column's `name`, `kind`, `n_categories`, `has_missing` and `set_aside`."""
        import polars as pl

        types = {"name": str, "kind": str, "n_categories": int, "has_missing": bool, "set_aside": str}
        rows = [
            (own.name, own.kind, len(own.categories), own.has_missing, own.set_aside) for own in self.columns
        ]
        return pl.DataFrame(rows, types, orient="row")

    def _display(self) -> Display:
        kinds = Counter("set aside" if own.set_aside else own.kind for own in self.columns)
        counts = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())
        rows = [
            (own.name, self.offset_columns.get(at, own.kind), own.notes)
            for at, own in enumerate(self.columns)
        ]
        headline = f"{counted(len(self.columns), 'column')} ({counts})."
        return Display(headline, [Table(("Column", "Kind", "Notes"), rows)])

    def feature_name(self, index: int) -> str:
        """A feature in the user's words, such as "age", "start (month)" or "debt / income"."""
        feature = self.features[index]
        return OPERATIONS[feature.operation].name(feature, self)

    def with_features(self, features: Iterable[Feature]) -> "Schema":
        return replace(self, features=tuple(features))

    @property
    def marker_texts(self) -> tuple[str, ...]:
        return self.columns[0].marker_texts if self.columns else ()

    def with_markers(self, texts: Iterable[str]) -> "Schema":
        """The schema under which these cells are missing, in every column."""
        texts = tuple(filter(None, texts))
        return replace(self, columns=tuple(replace(own, marker_texts=texts) for own in self.columns))

    def with_trimmed_keys(self) -> "Schema":
        """The schema without the keys and combinations that make no difference to any feature."""
        features, keys = list(self.features), list[Key]()
        readers: dict[int, list[int]] = {}
        for at, feature in enumerate(features):
            if feature.is_keyed:
                readers.setdefault(feature.index, []).append(at)
        for index, positions in readers.items():
            tables = np.array([features[at].table for at in positions])
            kept = np.flatnonzero((tables != tables[:, -1:]).any(axis=0)[:-1])
            for at, table in zip(positions, tables, strict=True):
                features[at] = replace(features[at], index=len(keys), table=table[np.append(kept, -1)])
            keys.append(Key(self.keys[index].combinations[:, kept]))
        return replace(self, features=tuple(features), keys=tuple(keys))

    def by_column(self, amounts: np.ndarray) -> np.ndarray:
        """Amounts for each feature (the first axis) folded into its source columns, in equal shares."""
        sizes = np.array([len(feature.columns) for feature in self.features], np.int64)
        sources = np.array([at for feature in self.features for at in feature.columns], np.int64)
        folded = np.zeros((len(self.columns), *amounts.shape[1:]))
        np.add.at(folded, sources, np.repeat((amounts.T / sizes).T, sizes, axis=0))
        return folded

    def positions_of(self, table: RawTable) -> dict[int, int]:
        """`positions_in` for a table, whose default labels count where the model has those very labels.

        A list of dicts gains a blank column for each key that all its rows lack, and may.
        """
        if table.records and self.named:
            given = set(map(self.own_spelling, table.column_names))
            absent = [self.columns[at].name for at in self.used if self.columns[at].name not in given]
            if not (absent and self.positions_by_number(table.column_names)):
                self.check_keys(row.keys() for row in table.records)
                for name in absent:
                    table.add_blank(name)
            table.records = ()
        if table.numbered and self.named:
            labels = [str(position) for position in range(table.n_columns)]
            if found := self.positions_by_number(labels):
                return {index: found[index] for index in self.used}
        return self.positions_in(table.names, table.n_columns)

    def positions_by_number(self, names: list[str]) -> dict[int, int] | None:
        """Where the columns stand by their labels, with 2 and 2.0 taken as one; None unless all are there."""
        if not (self.named or self.numbered):
            return None
        found = {_as_number(name): position for position, name in enumerate(names)}
        labels = [_as_number(own.name) if self.named else str(at) for at, own in enumerate(self.columns)]
        needed = range(len(labels)) if self.named else self.used
        if len(found) < len(names) or len(set(labels)) < len(labels):
            return None
        return {at: found[labels[at]] for at in needed} if all(labels[at] in found for at in needed) else None

    def positions_in(self, names: list[str] | None, n_columns: int) -> dict[int, int]:
        """Where each used column stands in a table: by name where both have names, else by position."""
        if names is not None:
            found = {self.own_spelling(name): position for position, name in enumerate(names)}
            absent = [
                self.columns[index].name for index in self.used if self.columns[index].name not in found
            ]
            if not absent:
                return {index: found[self.columns[index].name] for index in self.used}
            if by_number := self.positions_by_number(names):
                return {index: by_number[index] for index in self.used}
            if self.named:
                raise self.absent_error(absent, names)
        if n_columns != len(self.columns):
            raise DataError(
                f"X has {n_columns} features, but Sapwood is expecting {len(self.columns)} features as input."
            )
        return {index: index for index in self.used}

    def check_keys(self, rows: Iterable[Iterable[Any]], others: Iterable[str] = ()) -> None:
        """Refuse a row that lacks a key, unless training saw that column missing and no key seems a slip.

        Each row is judged by its own keys, so its batch cannot matter. `others` are known to be no slips.
        """
        known = {column.name for column in self.columns}.union(others)
        needed = [self.columns[index] for index in self.used]
        is_slip = functools.cache(_is_slip)
        for keys in dict.fromkeys(map(tuple, rows)):
            given = {self.own_spelling(str(key)) for key in keys}
            strangers = given - known
            is_foreign = bool(given) and strangers == given
            lacked = (column for column in needed if column.name not in given)
            absent = [
                column.name
                for column in lacked
                if is_foreign or not column.has_missing or any(is_slip(key, column.name) for key in strangers)
            ]
            if absent:
                raise self.absent_error(
                    absent, keys, "a row", " If it has no value, give it as None or null."
                )

    def own_spelling(self, name: str) -> str:
        return name.replace(" ", "_") if self.underscored else name

    def absent_error(
        self, absent: list[str], given: Iterable[object], where: str = "the table", advice: str = ""
    ) -> DataError:
        known = {column.name for column in self.columns}
        near = nearest(absent[0], (name for name in given if name not in known))
        hint = "" if near is None else f" (is {near!r} meant to be {absent[0]!r}?)"
        noun = "column" if len(absent) == 1 else "columns"
        return DataError(f"The model needs the {noun} {listed(absent)}, which {where} lacks{hint}.{advice}")


def _is_slip(key: str, name: str) -> bool:
    return bool(difflib.get_close_matches(folded(key)[:100], [folded(name)[:100]], cutoff=0.8))


def _as_number(label: str) -> str:
    """A label as pandas compares it, for which 1, 1.0 and True are the same."""
    whole = label.removesuffix(".0")
    return whole if whole.lstrip("-").isdigit() else {"False": "0", "True": "1"}.get(label, label)
