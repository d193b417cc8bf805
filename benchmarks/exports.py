"""Do SQL and ONNX give the model's own answers?

Arguments such as `ames`, `adult:forest,tree` or `adult::onnx` choose the tables, models and forms. A
fourth part sets one whole number, as in `ames:auto::time_limit=5`.
"""

import sys
import time
import warnings
from typing import Any

import numpy as np
import polars as pl

import sapwood
from benchmarks import postgres
from benchmarks.harness import data_folder
from sapwood.export.check import Agreement, check_onnx, check_sql
from sapwood.export.onnx.model import to_onnx
from sapwood.export.sql.query import DIALECTS
from sapwood.model.fitted import FittedModel

FORMS = ("duckdb", "sqlite", "postgresql", "onnx")
TABLES = {
    "adult": ("income", "Classifier"),
    "ames": ("Sale_Price", "Regressor"),
    "flights": ("late", "Classifier"),
}
MODELS = {
    "tree": "DecisionTree",
    "forest": "RandomForest",
    "adaboost": "AdaBoost",
    "boosting": "GradientBoosting",
    "auto": "Auto",
}
FLIGHTS_SAMPLE, HARD_ROWS = 10_000, 1_000


def agreement(
    model: FittedModel, rows: pl.DataFrame, form: str, server: str, interval: float | None = None
) -> Agreement:
    if form == "onnx":
        return check_onnx(model, rows, to_onnx(model, interval), interval)
    return check_sql(model, rows, DIALECTS[form], server, interval=interval)


def real_rows(name: str) -> tuple[pl.DataFrame, pl.Series]:
    table = pl.read_parquet(data_folder() / f"{name}.parquet")
    table = table.sample(FLIGHTS_SAMPLE, seed=0) if name == "flights" else table
    return table.drop(TABLES[name][0]), table[TABLES[name][0]]


def with_hard_rows(model: FittedModel, X: pl.DataFrame, n_rows: int) -> pl.DataFrame:
    """The rows, and more in which cells are missing, unseen, on a threshold or one step either side of it."""
    rng, nodes = np.random.default_rng(0), model.ensemble.nodes
    hard = X.sample(n_rows, with_replacement=True, seed=0)
    for index, feature in enumerate(model.schema.features):
        if feature.operation != "value":
            continue
        cells, chance = hard[model.schema.columns[feature.column].name], rng.random(n_rows)
        thresholds = nodes.threshold[(nodes.feature == index) & np.isfinite(nodes.threshold)]
        chosen = np.flatnonzero(chance < 0.4)
        if cells.dtype == pl.String:
            cells = cells.clone().scatter(np.flatnonzero(chance < 0.1), "never seen")
        elif len(thresholds):
            at, step = rng.choice(thresholds, len(chosen)), rng.integers(-1, 2, len(chosen))
            if cells.dtype == pl.Datetime:
                ticks = pl.Series((at * 1e6).astype(np.int64) + step).cast(cells.dtype)
                cells = cells.clone().scatter(chosen, ticks)
            else:
                cells = cells.cast(pl.Float64).clone().scatter(chosen, np.nextafter(at, at + step))
        hard = hard.with_columns(cells.clone().scatter(np.flatnonzero(chance > 0.9), None))
    return pl.concat([X, hard], how="vertical_relaxed")


def fitted(table: str, name: str, X: pl.DataFrame, y: pl.Series, **settings: Any) -> FittedModel:
    return getattr(sapwood, MODELS[name] + TABLES[table][1])(random_state=0, **settings).fit(X, y).model_


def compare(server: str, table: str, names: str = "", forms: str = "", setting: str = "") -> bool:
    key, _, number = setting.partition("=")
    X, y = real_rows(table)
    spread, all_hold = y.std() if TABLES[table][1] == "Regressor" else 1, True
    for name in names.split(",") if names else MODELS:
        model = fitted(table, name, X, y, **({key: int(number)} if key else {}))
        rows, n_splits = (
            with_hard_rows(model, X, HARD_ROWS),
            np.count_nonzero(model.ensemble.nodes.feature >= 0),
        )
        print(f"\n{table}, {name}: {model.ensemble.n_trees:,} trees, {n_splits:,} splits, {len(rows):,} rows")
        for form in forms.split(",") if forms else FORMS:
            start = time.perf_counter()
            found = agreement(model, rows, form, server)
            difference, seconds = found.difference / spread, time.perf_counter() - start
            holds = difference <= 1e-9 and not found.n_other_labels
            all_hold &= holds
            figures = f"difference {difference:7.1e}   other labels {found.n_other_labels}{seconds:8.1f} s"
            print(f"  {form:12} {figures}{'' if holds else '   FAILED'}", flush=True)
    return all_hold


if __name__ == "__main__":
    warnings.simplefilter("ignore", sapwood.SapwoodWarning)
    with postgres.throwaway_server(postgres.programs_folder() or sys.exit(postgres.ABSENT)) as address:
        results = [compare(address, *chosen.split(":")) for chosen in sys.argv[1:] or TABLES]
    sys.exit(not all(results))
