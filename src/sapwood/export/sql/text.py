"""The features of free text in DuckDB and PostgreSQL, equal to Python's to the bit."""

import json
from abc import ABC, abstractmethod

from sapwood.export.parts import cannot_hold
from sapwood.export.sql.dialect import Dialect
from sapwood.export.sql.duckdb import DuckDB, constant_list
from sapwood.export.sql.postgresql import PostgreSQL
from sapwood.export.sql.steps import Steps
from sapwood.table.schema import Column
from sapwood.table.text import WEIGHT_UNIT


class SqlText(ABC):
    """One text column: its tokens, then where its terms stand (from 1) in the sorted vocabulary."""

    def __init__(self, dialect: Dialect, steps: Steps, cell: str, column: Column) -> None:
        assert column.text is not None
        self._dialect, self._steps, self._model = dialect, steps, column.text
        self._order = sorted(range(len(column.text.terms)), key=column.text.terms.__getitem__)
        self._known = [column.text.terms[at] for at in self._order]
        self._text = steps.define("text", dialect.text_in(cell, column))
        tokenizer = column.text.tokenizer
        # Last come the characters that translate is to drop.
        table = sorted(tokenizer.folding().items(), key=lambda pair: not pair[1])
        before, after = "".join(chr(code) for code, _ in table), "".join(plain for _, plain in table)
        composed = self._composed(self._text) if tokenizer.composes else self._text
        translated = f"translate({composed}, {dialect.text(before)}, {dialect.text(after)})"
        folded = f"CASE WHEN {self._is_ascii(self._text)} THEN lower({self._text}) ELSE {translated} END"
        folded = steps.define("folded", folded)
        self._tokens = steps.define("tokens", self._split(folded, dialect.text(tokenizer.token_pattern)))
        runs = tokenizer.run_pattern and self._split(folded, dialect.text(tokenizer.run_pattern))
        self._terms = steps.define("terms", self._positions(runs)) if self._model.terms else ""

    def length(self) -> str:
        count = f"coalesce(array_length({self._tokens}, 1), 0)"
        return self._unless_missing("length", f"CAST({count} AS {self._dialect.double})")

    def score(self, index: int) -> str:
        weights, norms = (
            f"CAST(coalesce({self._sum(amounts[self._order].tolist())}, {empty}) AS {self._dialect.double})"
            for amounts, empty in ((self._model.weights[index], 0), (self._model.norms, 1))
        )
        return self._unless_missing(
            "score", f"{weights} * {self._dialect.number(WEIGHT_UNIT)} / sqrt({norms})"
        )

    def has_keyword(self, index: int) -> str:
        holds = self._holds(self._order.index(self._model.keywords[index]) + 1)
        return self._unless_missing(
            "word", f"CAST(CASE WHEN {holds} THEN 1 ELSE 0 END AS {self._dialect.double})"
        )

    def _unless_missing(self, noun: str, value: str) -> str:
        return self._steps.define(noun, f"CASE WHEN {self._text} <> '' THEN {value} END")

    @abstractmethod
    def _is_ascii(self, text: str) -> str: ...

    @abstractmethod
    def _composed(self, text: str) -> str:
        """The text in Unicode's form NFC."""

    @abstractmethod
    def _split(self, text: str, pattern: str) -> str:
        """The pattern's matches, in order."""

    @abstractmethod
    def _positions(self, runs: str | None) -> str:
        """Of the tokens, their pairs and any list of `runs`."""

    @abstractmethod
    def _holds(self, position: int) -> str: ...

    @abstractmethod
    def _sum(self, amounts: list[int]) -> str:
        """The sum of the amounts at the text's terms; NULL where it has none."""


class _DuckDBText(SqlText):
    def _is_ascii(self, text: str) -> str:
        return f"strlen({text}) = length({text})"

    def _composed(self, text: str) -> str:
        return f"nfc_normalize(replace({text}, chr(0), ' '))"  # it would stop at a NUL

    def _split(self, text: str, pattern: str) -> str:
        return f"regexp_extract_all({text}, {pattern})"

    def _positions(self, runs: str | None) -> str:
        # A binary search, since a join could reorder the rows. No term holds a quote or a comma.
        known, tokens = f"string_split('{','.join(self._known)}', ',')", self._tokens
        neighbours = f"list_zip({tokens}, {tokens}[2:], true)"
        pairs = f"list_transform({neighbours}, lambda pair: pair[1] || ' ' || pair[2])"
        written = " || ".join(filter(None, [tokens, pairs, runs]))
        terms = self._steps.define("terms", f"list_distinct({written})")
        strides = [2**power for power in reversed(range(len(self._known).bit_length()))]
        entry, term = f"({known})[low + stride]", f"term COLLATE {self._dialect.byte_order}"
        step = f"CASE WHEN {entry} <= {term} THEN low + stride ELSE low END"
        search = f"list_reduce({strides}, lambda low, stride: {step}, 0)"
        lows = self._steps.define("lows", f"list_transform({terms}, lambda term: {search})")
        found = f"CASE WHEN ({known})[pair[1]] = pair[2] COLLATE {self._dialect.byte_order} THEN pair[1] END"
        return f"list_distinct(list_transform(list_zip({lows}, {terms}), lambda pair: {found}))"

    def _holds(self, position: int) -> str:
        return f"list_contains({self._terms}, {position})"

    def _sum(self, amounts: list[int]) -> str:
        table = constant_list(amounts, "INTEGER")
        return f"list_sum(list_transform({self._terms}, lambda term: ({table})[term]))"


class _PostgreSQLText(SqlText):
    def _is_ascii(self, text: str) -> str:
        # In another encoding than UTF-8, the query's own literals stop it.
        return f"octet_length({text}) = length({text})"

    def _composed(self, text: str) -> str:
        return f"normalize({text}, NFC)"

    def _split(self, text: str, pattern: str) -> str:
        matches = f"regexp_matches({text}, {pattern}, 'g') WITH ORDINALITY AS found(token, place)"
        return f"ARRAY(SELECT token[1] FROM {matches} ORDER BY place)"

    def _positions(self, runs: str | None) -> str:
        positions = {term: position for position, term in enumerate(self._known, 1)}
        known, tokens = json.dumps(positions, ensure_ascii=False, separators=(",", ":")), self._tokens
        singles = f"{tokens} || {runs}" if runs else tokens  # a run gets no neighbour, and so no pair
        pairs = f"unnest({singles}, {tokens}[2:]) AS pairs(one, other)"
        terms = f"{pairs}, unnest(ARRAY[one, one || ' ' || other]) AS term"
        position = f"CAST((SELECT CAST('{known}' AS jsonb)) ->> term AS integer)"
        return f"array_remove(ARRAY(SELECT DISTINCT {position} FROM {terms}), NULL)"

    def _holds(self, position: int) -> str:
        return f"{position} = ANY({self._terms})"

    def _sum(self, amounts: list[int]) -> str:
        table = "'{" + ",".join(map(str, amounts)) + "}'::int4[]"
        return f"(SELECT sum(({table})[term]) FROM unnest({self._terms}) AS term)"


def sql_text(dialect: Dialect, steps: Steps, cell: str, column: Column) -> SqlText:
    if isinstance(dialect, DuckDB):
        return _DuckDBText(dialect, steps, cell, column)
    if isinstance(dialect, PostgreSQL):
        return _PostgreSQLText(dialect, steps, cell, column)
    raise cannot_hold(dialect.name, "the features of free text", column)
