"""`sapwood forecast`."""

from dataclasses import asdict
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import CycloptsError, Parameter, validators

from sapwood.cli import terminal
from sapwood.cli.arguments import FileFlags, Flag, Seed, check_share, flags_from
from sapwood.runtime.display import Table, figure
from sapwood.runtime.errors import listed
from sapwood.workflow.commands import forecast as library

if TYPE_CHECKING:
    import polars as pl

    from sapwood.forecast.fitted import FittedForecast

_GROUPS = {
    "The columns": "target time series known ignore categorical",
    "The forecast": "horizon point interval model seed",
    "The periods": "frequency season gaps repeats",
    "Output": "out report save json no_guard force",
}
_MAX_LINES = 14


@flags_from(library.forecast, _GROUPS)
def forecast(
    file: Path,
    /,
    *,
    horizon: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None,
    interval: Annotated[float, Parameter(validator=check_share)] = 0.9,
    seed: Seed | None = None,
    json: Flag = False,
    reading: FileFlags | None = None,
    **keywords: Any,
) -> None:
    """Forecast one time series or many, with intervals, and backtest the model beside seasonal naive.

    For example:

    ```
    sapwood forecast sales.csv --target sales --time week --series store --horizon 13 --out next.csv
    sapwood forecast visits.csv --target visits --time day --horizon 28 --save visits.sapwood
    sapwood forecast newer.csv --model visits.sapwood --out next.csv
    ```

    Parameters
    ----------
    file
        A CSV, TSV, Parquet, Arrow, xlsx or JSON Lines file, even compressed; a folder; or a glob in quotes.
    json
        Print one JSON object in place of the tables.
    """
    if "model" not in keywords and not ({"target", "time"} <= keywords.keys() and horizon):
        raise CycloptsError(
            msg="A forecast needs --target, --time and --horizon, or a saved model in --model."
        )
    keywords |= {"horizon": horizon, "interval": interval, "seed": seed} | asdict(reading or FileFlags())
    result = library.forecast(file, **keywords)
    if json:
        print(dumps(result.to_dict()))
        return
    show_forecaster(result.fitted)
    if "model" in keywords:
        terminal.show_parts(
            ["This backtest is that of the saved model's fit; the newer rows had no part in it."]
        )
    if result.forecasts is None:
        terminal.show_parts(
            [f"Nothing is forecast: no row has {listed(result.fitted.layout.known)} for the future."]
        )
    elif "out" not in keywords:
        terminal.show_parts([_first_forecasts(result.forecasts, interval)])


def show_forecaster(fitted: "FittedForecast") -> None:
    """What it forecasts, and its backtest."""
    from sapwood.forecast.summary import summary_of
    from sapwood.report.forecast.charts import description_of

    headline, parts = summary_of(fitted)._display()
    terminal.say(description_of(fitted))
    terminal.show_parts(
        [headline, *(_thinned(part) if isinstance(part, Table) else part for part in parts if part)]
    )


def _thinned(table: Table) -> Table:
    """A long horizon's first and last steps, and some between."""
    if (n_rows := len(table.rows)) <= _MAX_LINES:
        return table
    rows = [table.rows[round(line * (n_rows - 1) / (_MAX_LINES - 1))] for line in range(_MAX_LINES)]
    return table._replace(rows=rows, note=f"--json lists all {n_rows:,}.")


def _first_forecasts(forecasts: "pl.DataFrame", interval: float) -> Table:
    rows = [
        [figure(cell) if isinstance(cell, float) else "" if cell is None else str(cell) for cell in row]
        for row in forecasts.head(_MAX_LINES).iter_rows()
    ]
    note = f"--out writes all {len(forecasts):,}." if len(forecasts) > len(rows) else ""
    return Table(forecasts.columns, rows, title=f"Forecasts, with {100 * interval:g}% intervals", note=note)
