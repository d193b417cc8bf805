"""A backtest as the user sees it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from sapwood.forecast.backtest.accuracy import Accuracy
from sapwood.forecast.fitted import FittedForecast
from sapwood.forecast.series.frames import new_frame
from sapwood.metrics.base import finite
from sapwood.runtime.display import Display, Displayed, Table, figure
from sapwood.runtime.errors import counted

_HEADER = ("MASE", "WAPE", "Bias", "Naive MASE", "Naive WAPE", "Naive bias")
_SERIES_SHOWN = 5
_USUAL_COVERAGE, _TOLERATED_SHORTFALL = 0.9, 0.05


@dataclass(frozen=True, eq=False, repr=False)
class BacktestSummary(Displayed):
    """How forecasts from earlier origins fared, beside seasonal naive's. An undefined figure is NaN.

    WAPE and bias are fractions of the actual total, and a positive bias is a forecast that is too high.
    `coverage` maps each coverage that an interval was asked for to the share of values that it held.
    """

    mase: float
    wape: float
    bias: float
    naive_mase: float
    naive_wape: float
    naive_bias: float
    beats_naive: bool
    coverage: dict[float, float]
    n_origins: int
    n_forecasts: int
    _fitted: FittedForecast

    @property
    def verdict(self) -> str:
        """One sentence on the model against seasonal naive."""
        if not self.n_forecasts:
            return "The history is too short for a backtest, so the forecasts are untested."
        rival = "seasonal naive" if self._fitted.layout.seasons else "the naive forecast (the last value)"
        scores = f"MASE {figure(self.mase, 3)} against {figure(self.naive_mase, 3)}"
        if math.isnan(self.mase):
            scores = f"WAPE {percent(self.wape)} against {percent(self.naive_wape)}"
        scores = "" if math.isnan(self.mase) and math.isnan(self.wape) else f": {scores}"
        how = "better" if self.beats_naive else "no better"
        return f"The model is {how} than {rival} in the backtest{scores}."

    @property
    def cautions(self) -> list[str]:
        """What the verdict, which goes by MASE, leaves unsaid."""
        fitted, cautions = self._fitted, []
        if self.beats_naive and self.wape > self.naive_wape:
            cautions.append(
                "By WAPE, in which large series count for more, the model is worse than the naive forecast."
            )
        is_intermittent = np.mean(fitted.history.values == 0) > 0.5
        if is_intermittent and fitted.model.point == "mean" and not self.beats_naive and self.wape > 0:
            cautions.append("Most values are 0, where MASE and WAPE favour a forecast of 0 over a true mean.")
        if (held := self.coverage.get(_USUAL_COVERAGE, 1.0)) < _USUAL_COVERAGE - _TOLERATED_SHORTFALL:
            cautions.append(
                f"The {_USUAL_COVERAGE:.0%} intervals held only {held:.0%}, "
                "so expect more misses than they say."
            )
        if 0 < self._n_steps_tested < fitted.model.horizon:
            cautions.append(f"The history is too short to test beyond step {self._n_steps_tested:,}.")
        return cautions

    @property
    def _n_steps_tested(self) -> int:
        """0 if no step has a figure, as when every value is 0."""
        has_figures = ~np.isnan(self._fitted.backtest.by_step).all(axis=0)
        return int(np.flatnonzero(has_figures).max(initial=-1)) + 1

    @property
    def by_step(self) -> Any:
        """A frame with a row for each step ahead, from 1."""
        steps = np.arange(1, self._fitted.model.horizon + 1)
        return new_frame(
            {"step": steps, **self._fitted.backtest.by_step._asdict()}, self._fitted.layout.frame_kind
        )

    @property
    def by_series(self) -> Any:
        """A frame with a row for each series."""
        fitted = self._fitted
        keys = fitted.layout.key_columns(fitted.history.keys, np.arange(fitted.n_series))
        keys = {f"series_{name}" if name in Accuracy._fields else name: cells for name, cells in keys.items()}
        return new_frame({**keys, **fitted.backtest.by_series._asdict()}, fitted.layout.frame_kind)

    def to_frame(self) -> Any:
        """The same as `by_step`."""
        return self.by_step

    def to_dict(self) -> dict[str, Any]:
        """Everything as JSON values, with None for an undefined figure."""
        fitted, backtest = self._fitted, self._fitted.backtest
        keys = (
            {
                column.name: str(column.cells([level])[0]) if column.are_dates else level
                for column, level in zip(fitted.layout.series, key, strict=True)
            }
            for key in fitted.history.keys
        )
        return {
            **_records(backtest.overall)[0],
            "beats_naive": self.beats_naive,
            "verdict": self.verdict,
            "cautions": self.cautions,
            "coverage": {str(level): finite(held) for level, held in self.coverage.items()},
            "n_origins": self.n_origins,
            "n_forecasts": self.n_forecasts,
            "by_step": [
                {"step": step, **figures} for step, figures in enumerate(_records(backtest.by_step), 1)
            ],
            "by_series": [
                {"series": key, **figures}
                for key, figures in zip(keys, _records(backtest.by_series), strict=True)
            ],
        }

    def _display(self) -> Display:
        if not self.n_forecasts:
            return Display(self.verdict)
        fitted, backtest = self._fitted, self._fitted.backtest
        steps = {str(step + 1): step for step in range(self._n_steps_tested)}
        worst = np.argsort(-backtest.by_series.mase, kind="stable")[:_SERIES_SHOWN].tolist()
        held = [
            f"{level:.0%} intervals held {share:.0%}" for level, share in self.coverage.items() if share >= 0
        ]
        parts: list[str | Table] = [
            *self.cautions,
            f"It made {counted(self.n_forecasts, 'forecast')}, "
            f"from up to {counted(self.n_origins, 'origin')} a series.",
            _table("", {"All": 0}, backtest.overall, ""),
            f"{'; '.join(held)}." if held else "",
            _table("Step", steps, backtest.by_step, "By step"),
        ]
        if fitted.n_series > 1:
            named = {fitted.label(series): series for series in worst}
            parts.append(_table("Series", named, backtest.by_series, "The series of the highest MASE"))
        return Display(self.verdict, parts)


def summary_of(fitted: FittedForecast) -> BacktestSummary:
    backtest = fitted.backtest
    return BacktestSummary(
        **{name: float(values[0]) for name, values in backtest.overall._asdict().items()},
        beats_naive=backtest.beats_naive,
        coverage=dict(zip(backtest.levels.tolist(), backtest.coverage.tolist(), strict=True)),
        n_origins=backtest.n_origins,
        n_forecasts=backtest.n_forecasts,
        _fitted=fitted,
    )


def _records(accuracy: Accuracy) -> list[dict[str, float | None]]:
    rows = np.column_stack(accuracy).tolist()
    return [dict(zip(Accuracy._fields, map(finite, row), strict=True)) for row in rows]


def percent(share: float, sign: str = "") -> str:
    return "" if math.isnan(share) else f"{share:{sign}z.1%}"


def _table(noun: str, positions: dict[str, int], accuracy: Accuracy, title: str) -> Table:
    def cells(mase: float, wape: float, bias: float) -> list[str]:
        return [figure(mase, 3), percent(wape), percent(bias, "+")]

    figures = np.column_stack(accuracy)
    rows = [[name, *cells(*figures[at, :3]), *cells(*figures[at, 3:])] for name, at in positions.items()]
    return Table((noun, *_HEADER), rows, range(1, 7), title)
