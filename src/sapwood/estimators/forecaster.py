"""The forecaster."""

import functools
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, Self

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from sapwood.estimators.base import plain_argument
from sapwood.estimators.parameters.peers import with_name_hints
from sapwood.estimators.parameters.table import checked
from sapwood.forecast.checks import check_fitted_forecast
from sapwood.forecast.fitted import RESULT_COLUMNS, FittedForecast, fit_table
from sapwood.forecast.series.reading import Settings
from sapwood.forecast.summary import BacktestSummary, summary_of
from sapwood.model.file.container import ModelFile
from sapwood.model.file.records import UnknownFieldError, from_plain, to_plain
from sapwood.model.file.store import Saved, write_saved
from sapwood.plots.document import Plot
from sapwood.runtime.errors import SettingError, listed
from sapwood.runtime.seeds import RandomState, seed_from
from sapwood.runtime.threads import thread_count


class Forecaster(BaseEstimator):
    """Forecasts of one series or many, from one boosted model, with a backtest and intervals.

    It weighs all rows alike, and takes no weights, groups, offset or exposure.

    Parameters
    ----------
    horizon : int, default=1
        The number of periods ahead to forecast.
    point : "mean" or "median", default="mean"
        Means add up to the true total, on intermittent demand too. Medians have the least absolute error.
    frequency : str, int or None, default=None
        The length of a period, as a word or a pandas alias: "hour", "D", "B", "2W", "month", "15min". Each
        row counts to the period that holds its time. A number is the step between whole-number periods. None
        finds it from the times.
    season : int, list of int or None, default=None
        The length of each season in periods, of which seasonal naive repeats the shortest; 1 is no season.
        None takes those of the frequency or, for periods numbered 1, 2, 3, ..., finds one in the values.
    gaps : "zero", "unknown" or None, default=None
        What a period without a row means. Under "zero", every series also goes on to the end of the table.
        None refuses a table that has one within a series.
    repeats : "sum", "mean", "last" or None, default=None
        How the targets of several rows for one series and period are merged. None refuses them.
    random_state : int, NumPy generator or None, default=0
        Seeds every random draw.
    n_jobs : int or None, default=None
        The number of threads; None uses every available core. The model does not depend on it.

    Attributes
    ----------
    backtest_ : BacktestSummary
        How forecasts from earlier origins fared: `mase`, `wape` and `bias`; the same of seasonal naive, as
        `naive_mase` and so on; `beats_naive`, `verdict`, `coverage`; the frames `by_step` and `by_series`.
    frequency_ : str
        The length of a period, in words.
    seasons_ : tuple of int
        The lengths of the seasons, in periods.

    Examples
    --------
    >>> import sapwood
    >>> table = {"year": range(2001, 2025), "sales": [100 + 3 * year for year in range(24)]}
    >>> model = sapwood.Forecaster(horizon=2).fit(table, target="sales", time="year")
    >>> model.predict()["year"].to_list()
    [2025, 2026]
    """

    @with_name_hints
    def __init__(
        self,
        horizon: int = 1,
        *,
        point: str = "mean",
        frequency: str | int | None = None,
        season: int | list[int] | None = None,
        gaps: str | None = None,
        repeats: str | None = None,
        random_state: RandomState = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.horizon, self.point, self.frequency, self.season = horizon, point, frequency, season
        self.gaps, self.repeats, self.random_state, self.n_jobs = gaps, repeats, random_state, n_jobs

    @with_name_hints
    def fit(self, table: Any, target: str, time: str, series: Any = None, known: Any = None) -> Self:
        """Fit one model to all series, and backtest it.

        Parameters
        ----------
        table : table
            A row for each series and period, in any order. Rows after a series' last target are left out.
            A column without a role is used only as far as it was known at each origin.
        target : str
            The column to forecast. A blank is an unknown value.
        time : str
            The column of dates, or of whole-number periods.
        series : str, list of str or None, default=None
            The columns that tell the series apart. None is one series.
        known : str, list of str or None, default=None
            The columns whose future values are known, such as prices and holidays.

        Returns
        -------
        Self
            The fitted estimator.
        """
        horizon, point = checked(self, "horizon"), checked(self, "point")
        reading = [checked(self, name) for name in ("frequency", "season", "gaps", "repeats")]
        roles = _name("target", target), _name("time", time), _names("series", series), _names("known", known)
        settings = Settings(*roles, *reading)
        _check_roles(settings)
        seed, n_threads = seed_from(self.random_state), thread_count(self.n_jobs)
        self.model_ = fit_table(table, settings, horizon, point, seed, n_threads)
        return self

    def predict(self, future: Any = None, coverage: float | None = None, history: Any = None) -> Any:
        """Forecast the periods after each series' history.

        Parameters
        ----------
        future : table or None, default=None
            The rows to forecast, with the series, time and known columns. With no known columns, None is
            every step of every series. Under `repeats`, the rows of one period give one forecast.
        coverage : float or None, default=None
            The share of values that the intervals should hold, such as 0.9. None gives no intervals.
        history : table or None, default=None
            Newer rows to forecast from, with the columns seen in `fit`: the whole table, or only what
            is new. Each series in it is forecast from its last target there. The model does not change.

        Returns
        -------
        table
            The series and time columns, `prediction` and, with a coverage, `lower` and `upper`. It has the
            kind, the row order and any pandas index of `future`; without that, the kind given to `fit`.
        """
        if isinstance(future, int):
            raise SettingError(
                "future is a table of the rows to forecast; the constructor takes the horizon."
            )
        return self.model_.predict(future, coverage, history, thread_count(self.n_jobs))

    def plot(
        self, future: Any = None, coverage: float | None = 0.9, history: Any = None, *, series: Any = None
    ) -> Plot:
        """Draw the history, forecast and band of the largest and the worst series, and the backtest.

        Parameters
        ----------
        future : table or None, default=None
            As in `predict`. Without it, a model with known columns draws no forecasts.
        coverage : float or None, default=0.9
            The share of values that the band should hold. None draws no band.
        history : table or None, default=None
            As in `predict`.
        series : value, list or None, default=None
            The series to draw instead. Where several columns name a series, it is a tuple.

        Returns
        -------
        Plot
            Has `svg` and `save(path)`. Notebooks display it.
        """
        from sapwood.report.forecast.charts import SeriesCharts, forecast_plot

        can_forecast = future is not None or not self.model_.layout.known
        result = self.predict(future, coverage, history) if can_forecast else None
        return forecast_plot(SeriesCharts.of(self.model_, result, coverage, history), series)

    def save(self, path: ModelFile, *, metadata: Mapping[str, Any] | None = None) -> None:
        """Write the model and each series' recent history to one file, which `sapwood.load` opens.

        Parameters
        ----------
        path : str, path or binary file object
            A path is replaced atomically. A file object is written at its position, and is left open.
        metadata : dict, optional
            JSON values to save in place of the model's own `metadata`.
        """
        arguments = {
            name: plain_argument(name, getattr(self, name)) for name in Forecaster._get_param_names()
        }
        state = {"forecast": to_plain(self.model_)}
        notes = vars(self).get("metadata", {}) if metadata is None else metadata
        write_saved(path, Saved("Forecaster", arguments, state, metadata=notes))

    @functools.cached_property
    def metadata(self) -> dict[str, Any]:
        """Your own notes on the model: a dict of JSON values, which `save` and `load` keep."""
        return {}

    @functools.cached_property
    def model_(self) -> FittedForecast:
        """A fit or a load sets it, and so hides this."""
        raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")

    @property
    def backtest_(self) -> BacktestSummary:
        return summary_of(self.model_)

    @property
    def frequency_(self) -> str:
        return self.model_.layout.frequency.name

    @property
    def seasons_(self) -> tuple[int, ...]:
        return self.model_.layout.seasons

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    @classmethod
    def _from_saved(cls, saved: Saved) -> Self:
        if unknown := saved.arguments.keys() - cls._get_param_names() | saved.state.keys() - {"forecast"}:
            raise UnknownFieldError(f"{cls.__name__}.{unknown.pop()}")
        forecaster = cls(**saved.arguments)
        forecaster.model_ = from_plain(FittedForecast, saved.state["forecast"])
        check_fitted_forecast(forecaster.model_)
        forecaster.metadata = dict(saved.metadata)
        return forecaster


def _name(role: str, given: Any) -> str:
    if not isinstance(given, str | int):
        raise SettingError(f"{role} is the name of a column of the table, not a {type(given).__name__}.")
    return str(given)


def _names(role: str, given: Any) -> tuple[str, ...]:
    if given is None:
        return ()
    is_many = isinstance(given, Iterable) and not isinstance(given, str)
    names = [_name(role, name) for name in given] if is_many else [_name(role, given)]
    return tuple(sorted(names) if isinstance(given, set | frozenset) else names)


def _check_roles(settings: Settings) -> None:
    counts = Counter([settings.target, settings.time, *settings.series, *settings.known])
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise SettingError(
            f"{listed(repeated)} is named more than once among target, time, series and known; "
            "a column has one role."
        )
    if taken := [name for name in (settings.time, *settings.series) if name in RESULT_COLUMNS]:
        raise SettingError(f"The forecasts have a column {listed(taken)} of their own; rename the table's.")
