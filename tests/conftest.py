import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real tables."""
    if "SAPWOOD_DATA" not in os.environ:
        pytest.skip("SAPWOOD_DATA does not name the folder of real tables")
    return Path(os.environ["SAPWOOD_DATA"])
