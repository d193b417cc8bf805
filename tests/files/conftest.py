import warnings

import pytest

from sapwood.files import read_table
from sapwood.runtime.errors import SapwoodWarning


@pytest.fixture(autouse=True)
def unexpected_warnings_fail():
    with warnings.catch_warnings():
        warnings.simplefilter("error", SapwoodWarning)
        yield


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.fixture
def read(saved):
    return lambda content, name="table.csv", **options: read_table(saved(content, name), **options)


@pytest.fixture
def column(read):
    """Type some cells as one column of a file."""

    def typed(*cells, separator="\t", **options):
        lines = [f"x{separator}other", *(f'"{cell}"{separator}a' for cell in cells)]
        return read("\n".join(lines), **options)["x"]

    return typed
