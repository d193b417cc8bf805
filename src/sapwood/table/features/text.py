"""The features of free text, each a line of what the column's `TextModel` computes in one pass.

A feature's `index` says which of the model's scores or keywords is meant.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np

from sapwood.table.features.base import Cell, Exporter, Operation, RowForm
from sapwood.table.text import TextModel
from sapwood.table.tokenizer import readable

if TYPE_CHECKING:
    from sapwood.table.encoded import Encoded
    from sapwood.table.schema import Column, Feature, Schema


class TextOperation(Operation):
    kinds = ("text",)
    fields = ("index",)

    @abstractmethod
    def lines(self, model: TextModel) -> range:
        """Where its features stand in `TextModel.features_of`."""

    @abstractmethod
    def words(self, model: TextModel, index: int) -> str:
        """What follows the column's name."""

    def name(self, feature: Feature, schema: Schema) -> str:
        return f"{schema.columns[feature.column].name} ({self.words(_model(feature, schema), feature.index)})"

    def is_complete(self, feature: Feature, schema: Schema) -> bool:
        return 0 <= feature.index < len(self.lines(_model(feature, schema)))

    def batch(self, feature: Feature, encoded: Encoded, rows: slice) -> np.ndarray:
        documents = encoded.texts[feature.column]
        assert documents.model is not None
        return documents.features[self.lines(documents.model)[feature.index], rows]

    def one_row(self, feature: Feature, schema: Schema) -> RowForm:
        return Cell(feature.column, self.lines(_model(feature, schema))[feature.index])


class Length(TextOperation):
    def lines(self, model: TextModel) -> range:
        return range(1)

    def words(self, model: TextModel, index: int) -> str:
        return "word count"

    def exported(self, feature: Feature, exporter: Exporter) -> str:
        return exporter.text(feature.column).length()


class Score(TextOperation):
    def lines(self, model: TextModel) -> range:
        return model.score_lines

    def words(self, model: TextModel, index: int) -> str:
        return f"text score for {model.labels[index]}" if len(model.weights) > 1 else "text score"

    def exported(self, feature: Feature, exporter: Exporter) -> str:
        return exporter.text(feature.column).score(feature.index)


class Keyword(TextOperation):
    def lines(self, model: TextModel) -> range:
        return model.keyword_lines

    def words(self, model: TextModel, index: int) -> str:
        return f"has {readable(model.terms[model.keywords[index]])!r}"

    def exported(self, feature: Feature, exporter: Exporter) -> str:
        return exporter.text(feature.column).has_keyword(feature.index)


TEXT_OPERATIONS = {"length": Length(), "score": Score(), "word": Keyword()}


def read_text(column: Column, text: Any) -> list[float]:
    """All of the model's lines for one cell."""
    assert column.text is not None
    if text is None and column.has_missing:
        return [math.nan] * column.text.n_lines
    if type(text) is not str or not text:
        raise ValueError(text)
    return column.text.features_of([text])[:, 0].tolist()  # type: ignore[no-any-return]


def _model(feature: Feature, schema: Schema) -> TextModel:
    model = schema.columns[feature.column].text
    assert model is not None
    return model
