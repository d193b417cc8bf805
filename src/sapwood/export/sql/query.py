"""The whole query: from scores to labels and probabilities, and the steps around them."""

import math
import sys
from collections.abc import Callable, Sequence

from sapwood.export.decision import least_log_odds
from sapwood.export.parts import (
    class_spans,
    exported_schema,
    spread_model,
    target_suffixes,
    tested_features,
)
from sapwood.export.sql.bigquery import BigQuery
from sapwood.export.sql.dialect import Dialect
from sapwood.export.sql.duckdb import DuckDB
from sapwood.export.sql.features import SqlFeatures
from sapwood.export.sql.limits import check_names, check_shape, check_size
from sapwood.export.sql.postgresql import PostgreSQL
from sapwood.export.sql.scores import SqlScores
from sapwood.export.sql.snowflake import Snowflake
from sapwood.export.sql.spark import Spark
from sapwood.export.sql.sqlite import SQLite
from sapwood.export.sql.steps import Steps
from sapwood.export.sql.terms import SqlTerms
from sapwood.model.additive.scorer import AdditiveScorer
from sapwood.model.calibration import SMOOTHING
from sapwood.model.encoding_ranks import with_ranked_encodings
from sapwood.model.fitted import FittedModel
from sapwood.model.intervals import interval_errors, support_of
from sapwood.runtime.errors import SettingError, listed, suggestion

DIALECTS: dict[str, Dialect] = {
    "duckdb": DuckDB(),
    "sqlite": SQLite(),
    "postgresql": PostgreSQL(),
    "spark": Spark(),
    "bigquery": BigQuery(),
    "snowflake": Snowflake(),
}

_MAX_ARGUMENTS = 100
_LARGEST_EXPONENT = math.log(sys.float_info.max)
_NEGLIGIBLE_EXPONENT = -700  # PostgreSQL raises an error where exp() or a quotient would underflow

Outputs = list[tuple[str, str]]
"""The name and the expression of each column of the result."""


def dialect_named(name: str) -> Dialect:
    key = "postgresql" if str(name).lower() == "postgres" else str(name).lower()
    if key not in DIALECTS:
        raise SettingError(
            f"There is no dialect {name!r}{suggestion(name, DIALECTS)}; choose {listed(DIALECTS)}."
        )
    return DIALECTS[key]


def to_sql(
    model: FittedModel,
    table: str,
    dialect: Dialect,
    *,
    schema: str | None = None,
    keep: Sequence[str] = (),
    probabilities: bool = True,
    interval: float | None = None,
) -> str:
    """A SELECT with one row for each of the table's, in the order in which the database reads them."""
    if not all(isinstance(name, str) for name in (table, "" if schema is None else schema, *keep)):
        raise SettingError("table, schema and the columns in keep must be given by name, as text.")
    model, steps = with_ranked_encodings(model).with_value_columns(), Steps(dialect.step_expression)
    is_additive = isinstance(model.scorer, AdditiveScorer)
    features = SqlFeatures(exported_schema(model), dialect, steps, readable=is_additive)
    outputs = [(name, steps.define("kept", features.cell(name))) for name in keep]
    if is_additive:
        scores: SqlScores = SqlTerms(model, dialect, steps, features)
    else:
        scores = SqlScores(model, dialect, steps, {at: features.define(at) for at in tested_features(model)})
    totals = scores.define()
    for column, kind in model.schema.offset_columns.items():
        totals = [steps.define("score", f"{total} + {features.offset(column, kind)}") for total in totals]
    outputs += _predictions(model, dialect, steps, totals, probabilities)
    if interval is not None:
        outputs += _bounds(model, dialect, steps, features, outputs[-1][1], interval)
    outputs = [(dialect.column_name(name), expression) for name, expression in outputs]

    names = dict.fromkeys([*(column.name for column in model.schema.columns), *keep])
    read = {dialect.name_key(name) for name in features.read_names}
    check_names(dialect, (name for name in names if dialect.name_key(name) in read), "table's")
    check_names(dialect, (name for name, _ in outputs), "result's")
    lists = steps.lists(expression for _, expression in outputs)
    check_shape(dialect, len(lists), max(len(outputs), *map(len, lists)), model)

    qualified = dialect.table_name([part for part in (schema, table) if part is not None])
    source = dialect.source(qualified, scores.n_splits)
    noun = "stage" if table.lower().startswith("step") else "step"  # a step must not hide the table
    chain = []
    for number, selected in enumerate(lists, 1):
        stored = (
            " MATERIALIZED" if dialect.materialize_every and not number % dialect.materialize_every else ""
        )
        step = f"SELECT{','.join(selected)}\n  FROM {source}{dialect.optimization_fence}"
        chain.append(f"{noun}{number} AS{stored} (\n  {step}\n)")
        source = f"{noun}{number}"
    columns = ",".join(f"\n  {expression} AS {dialect.identifier(name)}" for name, expression in outputs)
    sql = f"SELECT{columns}\nFROM (WITH {', '.join(chain)} SELECT * FROM {source}) AS scored"
    check_size(dialect, sql, len(lists), model)
    return sql


def _predictions(
    model: FittedModel, dialect: Dialect, steps: Steps, scores: list[str], probabilities: bool
) -> Outputs:
    suffixes, link = target_suffixes(model), model.ensemble.link
    if model.target.classes is None:
        numbers = [_exp(dialect, score) if link == "exp" else score for score in scores]
        return [(f"prediction{suffix}", number) for suffix, number in zip(suffixes, numbers, strict=True)]
    if model.target.calibration:
        scores, link = [steps.define("score", _calibrated(model, dialect, scores))], "logistic"
    labels, shares = [], []
    for suffix, (classes, span) in zip(suffixes, class_spans(model), strict=True):
        own = [dialect.number(0.0), scores[0]] if link == "logistic" else scores[span]
        if model.schema.offsets:  # a NULL offset must give no label
            own[0] = steps.define("zero", f"0 * {scores[0]}")
        best = steps.define("best", _grouped(own, lambda group: f"{dialect.greatest}({', '.join(group)})"))
        pairs = zip(own, classes.tolist(), strict=True)
        first_best = " ".join(f"WHEN {score} THEN {dialect.literal(label)}" for score, label in pairs)
        label = f"CASE {best} {first_best} END"
        if model.target.threshold is not None:
            label = _label_at_threshold(model, dialect, own, link == "identity")
        labels.append((f"prediction{suffix}", steps.define("label", label)))
        if not probabilities:
            continue
        if link != "identity":
            own = [steps.define("odds", _exp(dialect, f"{score} - {best}", bounded=True)) for score in own]
        total = steps.define("total", _grouped(own, lambda group: f"({' + '.join(group)})"))
        for label, amount in zip(classes.tolist(), own, strict=True):
            spelling = str(label).lower() if isinstance(label, bool) else label
            shares.append((f"probability{suffix}_{spelling}", f"{amount} / {total}"))
    return labels + shares


def _bounds(
    model: FittedModel,
    dialect: Dialect,
    steps: Steps,
    features: SqlFeatures,
    prediction: str,
    coverage: float,
) -> Outputs:
    """The expressions of `model/intervals.py`."""
    errors, intervals = interval_errors(model, coverage), model.intervals
    assert intervals is not None
    middle, spread, number = steps.define("prediction", prediction), spread_model(intervals), dialect.number
    read, n_inputs = intervals.inputs_in(model.schema)[1].tolist(), intervals.n_inputs
    names = {at: features.as_number(read[at]) if at < n_inputs else middle for at in tested_features(spread)}
    size = steps.define("spread", _exp(dialect, SqlScores(spread, dialect, steps, names).define()[0]))
    if intervals.power:
        level = f"{_clipped(dialect, middle, 0.0, math.inf)} + {number(intervals.floor)}"
        size = steps.define("spread", f"{size} * power({level}, {number(intervals.power)})")
    factors = [number(error) for error in errors.tolist()]
    if trend := intervals.trend:
        time, end = features.as_number(read[-1]), number(trend.end)
        horizon = steps.define(
            "horizon", f"CASE WHEN {time} > {end} THEN {time} - {end} ELSE {number(0.0)} END"
        )
        rates = zip(factors, trend.rates(errors).tolist(), strict=True)
        factors = [f"({factor} + {horizon} * {number(rate)})" for factor, rate in rates]
    outputs, (lowest, highest, is_whole) = [], support_of(model)
    for name, factor in zip(("lower", "upper"), factors, strict=True):
        shift = f"{size} * {factor}"
        bound = f"{middle} * {_exp(dialect, shift)}" if intervals.is_log else f"{middle} + {shift}"
        if is_whole:
            bound = f"CAST(floor({bound} + {number(0.5)}) AS {dialect.double})"
        outputs.append((name, _clipped(dialect, steps.define("bound", bound), lowest, highest)))
    return outputs


def _clipped(dialect: Dialect, value: str, lowest: float, highest: float) -> str:
    """NULL stays NULL, which some databases' `greatest` would skip."""
    ends = [
        (sign, dialect.number(end)) for sign, end in (("<", lowest), (">", highest)) if math.isfinite(end)
    ]
    cases = "".join(f"WHEN {value} {sign} {end} THEN {end} " for sign, end in ends)
    return f"CASE {cases}ELSE {value} END" if ends else value


def _calibrated(model: FittedModel, dialect: Dialect, scores: list[str]) -> str:
    """The expression of `model/calibration.py`."""
    log_odds = " - ".join(reversed(scores))
    if model.ensemble.link == "identity":
        first, second = (f"{own} / ({' + '.join(scores)}) + {dialect.number(SMOOTHING)}" for own in scores)
        log_odds = f"ln(({second}) / ({first}))"
    slope, intercept = map(dialect.number, model.target.calibration)
    return f"{slope} * ({log_odds}) + {intercept}"


def _label_at_threshold(model: FittedModel, dialect: Dialect, scores: list[str], are_shares: bool) -> str:
    target = model.target
    assert target.classes is not None and target.threshold is not None
    order = slice(None, None, target.sign)
    (against, toward), (no, yes) = scores[order], map(dialect.literal, target.classes.tolist()[order])
    value = f"{toward} / ({against} + {toward})" if are_shares else f"{toward} - {against}"
    cutoff = dialect.number(target.threshold if are_shares else least_log_odds(target.threshold))
    # No ELSE, so that NULL stays NULL.
    return f"CASE WHEN {value} >= {cutoff} THEN {yes} WHEN {value} < {cutoff} THEN {no} END"


def _exp(dialect: Dialect, power: str, *, bounded: bool = False) -> str:
    overflow = f"WHEN {power} > {dialect.number(_LARGEST_EXPONENT)} THEN {dialect.number(math.inf)} "
    underflow = f"WHEN {power} < {_NEGLIGIBLE_EXPONENT} THEN {dialect.number(0.0)}"
    return f"CASE {'' if bounded else overflow}{underflow} ELSE exp({power}) END"


def _grouped(items: list[str], join: Callable[[list[str]], str]) -> str:
    """Join any number of items, a limited number at a time."""
    while len(items) > 1:
        groups = (items[start : start + _MAX_ARGUMENTS] for start in range(0, len(items), _MAX_ARGUMENTS))
        items = [join(group) if len(group) > 1 else group[0] for group in groups]
    return items[0]
