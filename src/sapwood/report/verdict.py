"""The report's first lines: the scores, their confidence intervals, and how they were validated."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sapwood.explain.cells import percent, rounded
from sapwood.metrics.evaluation import Score, deviance_score, order_scores, regression_scores
from sapwood.metrics.folds import widened
from sapwood.metrics.tasks import OrderTask
from sapwood.report.coverage import interval_cautions
from sapwood.report.decision_section import money
from sapwood.report.findings import UNNAMED, Findings
from sapwood.report.rare_class import calibration_cautions, is_scored_by_ranking, ranking_verdict
from sapwood.runtime.errors import counted

_Z = 1.96
_FEW_ROWS = 100
_MEANINGS = {
    "accuracy": ("Accuracy", "Share of rows predicted correctly"),
    "log_loss": ("Log-loss", "The probabilities' error; 0 is perfect"),
    "auc": ("AUC", "How well it ranks rows; 1 is perfect"),
    "average_precision": ("Average precision", "Precision, averaged over all recalls"),
    "ks": ("KS", "Widest gap between the classes"),
    "recall": ("Recall", "Share of the positive rows that it finds"),
    "precision": ("Precision", "Share of its flags that are right"),
    "f1": ("F1", "Precision and recall in one; 1 is perfect"),
    "profit": ("Profit", "Gains less costs, over the scored rows"),
    "brier": ("Brier score", "The probabilities' squared error"),
    "mae": ("Mean absolute error", "The average miss"),
    "rmse": ("Root mean squared error", "Counts large misses more"),
    "ndcg_at_10": ("NDCG@10", "Relevance in each query's first ten rows; 1 is perfect"),
    "harrell_c": ("Harrell's C", "Share of pairs in which the sooner event has the higher risk"),
    "r2": ("R²", "Variance explained; 1 is perfect"),
    **{
        f"{name}_deviance": (f"{name.title()} deviance", "The loss that was fitted; 0 is perfect")
        for name in ("poisson", "gamma", "tweedie")
    },
}
_SHARES = ("accuracy", "recall", "precision")
_CLAIMS = {
    True: ", which were declared held out from training.",
    False: ", which it was trained on.",
    None: ".",
}


class MetricCard(NamedTuple):
    name: str
    meaning: str
    value: str
    interval: str
    baseline: str


@dataclass(frozen=True)
class Verdict:
    """`outcome` is "better", "unclear" or "worse", against the constant baseline."""

    headline: str
    comparison: str
    outcome: str
    cards: list[MetricCard]
    validation: str
    cautions: list[str]
    others: tuple[MetricCard, ...] = ()


def verdict_of(found: Findings) -> Verdict:
    y, weights, groups, baseline = found.y, found.labels.weights, found.labels.groups, found.baseline
    units, name = weights if groups is None else np.bincount(groups, weights), found.target_name
    n_effective = units.sum() ** 2 / (units @ units)
    name = name if name == UNNAMED else f"“{name}”"
    if found.labels.task is not None:
        return _verdict_by_order(found, found.labels.task, name)
    if is_scored_by_ranking(found):
        return _verdict_by_ranking(found, n_effective)
    if found.classes:
        scores = [found.scores[name] for name in ("accuracy", "log_loss", "auc") if name in found.scores]
        cards = [_card(found, score, n_effective) for score in scores]
        headline = f"The model predicts {name} correctly in {cards[0].value} of rows."
        comparison = (
            f"Always answering “{found.classes[np.argmax(baseline)]}” would be right in {cards[0].baseline}."
        )
        guess = np.array(baseline)
    else:
        scores = regression_scores(found.labels.first, found.predictions[:, 0], baseline, groups)
        cards = [_card(found, score, n_effective) for score in (scores[1], scores[0], *scores[2:])]
        headline = f"The model's predictions of {name} miss by {cards[0].value} on average."
        comparison = f"Always answering {found.amount(baseline[1])} would miss by {cards[0].baseline}."
        guess = np.array(baseline[:1])
    losses = found.labels.losses(found.predictions)
    by_loss = _compare(found, found.labels.losses(np.tile(guess, (len(y), 1))) - losses)
    plain_errors = y != guess.argmax() if found.classes else np.abs(y - baseline[1])
    by_error = _compare(found, plain_errors - found.errors)
    comparison += " " + _conclusion(by_error, by_loss, bool(found.classes))
    outcome = by_error if by_error == by_loss else "unclear"
    labels, predicted = found.labels.first, found.predictions[:, 0]
    if deviance := deviance_score(found.model, found.probe.table, labels, predicted, baseline[0], groups):
        # Where most targets are 0, always answering 0 misses least, so the verdict uses the deviance.
        card, outcome = _card(found, deviance[0], n_effective), _compare(found, deviance[1])
        constant = "rate" if found.probe.schema.offsets else "prediction"
        headline = f"The model predicts {name} with a {card.name} of {card.value}."
        comparison = f"That compares with {card.baseline} for a constant {constant}. "
        comparison += _conclusion(outcome, outcome, False)
        cards.insert(0, card)
    return Verdict(headline, comparison, outcome, cards, _validation(found), _cautions(found, scores))


def _verdict_by_ranking(found: Findings, n_effective: float) -> Verdict:
    cards = {name: _card(found, own, n_effective) for name, own in found.scores.items() if name in _MEANINGS}
    first = ("recall", "precision", "profit" if "profit" in cards else "f1", "auc", "average_precision", "ks")
    shown = [cards.pop(name) for name in first]
    cautions = _cautions(found, list(found.scores.values())) + calibration_cautions(found)
    return Verdict(*ranking_verdict(found), shown, _validation(found), cautions, tuple(cards.values()))


def _verdict_by_order(found: Findings, task: OrderTask, name: str) -> Verdict:
    [score] = order_scores(task, found.labels.first, found.predictions[:, 0], found.labels.groups)
    gain, card = score.value - score.baseline, _card(found, score, 0)
    margin = math.inf if score.standard_error is None else _Z * score.standard_error + 1e-9
    outcome = "better" if gain > margin else "worse" if gain < -margin else "unclear"
    headline = f"The model orders the rows by {name} with {card.name} of {card.value}."
    comparison = f"A random order would score {card.baseline}. {_conclusion(outcome, outcome, False)}"
    return Verdict(headline, comparison, outcome, [card], _validation(found), _cautions(found, [score]))


def _compare(found: Findings, gains: np.ndarray) -> str:
    gain, error = found.labels.mean(gains)
    margin = _Z * error + 1e-9 * np.abs(gains).max()
    return "better" if gain > margin else "worse" if gain < -margin else "unclear"


def _conclusion(by_error: str, by_loss: str, classifies: bool) -> str:
    if by_error == by_loss == "better":
        return "The model is clearly better than that."
    if by_error == "better":
        weak = "its probabilities are" if classifies else "once large misses count more, it is"
        return f"The model is better than that, but {weak} not clearly better than a guess."
    plain = "worse than that" if by_error == "worse" else "not clearly better than that"
    if by_loss == "better":
        strong = "its probabilities do tell rows apart" if classifies else "it makes fewer large misses"
        return f"The model is {plain}, though {strong}."
    return f"The model is {plain}."


def _card(found: Findings, score: Score, n_effective: float) -> MetricCard:
    """For a score of the findings' own rows."""
    return _card_as_given(score if found.provenance.cross_validated is None else widened(score), n_effective)


def _card_as_given(score: Score, n_effective: float) -> MetricCard:
    def text(value: float) -> str:
        if score.name in _SHARES:
            return percent(round(value, 12))
        if score.name == "profit":
            return money(value)
        scale = 0.1 if score.name in ("auc", "ndcg_at_10", "harrell_c", "r2") else max(value, score.value)
        return rounded(value, scale) if value else "0"

    low = high = score.value
    if score.name == "accuracy" or (score.name in _SHARES and score.standard_error):
        # Wilson's interval, which still has a width where no row is wrong
        if score.standard_error:
            n_effective = score.value * (1 - score.value) / score.standard_error**2
        extra = _Z**2 / n_effective
        half = math.sqrt(extra * max(score.value * (1 - score.value), 0) + extra**2 / 4)
        low, high = ((score.value + extra / 2 + side * half) / (1 + extra) for side in (-1, 1))
    elif score.standard_error:
        low, high = score.value - _Z * score.standard_error, score.value + _Z * score.standard_error
        low = low if score.name in ("r2", "profit") else max(low, 0)
        high = min(high, 1) if score.higher_is_better and score.name != "profit" else high
    interval = f"{text(low)} to {text(high)}" if low < high else ""
    return MetricCard(*_MEANINGS[score.name], text(score.value), interval, text(score.baseline))


def _validation(found: Findings) -> str:
    source, rows = found.provenance, counted(len(found.y), "row")
    if source.cross_validated is not None:
        text = (
            f"Scored on {rows} by cross-validation ({source.split}), so each was predicted by a model that "
            "never saw it. The scores, errors and importances below come from those models; the rest "
            "describes the saved model, which was fitted on all rows."
        )
    elif source.n_learned is not None:
        text = f"Scored on {rows} that the model never saw ({source.split}). Everything below describes "
        others = f"fitted on the other {source.n_learned:,}"
        if source.is_kept:
            text += f"the saved model, which was {others}."
        else:
            text += f"that trial model, {others}. The saved model was then fitted on all rows."
    else:
        text = f"Scored on the {rows} " + ("given" if source.file is None else f"of {source.file}")
        text += _CLAIMS[source.held_out]
    if np.ptp(found.labels.weights):
        text += " Rows count by their weights."
    if source.groups is not None:
        text += " The intervals allow for rows of one group being alike."
    if not source.baseline and found.labels.task is None:
        text += " The baseline comes from these same rows."
    return text


def _entity_cautions(found: Findings) -> list[str]:
    if (entities := found.provenance.new_entities) is None:
        return []
    text = f"These scores are for known values of “{entities.column}”, which training saw too. "
    if entities.known and entities.new:
        known, new = (_card_as_given(score, len(found.y)) for score in (entities.known, entities.new))
        interval = f" (95% interval {new.interval})" if new.interval else ""
        text += (
            f"{known.name} is {known.value} on known ones; on new ones, {new.name} is {new.value}{interval}. "
        )
    else:
        text += "New ones are harder to predict. "
    return [f"{text}If the model is meant for new ones, train it with {entities.remedy}."]


def _cautions(found: Findings, scores: list[Score]) -> list[str]:
    cautions, by_name = _entity_cautions(found), {score.name: score.value for score in scores}
    cautions += interval_cautions(found)
    if found.provenance.held_out is None:
        cautions.append(
            "Sapwood cannot tell whether the model was trained on these rows. "
            "If it was, the scores are too optimistic."
        )
    elif not found.provenance.held_out:
        cautions.append("Scores on training rows are too optimistic. Expect worse scores on new rows.")
    if len(found.y) < _FEW_ROWS:
        cautions.append(f"With only {counted(len(found.y), 'row')} to score, the figures are rough.")
    if unknown := int(np.sum(found.y < 0)) * bool(found.classes):
        cautions.append(
            f"A class that the model does not know occurs in {counted(unknown, 'row')}, counted as wrong."
        )
    if found.quantile is not None:
        cautions.append(
            f"The model aims at the {percent(found.quantile)} quantile, not at the smallest average miss."
        )
    rises = np.maximum(found.importance.values, 0)
    if max(by_name.get("accuracy", 0), by_name.get("r2", 0)) > 0.995 and rises.max() > 0.95 * rises.sum():
        cautions.append(
            f"The column {found.importance.columns[rises.argmax()]} predicts the target almost perfectly. "
            "Check for leakage: it must be known at prediction time."
        )
    return cautions
