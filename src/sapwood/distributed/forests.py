"""Growing a forest's trees on workers, each of which gets the whole encoded table."""

from collections.abc import Sequence
from concurrent.futures import CancelledError
from typing import Any

from sapwood.data.dataset import Dataset
from sapwood.distributed.cluster import Cluster, repeated_deaths
from sapwood.learn.trees.bags import Bag
from sapwood.learn.trees.forest import Forest, ForestParams, fit_forest, join_forests
from sapwood.runtime import progress
from sapwood.runtime.threads import row_ranges

_TASKS_A_THREAD = 3  # each ranks the table anew, but with fewer the slowest would keep all waiting
_MAX_SENDINGS = 4


def grow_on(
    cluster: Cluster, dataset: Dataset, settings: ForestParams, bags: Sequence[Bag], _: int
) -> Forest:
    """What `fit_forest` gives."""
    size = -(-len(bags) // (_TASKS_A_THREAD * sum(cluster.workers().values())))
    ranges, client = row_ranges(len(bags), size), cluster.client
    grown: list[Forest] = []
    for _ in range(_MAX_SENDINGS):
        try:
            table = cluster.wait(
                lambda: client.scatter([dataset], hash=False, asynchronous=True), cluster.workers
            )[0]
            shares = [_Share(settings, bags[start:stop]) for start, stop in ranges[len(grown) :]]
            futures = [client.submit(share, table, pure=False) for share in shares]
            while futures:
                grown.append(cluster.result(futures.pop(0)))
                progress.report("Growing trees", ranges[len(grown) - 1][1], len(bags))
            return join_forests(grown)
        except (CancelledError, OSError):  # Dask cannot make again a table that was sent to it
            cluster.workers()
    raise repeated_deaths()


class _Share:
    def __init__(self, settings: ForestParams, bags: Sequence[Bag]) -> None:
        self._settings, self._bags = settings, bags

    def __call__(self, dataset: Any) -> Forest:
        return fit_forest(dataset, self._settings, self._bags, 1)
