"""The work of `sapwood forecast`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import sapwood
from sapwood.runtime.errors import DataError, ModelFileError, SettingError, counted
from sapwood.workflow import result_kinds
from sapwood.workflow.commands.keywords import ColumnNames, as_names, check_ranges, table_name
from sapwood.workflow.destinations import check_destinations, check_model_name
from sapwood.workflow.frontend import frontend, option

if TYPE_CHECKING:
    import polars as pl

    from sapwood.workflow.forecasting.columns import SeriesColumns
    from sapwood.workflow.forecasting.reading import SeriesFile
    from sapwood.workflow.forecasting.result import ForecastResult

_NEEDED = ("target", "time", "horizon")
_SETTINGS = ("horizon", "point", "frequency", "season", "gaps", "repeats", "seed")
_OF_A_FIT = ("target", "time", "series", "known", "ignore", "categorical", *_SETTINGS, "save")


def forecast(
    data: Path,
    *,
    target: str | None = None,
    time: str | None = None,
    series: ColumnNames = None,
    known: ColumnNames = None,
    ignore: ColumnNames = None,
    categorical: ColumnNames = None,
    horizon: int | None = None,
    point: Literal["mean", "median"] | None = None,
    interval: float = 0.9,
    frequency: str | None = None,
    season: list[int] | None = None,
    gaps: Literal["zero", "unknown"] | None = None,
    repeats: Literal["sum", "mean", "last"] | None = None,
    seed: int | None = None,
    out: Path | None = None,
    report: Path | None = None,
    save: Path | None = None,
    model: Path | None = None,
    no_guard: bool = False,
    force: bool = False,
    **reading: Any,
) -> "ForecastResult":
    """Forecast the series in some files, from a model that is fitted and backtested on them, or was saved.

    Parameters
    ----------
    target : str, optional
        The column to forecast. The rows after each series' last value are the future.
    time : str, optional
        The column of dates, of periods such as 2024-Q1, or of whole numbers.
    series : str or list of str, optional
        The columns that tell the series apart. By default there is one series.
    known : str or list of str, optional
        The columns whose future values are in the file, such as prices. Others count only up to each origin.
    ignore : str or list of str, optional
        Columns to leave out.
    categorical : str or list of str, optional
        Columns whose values are categories, though they look like numbers or dates.
    horizon : int, optional
        How many periods ahead to forecast.
    point : {"mean", "median"}, optional
        The mean, which is the default, adds up to the true total. The median has the least absolute error.
    interval : float, default 0.9
        The share of the true values that the bounds, lower and upper, are to hold.
    frequency : str, optional
        The length of a period, such as day, B (business day), 2W or month. By default the times show it.
    season : list of int, optional
        The periods in a season, such as 12. Repeat for several; 1 is none. By default, the frequency's.
    gaps : {"zero", "unknown"}, optional
        What a period without a row means. By default it is an error.
    repeats : {"sum", "mean", "last"}, optional
        How to combine the rows of one series and period. By default they are an error.
    seed : int, optional
        Chooses the model's random draws. By default, 0.
    out : path, optional
        A .csv, .csv.gz, .tsv, .parquet, .feather or .xlsx file for the forecasts.
    report : path, optional
        An HTML file to write, which draws the forecasts and the backtest.
    save : path, optional
        Where to save the model, with each series' recent history.
    model : path, optional
        A saved model to forecast with, from this file's newer rows, in place of fitting one.
    no_guard : bool, default False
        Write CSV text untouched, even where a spreadsheet would run it as a formula.
    force : bool, default False
        Replace a file even if it is not an earlier result of the same kind.
    """
    keywords = dict(locals())
    _check_keywords(keywords)

    from sapwood.files.paths import files_in
    from sapwood.workflow.forecasting.columns import SeriesColumns
    from sapwood.workflow.forecasting.future import forecasts_for, has_history, no_future_error
    from sapwood.workflow.forecasting.result import ForecastResult

    files = files_in(data)
    if model is None:
        forecaster = _unfitted(keywords)
        columns = SeriesColumns(
            str(target), str(time), as_names(series), as_names(known), as_names(ignore), as_names(categorical)
        )
    else:
        forecaster = _opened(model)
        columns = SeriesColumns.of(forecaster.model_)
    _check_outputs(keywords, columns, files)
    table = _read(files, columns, reading, forecaster)
    frame, columns = table.frame, table.columns
    n_rows = frame[columns.target].count() if has_history(frame, columns.target) else 0
    if out is not None and columns.known and n_rows == len(frame):
        raise no_future_error(columns)
    if model is None:
        _fit(forecaster, table, n_rows)
    elif not n_rows:
        frontend.get().note(
            f"The file has no {columns.target!r}, so forecasts start from the model's own history."
        )
    if save is not None:
        forecaster.save(save)
        frontend.get().note(f"Saved the model to {save}")

    fitted = forecaster.model_
    with frontend.get().step("Forecasting", in_logs=False):
        forecasts = forecasts_for(fitted, frame, interval, is_newer=model is not None)
    if out is not None:
        if forecasts is None:
            raise no_future_error(columns)
        _write_forecasts(forecasts, columns.time, out, guard_formulas=not no_guard)
    model_file = None if (path := save or model) is None else str(path)
    if report is not None:
        from sapwood.report.forecast.page import render_forecast

        history = frame if model and n_rows else None
        page = render_forecast(fitted, forecasts, interval, history, table_name(data, files), model_file)
        page.save(report)
        frontend.get().note(f"Wrote the report to {report}")
    return ForecastResult(fitted, forecasts, n_rows, interval, model_file)


def _check_keywords(keywords: Mapping[str, Any]) -> None:
    check_ranges({"interval": keywords["interval"]})
    if keywords["model"] is None:
        if absent := [option(name) for name in _NEEDED if keywords[name] is None]:
            raise SettingError(
                f"A forecast needs {' and '.join(absent)}, or a saved model in {option('model')}."
            )
    elif unused := [option(name) for name in _OF_A_FIT if keywords[name] is not None]:
        raise SettingError(f"{option('model')} is already fitted, so drop {', '.join(unused)}.")


def _check_outputs(keywords: Mapping[str, Any], columns: "SeriesColumns", files: list[Path]) -> None:
    from sapwood.files.writing import check_writable

    kinds = {
        "out": result_kinds.forecasts([*columns.series, columns.time]),
        "report": result_kinds.FORECAST_REPORT,
        "save": result_kinds.model_of(columns.target, is_forecaster=True),
    }
    inputs = [*files, *filter(None, [keywords["model"]])]
    check_model_name("save", keywords["save"])
    check_destinations(
        {name: (keywords[name], kinds[name]) for name in kinds}, *inputs, force=keywords["force"]
    )
    if keywords["out"] is not None:
        check_writable(keywords["out"])


def _unfitted(keywords: Mapping[str, Any]) -> Any:
    """Its arguments are checked before any file is read."""
    from sapwood.estimators.parameters.table import checked

    given = {name: keywords[name] for name in _SETTINGS if keywords[name] is not None}
    forecaster = sapwood.Forecaster(random_state=given.pop("seed", 0), **given)
    for name in given:
        checked(forecaster, name)
    return forecaster


def _opened(path: Path) -> Any:
    forecaster = sapwood.load(path)
    if not isinstance(forecaster, sapwood.Forecaster):
        raise ModelFileError(
            f"{path} holds a {type(forecaster).__name__}, but {option('model')} takes a Forecaster; "
            f"make one with {option('save')}."
        )
    return forecaster


def _read(
    files: list[Path], columns: "SeriesColumns", reading: dict[str, Any], forecaster: Any
) -> "SeriesFile":
    from sapwood.files.cells.spellings import ColumnFormats
    from sapwood.forecast.series.times.spacing import named_frequency
    from sapwood.model.file.records import from_note
    from sapwood.workflow.forecasting.reading import read_series_files
    from sapwood.workflow.tables import read_options

    if columns.is_saved:
        layout, spellings = forecaster.model_.layout, forecaster.model_.facts.spellings
        frequency = None if layout.time.zone else layout.frequency
    else:
        frequency, spellings = named_frequency(forecaster.frequency), None
    by_day = frequency is not None and frequency.is_days_or_longer
    formats = from_note(ColumnFormats, spellings) if spellings else ColumnFormats()
    with frontend.get().step("Reading", in_logs=False):
        return read_series_files(files, columns, read_options(**reading), formats, by_day=by_day)


def _fit(forecaster: Any, table: "SeriesFile", n_rows: int) -> None:
    from sapwood.workflow.tables import record_file

    columns = table.columns
    if not n_rows:
        raise DataError(f"The target {columns.target!r} is blank in every row.")
    with frontend.get().step(f"Fitting and backtesting on {counted(n_rows, 'row')}"):
        forecaster.fit(table.frame, columns.target, columns.time, columns.series, columns.known)
    record_file(forecaster.model_.facts, table.formats, table.frame.columns)


def _write_forecasts(forecasts: "pl.DataFrame", time: str, out: Path, *, guard_formulas: bool) -> None:
    from sapwood.files.writing import has_types, write_table
    from sapwood.workflow.forecasting.future import with_plain_times

    written = forecasts if has_types(out) else with_plain_times(forecasts, time)
    write_table(written, out, guard_formulas=guard_formulas)
    frontend.get().note(f"Wrote {counted(len(forecasts), 'forecast')} to {out}")
