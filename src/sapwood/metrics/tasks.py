"""The tasks whose models give an order, not a value of the target. A model names its own in its notes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from sapwood.metrics.order import OrderMetric
from sapwood.metrics.ranking import Ndcg
from sapwood.metrics.survival import HarrellC


class OrderTask(NamedTuple):
    """`row_input` is the field of `Labels` that it needs, and the note that names that input's column."""

    name: str
    row_input: str
    metric: OrderMetric
    predicts: str


RANKING = OrderTask("ranking", "query", Ndcg(), "score")
SURVIVAL = OrderTask("survival", "event", HarrellC(), "risk")


def order_task(notes: Mapping[str, Any]) -> OrderTask | None:
    return next((task for task in (RANKING, SURVIVAL) if task.name == notes.get("task")), None)
