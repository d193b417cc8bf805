"""The verdict on a rare class, by ranking and profit: accuracy would favour never predicting it."""

from sapwood.explain.cells import percent
from sapwood.metrics.binary import Profit
from sapwood.report.decision_section import money
from sapwood.report.findings import Findings

_Z = 1.96
_RARE = 1 / 3
_LOW_RECALL = 0.5
_MISCALIBRATED = 1.25  # the ratio of predicted to observed rows of the rarer class, either way


def is_scored_by_ranking(found: Findings) -> bool:
    """Whether one of two classes is rare, or the user has said how to decide."""
    if found.threshold_curve is None or "auc" not in found.scores:
        return False
    share = float(found.threshold_curve.precision[-1])
    return min(share, 1 - share) < _RARE or found.target.threshold is not None or bool(found.target.payoff)


def ranking_verdict(found: Findings) -> tuple[str, str, str]:
    """The headline, the sentences on the threshold, and the outcome."""
    assert found.threshold_curve is not None
    scores, name, top = found.scores, f"“{found.positive_name}”", found.threshold_curve.deciles()[0]
    auc, recall, precision = scores["auc"], scores["recall"], scores["precision"]
    margin = _Z * (1 if auc.standard_error is None else auc.standard_error)
    outcome = "better" if auc.value > 0.5 + margin else "worse" if auc.value < 0.5 - margin else "unclear"
    found_first = _share(top.recall)
    headline = {
        "better": f"The model ranks {name} rows above the rest: its top 10% holds {found_first} of them.",
        "unclear": f"The model's ranking of {name} cannot be told from chance.",
        "worse": f"The model ranks {name} worse than chance.",
    }[outcome]
    text = f"At the threshold of {found.threshold:g} it "
    if found.outcomes.is_flagged.any():
        text += (
            f"finds {_share(recall.value)} of the {name} rows (recall), and {_share(precision.value)} of the "
            f"rows that it flags are {name} (precision), against {_share(precision.baseline)} of all rows."
        )
    else:
        text += "flags no row."
    doubtful = found.target.threshold is None and recall.value < _LOW_RECALL
    if profit := scores.get("profit"):
        flags_all = Profit(target=found.target).flags_all(found.baseline)
        text += (
            f" That makes a profit of {money(profit.value)}, against {money(profit.baseline)} for flagging "
        )
        text += "every row." if flags_all else "no row."
        doubtful = profit.value <= profit.baseline
    elif doubtful and outcome == "better":
        text += " It misses most of them: choose a lower threshold."
    return headline, text, "unclear" if doubtful and outcome == "better" else outcome


def calibration_cautions(found: Findings) -> list[str]:
    rows = found.outcomes
    said, seen = (found.labels.mean(own)[0] for own in (rows.probabilities, rows.is_positive))
    gap, error = found.labels.mean(rows.probabilities - rows.is_positive)
    low, high = sorted((said, seen) if seen <= 0.5 else (1 - said, 1 - seen))
    if not (abs(gap) > 3 * error and high > _MISCALIBRATED * low):
        return []
    return [
        f"The probabilities of “{found.positive_name}” average {_share(said)}, but {_share(seen)} of the "
        "rows are of that class. Calibrate them before you read them as chances; the ranking will not change."
    ]


def _share(value: float) -> str:
    return percent(round(value, 12))
