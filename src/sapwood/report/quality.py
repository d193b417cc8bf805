"""How predictions compare with the labels: confusion, ROC, precision and calibration, or residuals."""

from typing import NamedTuple

import numpy as np
from sklearn.metrics import auc, precision_recall_curve, roc_curve

from sapwood.explain.cells import percent, rounded
from sapwood.explain.probe import sample_of
from sapwood.metrics.binary import binned_means
from sapwood.plots.axes import number_axis, share_axis
from sapwood.plots.inline import Chart, Marker, Series, guide
from sapwood.report.findings import Findings

N_COLOURS = 8

_MAX_CLASSES_IN_TABLE, _MAX_CURVES = 12, 6
_MAX_DOTS = 1000


class Confusion(NamedTuple):
    """True classes x predicted classes. `shares` are of each line's total."""

    names: list[str]
    counts: list[list[str]]
    shares: np.ndarray


def confusion_of(found: Findings) -> Confusion:
    predicted = found.predicted_codes
    shown = np.sort(_most_frequent(np.append(found.y, predicted), _MAX_CLASSES_IN_TABLE))
    line = np.full(len(found.classes) + 1, len(shown))
    line[shown] = np.arange(len(shown))
    totals = np.zeros((len(shown) + 1, len(shown) + 1))
    np.add.at(totals, (line[found.y], line[predicted]), found.labels.weights / found.labels.weights.mean())
    names = [found.classes[code] for code in shown]
    if totals[-1].any() or totals[:, -1].any():
        names.append("any other")
    totals = totals[: len(names), : len(names)]
    counts = [[f"{total:,.0f}" for total in own] for own in totals]
    if len(names) > len(shown):  # the corner would mix hits and misses
        counts[-1][-1], totals[-1, -1] = "", 0
    return Confusion(names, counts, totals / np.maximum(totals.sum(axis=1, keepdims=True), 1e-300))


def colours_for(found: Findings, classes: np.ndarray) -> list[int]:
    """A class keeps its colour in every chart, where there are enough colours."""
    return list(classes.tolist() if len(found.classes) <= N_COLOURS else range(len(classes)))


def class_charts(found: Findings) -> list[Chart]:
    """Each class against the rest. Two classes that both occur have a section of their own."""
    weights, shown = found.labels.weights, np.sort(_most_frequent(found.y, _MAX_CURVES))
    rocs, recalls = [], []
    for code, colour in zip(shown, colours_for(found, shown), strict=True):
        is_own, probabilities, name = found.y == code, found.predictions[:, code], found.classes[code]
        if is_own.all() or not is_own.any():
            continue
        false, true, _ = roc_curve(is_own, probabilities, sample_weight=weights)
        rocs.append(Series(false, true, "line", colour, f"{name} (AUC {auc(false, true):.3f})"))
        precision, recall, _ = precision_recall_curve(is_own, probabilities, sample_weight=weights)
        average = -np.diff(recall) @ precision[:-1]
        steps = np.repeat(recall, 2)[1:-1], np.repeat(precision[:-1], 2)
        recalls.append(Series(*steps, "line", colour, f"{name} (average precision {average:.3f})"))
    if not rocs:
        return [calibration_chart(found)]
    subject = "each class" if len(shown) == len(found.classes) else "each of the most frequent classes"
    return [
        Chart(
            "ROC",
            f"How much of {subject} is found, against false alarms among the rest. The dashes are guessing.",
            share_axis("False positive rate"),
            share_axis("True positive rate"),
            [guide([0, 1], [0, 1]), *rocs],
        ),
        Chart(
            "Precision and recall",
            f"How often a prediction of {subject} is right, as more of it is found.",
            share_axis("Recall"),
            share_axis("Precision"),
            recalls,
        ),
        calibration_chart(found),
    ]


def calibration_chart(found: Findings, marker: Marker | None = None) -> Chart:
    if len(found.classes) == 2:
        subject, probabilities, happened = (
            f"“{found.positive_name}”",
            found.outcomes.probabilities,
            found.outcomes.is_positive,
        )
    else:
        subject, probabilities, happened = (
            "the predicted class",
            found.predictions.max(axis=1),
            found.errors == 0,
        )
    predicted, observed = binned_means(probabilities, happened, found.labels.weights)
    return Chart(
        "Calibration",
        f"The predicted probability of {subject}, against its frequency. The dashes are ideal.",
        share_axis("Predicted probability"),
        share_axis("Observed frequency"),
        [guide([0, 1], [0, 1]), Series(predicted, observed), Series(predicted, observed, "dots")],
        marker,
    )


def residual_charts(found: Findings) -> list[Chart]:
    predicted, shown = found.predictions[:, 0], sample_of(len(found.y), _MAX_DOTS)
    residuals = found.y - predicted
    ends = [
        min(found.y[shown].min(), predicted[shown].min()),
        max(found.y[shown].max(), predicted[shown].max()),
    ]
    sampled = f" A sample of {len(shown):,} rows is drawn." if len(shown) < len(predicted) else ""
    middles, biases = binned_means(predicted, residuals, found.labels.weights)
    across = number_axis("Predicted", predicted[shown], middles)
    low, high = np.quantile(residuals, [0.05, 0.95], weights=found.labels.weights, method="inverted_cdf")
    charts = [
        Chart(
            "Actual against predicted",
            f"Perfect predictions would lie on the dashes.{sampled}",
            number_axis("Predicted", ends),
            number_axis("Actual", ends),
            [Series(predicted[shown], found.y[shown], "cloud"), guide(ends, ends)],
        ),
        Chart(
            "Residuals",
            f"Nine in ten lie between {rounded(low, high - low, '+')} and {rounded(high, high - low, '+')}. "
            "Where the line of averages leaves the dashes, the model is biased.",
            across,
            number_axis("Actual minus predicted", residuals[shown], biases, [0]),
            [
                Series(predicted[shown], residuals[shown], "cloud"),
                guide([across.low, across.high], [0, 0]),
                Series(middles, biases, "line", 1),
            ],
        ),
    ]
    return [*charts, _coverage(found)] if found.intervals else charts


def _coverage(found: Findings) -> Chart:
    asked, bounds = np.array(list(found.intervals)), list(found.intervals.values())
    held = np.array([found.labels.mean(found.is_covered(coverage))[0] for coverage in found.intervals])
    usual = int(np.abs(asked - 0.9).argmin())
    width = found.labels.mean(bounds[usual][:, 1] - bounds[usual][:, 0])[0]
    ends = [min(asked.min(), held.min()), 1]
    return Chart(
        "Interval coverage",
        f"The {percent(asked[usual])} intervals held {percent(round(held[usual], 12))} of the true values, "
        f"and were {rounded(width)} wide on average.",
        number_axis("Coverage asked for", ends, as_percent=True),
        number_axis("True values inside", ends, as_percent=True),
        [guide(ends, ends), Series(asked, held), Series(asked, held, "dots")],
    )


def _most_frequent(codes: np.ndarray, limit: int) -> np.ndarray:
    counts = np.bincount(codes[codes >= 0])
    return np.argsort(-counts, kind="stable")[: min(limit, np.count_nonzero(counts))]
