"""The columns that `predict --reasons` and `explain --out` add to the predictions."""

from typing import Any

import numpy as np
import polars as pl

from sapwood.explain.cells import rounded
from sapwood.explain.explanation import effects_of, explain, top_effects
from sapwood.model.fitted import FittedModel
from sapwood.runtime.errors import unwarned
from sapwood.runtime.threads import row_ranges

_BLOCK_CELLS = 2**22


def reason_columns(
    model: FittedModel, X: pl.DataFrame, n_reasons: int | None, n_jobs: int | None
) -> list[pl.Series]:
    """The largest effects as text, or with `n_reasons=None` every column's effect as a number."""
    size = max(_BLOCK_CELLS // (len(model.schema.columns) * len(model.ensemble.base)), 1)
    with unwarned():  # predicting has warned of these rows
        frames = [
            _frame(model, explain(model, X[start:stop], n_jobs), n_reasons)
            for start, stop in row_ranges(X.height, size) or [(0, 0)]
        ]
    return pl.concat(frames).get_columns()


def _frame(model: FittedModel, found: Any, n_reasons: int | None) -> pl.DataFrame:
    effects, columns = effects_of(found), []
    if model.target.n_classes > 2:
        columns.append(pl.Series("explained", effects.subjects, pl.String))
    if n_reasons is None:
        columns.append(pl.Series("base_value", effects.base))
        columns += [
            pl.Series(f"effect_{found.columns[at]}", effects.values[:, at]) for at in model.schema.used
        ]
        return pl.DataFrame(columns)
    top, texts = top_effects(found, effects.values, n_reasons), np.full((n_reasons, len(effects.base)), None)
    texts[top["rank"] - 1, top["row"]] = [
        f"{name} = {value} ({rounded(effect, sign='+')})"
        for name, value, effect in zip(top["column"], top["value"], top["effect"].tolist(), strict=True)
    ]
    columns += [pl.Series(f"reason_{rank}", own.tolist(), pl.String) for rank, own in enumerate(texts, 1)]
    return pl.DataFrame(columns)
