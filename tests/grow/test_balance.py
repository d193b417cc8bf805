"""Threads' shares cover the work, and come to follow the threads' speeds."""

import numpy as np
import pytest

from sapwood.grow.histogram import balance
from sapwood.grow.histogram.balance import equal_loads
from sapwood.runtime.compiler.jit import from_python

relieve, share_range = from_python(balance.relieve), from_python(balance.share_range)


def sizes(loads, n_threads, total):
    ranges = np.array([share_range(loads, thread, n_threads, total) for thread in range(n_threads)])
    assert (ranges[0, 0], ranges[-1, 1]) == (0, total)
    np.testing.assert_array_equal(ranges[1:, 0], ranges[:-1, 1])
    return ranges[:, 1] - ranges[:, 0]


def settle(loads, speeds):
    """The shares of a million rows after many phases, on cores of the given speeds."""
    for _ in range(100 * len(speeds)):
        slowest = np.argmax(sizes(loads, len(speeds), 10**6) / speeds)
        relieve(loads, slowest, len(speeds))
    return sizes(loads, len(speeds), 10**6)


@pytest.mark.parametrize("speeds", [(1, 1), (2, 1), (1, 3, 2), (2, 1) * 8], ids=str)
def test_shares_follow_speeds_and_recover_when_they_change(speeds):
    loads = equal_loads(16)
    for own in (np.array(speeds), np.array(speeds[::-1])):
        assert max(settle(loads, own) / own) < 1.05 * 10**6 / own.sum()


def test_a_stalled_thread_keeps_a_quarter_of_the_largest_share():
    assert settle(equal_loads(2), np.array([1000, 1])).tolist() == [800_000, 200_000]
