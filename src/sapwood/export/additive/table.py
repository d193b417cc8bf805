"""An additive model as a table with a line for each band, from which alone rows can be scored."""

import io
import itertools
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from sapwood.export.additive.lines import BAND_FIELDS, Line, axis_lines, json_list
from sapwood.export.additive.scorecard import Scale, weighting_shift
from sapwood.export.decision import least_log_odds
from sapwood.files.writing import has_types, kept_as_text, write_delimited, write_table
from sapwood.model.additive.bands import term_name
from sapwood.model.additive.calibrated import has_weighted_odds, with_calibrated_terms
from sapwood.model.additive.scorer import AdditiveScorer, additive_scorer
from sapwood.model.fitted import FittedModel
from sapwood.runtime.errors import ExportError

_LINKS = {"identity": "identity", "exp": "log", "logistic": "logit", "softmax": "softmax"}


def band_table(model: FittedModel, scale: Scale | None = None) -> pl.DataFrame:
    """With a `scale`, a scorecard. Of two classes, effects are calibrated log-odds of the positive one."""
    model, scorer = model.with_value_columns(), additive_scorer(with_calibrated_terms(model).scorer)
    if scale is not None:
        _check_has_points(model)
    sign, (slope, *_) = model.target.sign, model.target.calibration or (1.0,)
    lines, effects = [_base_line(model, scale)], [sign * scorer.intercept]
    for at, kind in model.schema.offset_columns.items():
        lines.append(_offset_line(model.schema.columns[at].name, kind, model.link == "exp"))
        effects.append(np.full(len(scorer.intercept), sign * slope))
    n_leading, spreads = len(lines), [np.full(len(scorer.intercept), np.nan)] * len(lines)
    for line, effect, spread in _term_lines(model, scorer):
        lines.append(line)
        effects.append(sign * effect + 0.0)
        spreads.append(spread)
    amounts = _amounts(model, np.array(effects), np.array(spreads), n_leading, scale)
    if model.target.n_classes == 2:
        lines.append(_cutoff_line(model, scale))
    labels = dict.fromkeys(("term", "band", "band_2"), pl.String)
    fields = {name + end: dtype for end in ("", "_2") for name, dtype in BAND_FIELDS.items()}
    table = pl.DataFrame(lines, labels | {"rows": pl.Int64} | fields | {"note": pl.String})
    padded = [column.extend_constant(None, len(lines) - len(column)) for column in amounts]
    return pl.DataFrame([*table[:, :3], *padded, *table[:, 3:]])


def effect_columns(model: FittedModel, stem: str = "effect") -> list[str]:
    classes = model.target.classes
    return (
        [stem] if classes is None or len(classes) == 2 else [f"{stem}_{label}" for label in classes.tolist()]
    )


def write_band_table(table: pl.DataFrame, path: str | os.PathLike[str]) -> None:
    write_table(table if has_types(Path(path)) else _guarded(table), path, guard_formulas=False)


def band_table_csv(table: pl.DataFrame) -> bytes:
    write_delimited([_guarded(table)], stream := io.BytesIO(), guard_formulas=False)
    return stream.getvalue()


def _guarded(table: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame([kept_as_text(column) if column.dtype == pl.String else column for column in table])


def _check_has_points(model: FittedModel) -> None:
    model.target.require_two_classes("A scorecard")
    if offsets := model.schema.offset_columns:
        name = model.schema.columns[next(iter(offsets))].name
        raise ExportError(
            f"A scorecard cannot hold the offset {name!r}, which has no bands to give points to."
        )


def _term_lines(model: FittedModel, scorer: AdditiveScorer) -> Iterator[tuple[Line, np.ndarray, np.ndarray]]:
    for term in scorer.terms:
        name = term_name(model.schema, term)
        axes = (axis_lines(model.schema, axis, end) for axis, end in zip(term.axes, ("", "_2"), strict=False))
        for bands in itertools.product(*axes):
            cell = tuple(band.position for band in bands)
            line: Line = {"term": name, "rows": int(term.rows[cell]) * all(band.is_first for band in bands)}
            for band in bands:
                line |= band.cells
            yield line, term.effects[cell], term.spread[cell]


def _amounts(
    model: FittedModel, effects: np.ndarray, spreads: np.ndarray, n_leading: int, scale: Scale | None
) -> list[pl.Series]:
    """The columns of numbers, for the base, then any offsets up to `n_leading`, then the bands."""
    columns = [
        pl.Series(name, values, nan_to_null=True)
        for stem, numbers in (("effect", effects), ("spread", spreads))
        for name, values in zip(effect_columns(model, stem), numbers.T, strict=True)
    ]
    if scale is not None:
        points = np.append(scale.of_total(effects[0] - weighting_shift(model)), scale.of_effects(effects[1:]))
        columns.insert(0, pl.Series("points", np.rint(points).astype(np.int64)))
    elif model.link == "exp":
        multipliers = pl.Series("multiplier", np.exp(effects[:, 0]))
        columns.insert(0, multipliers.scatter(np.arange(1, n_leading), None))
    return columns


def _base_line(model: FittedModel, scale: Scale | None) -> Line:
    target, subject = model.target, repr(model.target.name) if model.target.name else "the target"
    note = f"Add the effect of one line of each term. The sum is the prediction of {subject}."
    classes = None if target.classes is None else target.classes.tolist()
    if model.link == "exp":
        unit = " for one unit of exposure" if "exposure" in model.schema.offset_columns.values() else ""
        note = f"The base rate of {subject}{unit}. Multiply it by the multiplier of one line of each term."
    elif target.n_classes > 2:
        note = (
            "Add the effects of one line of each term. The softmax of the sums is each class's probability."
        )
    elif target.n_classes == 1:
        note = "Training had only this class, so its probability is 1."
    elif classes is not None:
        classes, event = [target.pos_label], f"{subject} being {target.pos_label!r}"
        note = f"Add the effect of one line of each term. The sum is the log-odds of {event}."
        if scale is not None:
            note = (
                f"Add the points of one line of each term. At {scale.points:.10g} the odds are "
                f"{scale.odds:.10g} to 1 against {event}, and each {scale.pdo:.10g} more double them. "
                f"So a higher total makes {target.pos_label!r} less likely."
            )
        if target.calibration:
            note += " Calibration is included."
        elif has_weighted_odds(model):
            note += " The effects hold the class weights, so their odds are not the real ones"
            note += "." if scale is None else "; the points are corrected for that."
    line = {"term": "(base)", "band": "all rows", "kind": "base", "part": _LINKS[model.link], "note": note}
    return line | {"categories": json_list(classes or ())}


def _offset_line(column: str, kind: str, multiplies: bool) -> Line:
    note = "Add this column's value, times the effect."
    if multiplies:
        note = f"Multiply by {'' if kind == 'exposure' else 'e to the power of '}this column's value."
    return {"term": f"({kind})", "band": column, "kind": kind, "column": column, "note": note}


def _cutoff_line(model: FittedModel, scale: Scale | None) -> Line:
    """The totals for which the model predicts the positive class."""
    target = model.target
    threshold = 0.5 if target.threshold is None else target.threshold
    least = 0.0 if target.threshold is None else max(least_log_odds(threshold), -1000.0)
    bound: dict[str, Any] = {"part": "effect", "lower": least, "band": f"> {least:.6g}"}
    if scale is not None:
        most = math.floor(scale.of_total(least - weighting_shift(model)))
        bound = {"part": "points", "upper": float(most), "band": f"<= {most}"}
    note = f"With such a total the model predicts {target.pos_label!r}: its threshold is {threshold:.6g}."
    label = json_list([target.pos_label])
    return {"term": "(cutoff)", "kind": "cutoff", "categories": label, "note": note} | bound
