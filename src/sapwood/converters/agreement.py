"""Checking a converted model against the object that it came from."""

import warnings
from typing import Any

import numpy as np

from sapwood.converters.sample import Sample
from sapwood.converters.source import SourceModel, class_order
from sapwood.model.fitted import FittedModel, apply_link
from sapwood.model.trees.ensemble import TreeEnsemble
from sapwood.runtime.errors import ConversionError, DataError, counted, unwarned, warn
from sapwood.table.columns import Numbers, RawColumn, Times, as_categorical, spelled
from sapwood.table.frames import is_sparse

_DENSE_CELLS = 2**24  # of a sparse table, for a model that takes only dense ones


def check_agreement(source: SourceModel, model: FittedModel, data: Sample, classes: Any) -> None:
    """Refuse the model unless it answers the rows as its source does, to within rounding."""
    if source.answer is None or not data.table.n_rows:
        return
    if source.dense_only and is_sparse(matrix := data.table.matrix):
        data = Sample(matrix[: max(_DENSE_CELLS // matrix.shape[1], 1)].toarray())
    try:
        with warnings.catch_warnings(action="ignore"):
            answers = source.answer(_rows_for(source, data))
    except Exception as error:  # each library has errors of its own
        reason = str(error).strip().partition("\n")[0][:300]
        warn(
            f"The conversion is not checked, since the {source.library} model cannot predict data: {reason}",
            kind="unchecked_conversion",
        )
        return
    try:
        with unwarned():
            ours = _answers_of(model, data, source, classes)
    except DataError as error:
        raise ConversionError(
            f"{source.library} predicts data, but the converted model cannot. {error}"
        ) from error

    theirs = np.column_stack(answers) if isinstance(answers, list) else np.asarray(answers)
    theirs = theirs.reshape(len(ours), -1)
    if model.link == "logistic" and theirs.shape[1] == 1:  # a booster answers only for the second class
        ours = ours[:, -1:]
    allowed = source.rounding * (model.ensemble.n_trees + 16) * _largest_score(model.ensemble)
    is_relative = model.link == "exp" and not source.answers_scores
    agree = np.isclose(
        ours, theirs, rtol=allowed * is_relative, atol=allowed * (not is_relative), equal_nan=True
    )
    if not agree.all():
        row, output = np.argwhere(~agree)[0]
        rows = counted(int((~agree).any(axis=1).sum()), "row")
        raise ConversionError(
            f"The converted model differs from its source in {rows} of data, so it is refused. At position "
            f"{row}, {source.library} gives {theirs[row, output]:.9g} and Sapwood {ours[row, output]:.9g}."
        )


def _answers_of(model: FittedModel, data: Sample, source: SourceModel, classes: Any) -> np.ndarray:
    """Rows x outputs, with the classes in the source's order."""
    scores = model.scores(data.table)
    if model.target.classes is None:
        return scores if source.answers_scores else apply_link(model.link, scores)
    if not source.answers_scores:
        scores = model.probabilities_from(scores)
    elif model.link == "logistic":
        scores = np.hstack([-scores, scores])
    if isinstance(scores, list):
        return np.hstack(scores)
    return np.asarray(scores[:, np.argsort(class_order(source, classes))])


def _largest_score(ensemble: TreeEnsemble) -> float:
    """What rounding errors are relative to. A link adds its own, even to a score of 0."""
    sizes = np.maximum.reduceat(np.abs(ensemble.values), ensemble.nodes.value_start[ensemble.trees.root])
    largest = np.abs(ensemble.base).max() + sizes @ np.abs(ensemble.trees.weight)
    return float(largest + (ensemble.link != "identity"))


def _rows_for(source: SourceModel, data: Sample) -> Any:
    """The model's columns, in its order and in a form that its library takes."""
    table, positions = data.table, data.positions(source.names, source.n_columns, source.underscored)
    if table.matrix is not None and not source.labelled:
        return table.matrix
    if data.is_pandas:
        frame = data.given.iloc[:, positions].copy()
    else:
        columns = [_cells(source, at, table.column(position)) for at, position in enumerate(positions)]
        if source.array_holds or not source.labelled:
            array = np.column_stack(columns)
            return array if source.array_holds == "labels" else array.astype(np.float64)
        import pandas as pd  # which the model was trained with

        frame = pd.DataFrame(dict(enumerate(columns)))
    for at in source.labelled:
        if (cells := frame.iloc[:, at]).dtype.name != "category":
            levels = dict.fromkeys([*source.categories[at], *cells.dropna().unique().tolist()])
            frame.isetitem(at, cells.astype(object).astype("category").cat.set_categories(list(levels)))
    return frame


def _cells(source: SourceModel, at: int, column: RawColumn) -> np.ndarray:
    if isinstance(column, Times):
        return column.to_numpy()
    if isinstance(column, Numbers) and at not in source.categories:
        return np.where(column.missing(), np.nan, column.values.astype(np.float64))
    labels = as_categorical(column)
    levels = labels.levels
    if source.array_holds == "codes" and at in source.labelled:
        codes = {spelled(level): code for code, level in enumerate(source.categories[at])}
        levels = [codes.get(spelled(level), len(codes)) for level in levels]
    return np.asarray(np.array([*levels, source.gaps.get(at, np.nan)], object)[labels.codes])
