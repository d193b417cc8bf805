"""Concatenating ensembles as threads finish them, so that a forest is never in memory twice."""

import threading
from dataclasses import replace

import numpy as np

from sapwood.model.trees.ensemble import Nodes, TreeEnsemble, concatenate, make_nodes

_SPARE_SHARE = 0.25  # untouched pages take no memory


class EnsembleJoiner:
    """Gives what `concatenate` would. It makes room for parts of about the first one's size."""

    def __init__(self, n_parts: int) -> None:
        self._n_parts, self._lock, self._nodes = n_parts, threading.Lock(), make_nodes(0)
        self._waiting: dict[int, TreeEnsemble] = {}
        self._placed: list[TreeEnsemble] = []  # without their nodes
        self._n_nodes = self._n_categories = self._n_values = 0

    def add(self, index: int, part: TreeEnsemble) -> None:
        """Any thread may add any part. The copying is done outside the lock."""
        copies = []
        with self._lock:
            self._waiting[index] = part
            if index == 0:
                self._nodes = make_nodes(int(len(part.nodes.feature) * self._n_parts * (1 + _SPARE_SHARE)))
            while (own := self._waiting.get(len(self._placed))) is not None:
                first, stop = self._n_nodes, self._n_nodes + len(own.nodes.feature)
                if stop > len(self._nodes.feature):
                    break
                place = Nodes(*(field[first:stop] for field in self._nodes))
                copies.append((own, place, self._n_categories, self._n_values))
                del self._waiting[len(self._placed)]
                trees = own.trees._replace(root=own.trees.root + first)
                self._placed.append(replace(own, nodes=make_nodes(0), trees=trees))
                self._n_nodes = stop
                self._n_categories += len(own.categories)
                self._n_values += len(own.values)
        for copy in copies:
            _copy_nodes(*copy)

    def joined(self) -> TreeEnsemble:
        """Once every part is added."""
        nodes = Nodes(*(field[: self._n_nodes] for field in self._nodes))
        placed = replace(concatenate(self._placed), nodes=nodes)
        rest = [self._waiting[index] for index in sorted(self._waiting)]
        return concatenate([placed, *rest]) if rest else placed


def _copy_nodes(part: TreeEnsemble, place: Nodes, first_category: int, first_value: int) -> None:
    for source, target in zip(part.nodes, place, strict=True):
        if source.view(np.uint8).any():  # `place` holds zeros
            target[:] = source
    if len(part.categories):
        place.set_start[:] = np.where(place.set_size > 0, place.set_start + first_category, 0)
    place.value_start[:] += first_value
