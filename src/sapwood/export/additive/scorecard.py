"""The scale of a scorecard, which turns log-odds into points."""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sapwood.model.fitted import FittedModel
from sapwood.runtime.errors import ExportError, SettingError

_LARGEST = 1e9  # of each setting, so that all points are exact in a spreadsheet


@dataclass(frozen=True)
class Scale:
    """A total of `points` means `odds` to 1 against the positive class, and each `pdo` more doubles them."""

    points: float
    odds: float
    pdo: float

    def of_effects(self, log_odds: Any) -> Any:
        return -self.pdo / math.log(2) * np.asarray(log_odds)

    def of_total(self, log_odds: Any) -> Any:
        return self.points + self.of_effects(log_odds + math.log(self.odds))


def checked_scale(points: Any, odds: Any, pdo: Any, spell: Callable[[str], str] = str) -> Scale | None:
    """`spell` gives a setting as the user would type it."""
    given = {"points": points, "odds": odds, "pdo": pdo}
    if all(value is None for value in given.values()):
        return None
    for name, value in given.items():
        if value is None:
            raise SettingError(
                "A scorecard needs points, odds and pdo together, such as 600, 50 and 20; "
                f"{spell(name)} is not given."
            )
        least = -_LARGEST if name == "points" else 0
        if (
            isinstance(value, bool)
            or not isinstance(value, numbers.Real)
            or not least < float(value) < _LARGEST
        ):
            raise SettingError(
                f"{spell(name)} must be a number between {least:,.0f} and {_LARGEST:,.0f}, not {value!r}."
            )
    return Scale(float(points), float(odds), float(pdo))


def weighting_shift(model: FittedModel) -> float:
    """How far class weights raised the positive class's log-odds above the real ones, unless calibrated."""
    weights, target = model.facts.class_weights, model.target
    if weights is None or target.calibration:
        return 0.0
    if len(weights) != 2 or not all(0 < weight < math.inf for weight in weights):
        raise ExportError(
            "A class had a weight of zero, so the model knows no real odds to turn into points."
        )
    return math.log(weights[target.positive] / weights[1 - target.positive])
