"""What `forecast` returns, and what `info` says of a forecaster."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from sapwood.forecast.fitted import FittedForecast
from sapwood.forecast.summary import summary_of
from sapwood.workflow.forecasting.columns import SeriesColumns


@dataclass(frozen=True)
class ForecastResult:
    """`forecasts` is None where known columns have no future. `rows` counts the table's targets."""

    fitted: FittedForecast
    forecasts: pl.DataFrame | None
    rows: int
    interval: float
    model_file: str | None

    def to_dict(self) -> dict[str, Any]:
        """The object that the command prints with `--json`."""
        return {
            **forecaster_facts(self.fitted),
            "rows": self.rows,
            "interval": self.interval,
            "forecast_rows": 0 if self.forecasts is None else len(self.forecasts),
            "model_file": self.model_file,
        }


def forecaster_facts(fitted: FittedForecast) -> dict[str, Any]:
    layout = fitted.layout
    return {
        "target": layout.target,
        "task": "forecasting",
        "time": layout.time.name,
        "series": layout.series_names,
        "known": list(layout.known),
        "past": list(SeriesColumns.of(fitted).past),
        "n_series": fitted.n_series,
        "horizon": fitted.model.horizon,
        "frequency": layout.frequency.name,
        "seasons": list(layout.seasons),
        "point": fitted.model.point,
        "backtest": summary_of(fitted).to_dict(),
    }
