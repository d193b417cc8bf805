"""The price of readability: an additive model's held-out scores beside default boosting's."""

from collections.abc import Mapping
from typing import NamedTuple

from sapwood.metrics.comparison import PairedScore, deciding_metrics, verdict_by
from sapwood.metrics.titles import metric_title
from sapwood.model.additive.calibrated import has_weighted_odds
from sapwood.model.fitted import FittedModel
from sapwood.runtime.display import Table, figure, with_error

# The others depend on a threshold, or repeat these.
_SHOWN = ("auc", "log_loss", "accuracy", "profit", "rmse", "mae", "r2", "pinball_loss")
_VERDICTS = {"better": "better", "worse": "worse", "undecided": "within chance"}
_HEADLINES = {
    "better": "Readability costs nothing here: this model beats default boosting",
    "worse": "Readability has a price here: default boosting does better",
    "undecided": "On these rows, the difference from default boosting is within chance",
}
_NOT_MEASURED = (
    "Default boosting's score is not set beside this one, since that needs the training rows. The report of "
    "sapwood train --model additive --report has both, and sapwood compare scores any two models on one file."
)


class Price(NamedTuple):
    sentence: str
    table: Table | None = None


def price_of(scores: Mapping[str, PairedScore] | None, model: FittedModel) -> Price:
    """In `scores`, default boosting is the champion."""
    if not scores:
        return Price(_NOT_MEASURED)
    note = (
        "Boosting learned from the same rows with the same loss, and was scored on the same held-out rows. "
        "± is the standard error of the paired difference."
    )
    if "auc" in scores and has_weighted_odds(model):  # or the model that heeds the weights less would win
        scores = {name: score for name, score in scores.items() if name in ("auc", "profit")}
        note += " Log-loss and accuracy are left out, since the class weights distort them."
    deciding = deciding_metrics(list(scores))
    verdict, name = verdict_by(dict(scores), deciding)
    main = scores[name]
    figures = (
        f"{metric_title(name)} {figure(main.challenger)}, against default boosting's {figure(main.champion)}"
    )
    rows = [
        (
            metric_title(name),
            figure(score.challenger),
            figure(score.champion),
            with_error(score.difference.value, score.difference.standard_error, "+"),
            _VERDICTS[verdict if verdict == "undecided" and name in deciding else score.verdict()],
        )
        for name, score in scores.items()
        if name in _SHOWN or name.endswith("_deviance")
    ]
    header = ("", "This model", "Default boosting", "Difference", "")
    return Price(f"{_HEADLINES[verdict]} ({figures}).", Table(header, rows, (1, 2, 3), note=note))
