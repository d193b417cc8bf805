"""The tasks whose models give an order, not a value of the target."""

from typing import NamedTuple

from sapwood.metrics.order import OrderMetric
from sapwood.metrics.ranking import Ndcg
from sapwood.metrics.survival import HarrellC
from sapwood.table.target import OrderTaskName, Target


class OrderTask(NamedTuple):
    """`row_input` is the field of `Labels` that it needs, and the training fact that names its column."""

    name: OrderTaskName
    row_input: str
    metric: OrderMetric
    predicts: str


RANKING = OrderTask("ranking", "query", Ndcg(), "score")
SURVIVAL = OrderTask("survival", "event", HarrellC(), "risk")


def order_task(target: Target) -> OrderTask | None:
    return next((task for task in (RANKING, SURVIVAL) if task.name == target.order_task), None)
