"""How well a ranker or a survival model orders the rows: NDCG by depth, or survival by risk."""

import numpy as np

from sapwood.data.labels import Labels
from sapwood.metrics.ranking import Ndcg, queries_of
from sapwood.metrics.survival import risk_sets_of
from sapwood.plots.axes import number_axis, share_axis
from sapwood.plots.inline import Chart, Series
from sapwood.report.findings import Findings

_MAX_DEPTH, _MAX_STEPS = 20, 200
_RISK_GROUPS = ("Lowest risks", "Middle", "Highest risks")


def order_charts(found: Findings) -> list[Chart]:
    labels = found.labels.first
    draw = _survival_by_risk if labels.query is None else _ndcg_by_depth
    return [draw(labels, found.predictions)]


def _ndcg_by_depth(labels: Labels, scores: np.ndarray) -> Chart:
    depths = np.arange(1, min(queries_of(labels).sizes.max(), _MAX_DEPTH) + 1)
    ours, random = (
        np.array([Ndcg(depth=depth)(labels, own) for depth in depths.tolist()])
        for own in (scores, np.zeros_like(scores))
    )
    return Chart(
        "NDCG by depth",
        "The relevance in each query's first rows, as a share of the best that is possible.",
        number_axis("Rows from the top", [0, max(len(depths), 5)]),
        number_axis("NDCG", [0, 1]),
        [Series(depths, ours, "line", 0, "Model"), Series(depths, random, "line", 1, "Random order")],
    )


def _survival_by_risk(labels: Labels, risks: np.ndarray) -> Chart:
    groups, curves = np.searchsorted(np.quantile(risks, [1 / 3, 2 / 3]), risks[:, 0]), []
    for group in np.unique(groups).tolist():
        own = labels.take(groups == group)
        sets = risk_sets_of(own)
        assert own.weight is not None
        survival = (1 - sets.events / sets.totals(own.weight)).cumprod()
        shown = np.linspace(0, len(survival) - 1, min(len(survival), _MAX_STEPS)).round().astype(int)
        times, levels = np.r_[0, sets.times[shown], own.y.max()], np.r_[1, survival[shown]]
        curves.append(Series(times.repeat(2)[1:-1], levels.repeat(2), "line", group, _RISK_GROUPS[group]))
    return Chart(
        "Survival by predicted risk",
        "Kaplan-Meier curves for each third of the rows. The further apart, the more the risk tells.",
        number_axis("Time", [0, labels.y.max()]),
        share_axis("Without the event"),
        curves,
    )
