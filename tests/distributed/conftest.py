import os
import time

import pytest

from sapwood.distributed.cluster import local_client
from tests.cli.conftest import sapwood  # noqa: F401
from tests.data.streaming.tables import mixed_table, write_parts


@pytest.fixture(scope="package")
def cluster():
    with local_client(1, n_threads=1) as client:
        yield client


@pytest.fixture
def workers(cluster):
    """The one client, with this many worker processes; they take seconds to start, so tests share them."""

    def scaled(count, or_more=False):
        if not or_more or len(cluster.cluster.worker_spec) < count:
            cluster.cluster.scale(count)
        for _ in range(1200):
            found = len(cluster.run(os.getpid, on_error="ignore"))
            if found == count or (or_more and found > count):
                return cluster
            time.sleep(0.1)
        raise TimeoutError(f"The cluster has {found} workers, not {count}.")

    return scaled


@pytest.fixture(scope="package")
def table():
    return mixed_table()


@pytest.fixture(scope="package")
def folder(table, tmp_path_factory):
    """Uneven parts, one of them empty."""
    folder = tmp_path_factory.mktemp("parts")
    write_parts(table, folder, [7, 900, 900, 2800])
    return folder
