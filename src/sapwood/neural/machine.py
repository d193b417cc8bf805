"""Where networks run: the device, and Sapwood's threads in place of torch's own.

Torch computes on one thread, and the pool shares out pieces whose bounds follow from the data alone. So a
model does not depend on `n_jobs`, and a forked child never waits for OpenMP threads that it lacks.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import torch

from sapwood.runtime.errors import SettingError
from sapwood.runtime.threads import thread_map

Item = TypeVar("Item")
Result = TypeVar("Result")

# For each thread that is inside `one_torch_thread`, the count from before the first of them came.
_found_counts: dict[int, int] = {}


def choose_device(name: Any) -> torch.device:
    if isinstance(name, str) and name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        torch.zeros(1, device=torch.device(name)).cpu()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        cause = str(error).splitlines()[0][:120]
        raise SettingError(f"device={name!r} cannot be used ({cause}); try 'auto' or 'cpu'.") from None
    return torch.device(name)


@contextmanager
def one_torch_thread() -> Iterator[None]:
    caller = threading.get_ident()
    if caller in _found_counts:
        yield
        return
    _found_counts[caller] = max([torch.get_num_threads(), *_found_counts.values()])
    try:
        torch.set_num_threads(1)
        yield
    finally:
        torch.set_num_threads(_found_counts[caller])
        del _found_counts[caller]


def spread(
    function: Callable[[Item], Result], items: Iterable[Item], n_threads: int, *, learning: bool = False
) -> list[Result]:
    """`function` of each item on the pool, with gradients only if `learning`."""

    def run(item: Item) -> Result:
        if torch.get_num_threads() != 1:
            torch.set_num_threads(1)
        with torch.set_grad_enabled(learning):
            return function(item)

    with one_torch_thread():
        return thread_map(run, items, n_threads)


def pieces_of(sizes: np.ndarray, most: int) -> list[np.ndarray]:
    """Positions in runs of like size, each run within `most` once padded to its largest, or of one row."""
    order = np.argsort(-sizes, kind="stable")
    pieces, start = [], 0
    while start < len(order):
        left = len(order) - start
        n_pieces = -(-left // max(most // int(sizes[order[start]]), 1))
        pieces.append(order[start : start - (-left // n_pieces)])
        start += len(pieces[-1])
    return pieces


def by_rows(
    function: Callable[[np.ndarray], torch.Tensor], sizes: np.ndarray, most: int, n_threads: int
) -> np.ndarray:
    """`function` of the positions of all rows, a piece at a time."""
    first, *others = pieces_of(sizes, most) or [np.arange(0)]
    found = spread(function, [first], 1)[0].cpu().numpy()
    results = np.empty((len(sizes), *found.shape[1:]), found.dtype)
    results[first] = found

    def fill(rows: np.ndarray) -> None:
        results[rows] = function(rows).cpu().numpy()

    spread(fill, others, n_threads)
    return results
