"""The section on deciding between two classes: the threshold's slider, its curves and the gains table."""

import json
from typing import NamedTuple

import numpy as np

from sapwood.explain.cells import rounded
from sapwood.metrics.thresholds import ThresholdCurve
from sapwood.plots.axes import number_axis, share_axis
from sapwood.plots.inline import Chart, Marker, Series, guide
from sapwood.report.findings import Findings
from sapwood.report.quality import calibration_chart

_STEPS, _FINE_STEPS = 1000, 10_000
_VERY_RARE = 0.01  # a class whose useful thresholds need the fine steps


class DecisionSection(NamedTuple):
    """`lines` has each actual class's name and its counts by predicted class; `data` is for slider.js."""

    lines: list[tuple[str, list[float]]]
    readings: list[tuple[str, str, str]]
    step: float
    data: str
    charts: list[Chart]
    gains: list[list[str]]


def decision_section(found: Findings) -> DecisionSection | None:
    if (curve := found.threshold_curve) is None:
        return None
    rows, weights = found.outcomes, found.labels.weights / found.labels.weights.mean()
    names = [*found.classes, "any other"][: 2 + (found.y < 0).any()]
    members = [found.y == code for code in (0, 1, -1)[: len(names)]]
    counts = [np.bincount(rows.predicted[own], weights[own], 2).tolist() for own in members]

    n_steps = _FINE_STEPS if curve.precision[-1] < _VERY_RARE else _STEPS
    last_step = np.searchsorted(np.arange(n_steps + 1) / n_steps, rows.probabilities, "right") - 1
    steps, ranks = np.unique(np.append(last_step, n_steps), return_inverse=True)
    flagged = [np.bincount(ranks[:-1], weights * own, len(steps))[::-1].cumsum()[::-1] for own in members]
    data = {
        "positive": found.target.positive,
        "payoff": [amount * found.mean_weight for amount in found.target.payoff],
        "threshold": found.threshold,
        "own": [own[found.target.positive] for own in counts],
        "thresholds": (steps / n_steps).tolist(),
        "flagged": np.round(flagged, 4).T.tolist(),
    }

    true, false = (found.weights @ (rows.is_flagged & own) for own in (rows.is_positive, ~rows.is_positive))
    now = {
        "threshold": found.threshold,
        "flagged": (true + false) / found.weights.sum(),
        "recall": true / curve.true[-1],
        "precision": true / (true + false) if true + false else np.nan,
        "alarms": false / curve.false[-1],
    }
    labels = {
        "flagged": "Rows flagged",
        "recall": "Recall",
        "precision": "Precision",
        "alarms": "False positive rate",
    }
    readings = [
        (key, label, "\N{EN DASH}" if np.isnan(now[key]) else f"{now[key]:.1%}")
        for key, label in labels.items()
    ]
    if found.target.payoff:
        gain, cost = found.target.payoff
        readings.append(("profit", "Profit", money(gain * true - cost * false)))
    return DecisionSection(
        list(zip(names, counts, strict=True)),
        readings,
        1 / n_steps,
        json.dumps(data, separators=(",", ":")),
        _charts(found, curve, now),
        _gains(found, curve),
    )


def money(amount: float) -> str:
    return f"{amount:z,.0f}" if abs(amount) >= 100 else f"{amount:z.2f}"


def _charts(found: Findings, curve: ThresholdCurve, now: dict[str, float]) -> list[Chart]:
    def marker(x: str, y: str = "") -> Marker:
        return Marker(x, y, now[x], now.get(y, 0))

    subject, share, scores = f"“{found.positive_name}”", float(curve.precision[-1]), found.scores
    recall, alarms, diagonal = curve.recall, curve.false_positive_rate, guide([0, 1], [0, 1])

    def by_threshold(values: np.ndarray, colour: int = 0, name: str = "") -> Series:
        edges = np.concatenate([[1], np.repeat(curve.thresholds[1:], 2), [0]])
        return Series(edges, np.repeat(values, 2), "line", colour, name)

    thresholds, widest = number_axis("Threshold", [0, 1]), int(np.abs(recall - alarms)[1:].argmax()) + 1
    if found.target.payoff:
        profits = curve.profit(*found.target.payoff)
        gain, cost = found.target.payoff
        caption = (
            f"At +{gain:,.15g} for a true positive and \N{MINUS SIGN}{cost:,.15g} for a false one. "
            f"With hindsight, the best threshold makes {money(profits.max())} on these rows."
        )
        lines = [guide([0, 1], [0, 0]), by_threshold(profits)]
        trade = Chart(
            "Profit", caption, thresholds, number_axis("Profit", profits), lines, marker("threshold")
        )
    else:
        precision = np.append(np.nan, curve.precision[1:])
        lines = [by_threshold(recall, 0, "Recall"), by_threshold(precision, 2, "Precision")]
        caption = "A lower threshold finds more, and is right less often."
        trade = Chart("By threshold", caption, thresholds, share_axis("Share"), lines, marker("threshold"))
    average = f"{found.positive_name} (average precision {scores['average_precision'].value:.3f})"
    area = f"{found.positive_name} (AUC {scores['auc'].value:.3f})" if "auc" in scores else ""
    return [
        trade,
        Chart(
            "Precision and recall",
            f"How often a prediction of {subject} is right, as more of it is found. The dashes are guessing.",
            share_axis("Recall"),
            share_axis("Precision"),
            [
                guide([0, 1], [share, share]),
                Series(np.repeat(recall, 2)[1:-1], np.repeat(curve.precision[1:], 2), name=average),
            ],
            marker("recall", "precision"),
        ),
        Chart(
            "Gains",
            f"How much of {subject} is found by acting on the highest-ranked rows. The dashes are guessing.",
            share_axis("Rows flagged"),
            share_axis("Recall"),
            [diagonal, Series(curve.flagged, recall)],
            marker("flagged", "recall"),
        ),
        Chart(
            "ROC",
            f"How much of {subject} is found, against false alarms among the rest.",
            share_axis("False positive rate"),
            share_axis("True positive rate"),
            [diagonal, Series(alarms, recall, name=area)],
            marker("alarms", "recall"),
        ),
        Chart(
            "Kolmogorov\N{EN DASH}Smirnov",
            f"The gap between the classes is widest, {scores['ks'].value:.3f}, at the dashes.",
            thresholds,
            share_axis("Share of the class flagged"),
            [
                guide([curve.thresholds[widest]] * 2, [alarms[widest], recall[widest]]),
                by_threshold(recall, 0, found.positive_name),
                by_threshold(alarms, 2, found.classes[1 - found.target.positive]),
            ],
            marker("threshold"),
        ),
        calibration_chart(found, marker("threshold")),
    ]


def _gains(found: Findings, curve: ThresholdCurve) -> list[list[str]]:
    lines = []
    for own in curve.deciles():
        shares = (f"{share:.1%}" for share in (own.rate, own.precision, own.recall))
        lines.append([f"{own.share:.0%}", rounded(own.probability), *shares, f"{own.lift:.2f}"])
        if found.target.payoff:
            profit = np.interp(own.share, curve.flagged, curve.profit(*found.target.payoff))
            lines[-1].append(money(float(profit)))
    return lines
