import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # MLflow reads it on import

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

MAY_SKIP = ("gpu", "other_os")  # the marks of tests that CI's machine cannot run


def pytest_configure(config):
    config.addinivalue_line("markers", "other_os: needs another operating system than Linux, and skips on it")


def pytest_collection_modifyitems(items):
    """Sapwood claims no support for the array API, whose check scikit-learn lists and then skips."""
    items[:] = [item for item in items if "check_array_api_input" not in item.name]


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    report = yield
    return report if any(map(item.get_closest_marker, MAY_SKIP)) else failed_if_skipped(report)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return failed_if_skipped((yield))


def failed_if_skipped(report):
    """Under .ci/run, an absent peer, program or table must not pass for agreement with it."""
    if os.environ.get("SAPWOOD_FORBID_SKIPS") and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"No test may skip in CI. {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session")
def data():
    """The folder of real tables."""
    if "SAPWOOD_DATA" not in os.environ:
        pytest.skip("SAPWOOD_DATA does not name the folder of real tables")
    return Path(os.environ["SAPWOOD_DATA"])


@pytest.fixture(scope="session", autouse=True)
def one_holdout():
    """Most tests of `train` have small tables and are not about scoring, so they fit twice, not six times.

    The value is the size from which `train` really holds out a fifth; `default_folds` puts it back.
    """
    from sapwood.workflow.training import holdout

    with pytest.MonkeyPatch.context() as patch:
        few_rows = holdout.FEW_ROWS
        patch.setattr(holdout, "FEW_ROWS", 0)
        yield few_rows


@pytest.fixture
def default_folds(one_holdout, monkeypatch):
    """Let `train` cross-validate a small table unasked, as it does for users."""
    monkeypatch.setattr("sapwood.workflow.training.holdout.FEW_ROWS", one_holdout)


@pytest.fixture(params=["threads", "shards"])
def sharing(request, monkeypatch):
    """Make boosting share even a small table among its threads, in each of its two ways."""
    monkeypatch.setattr("sapwood.learn.boosting.engine.builders._MIN_SHARD_CELLS", 256)
    monkeypatch.setattr("sapwood.learn.boosting.engine.builders._MIN_THREAD_ROWS", 64)
    monkeypatch.setattr("sapwood.learn.boosting.engine.shard._MIN_THREAD_SCORES", 64)
    monkeypatch.setattr("sapwood.learn.boosting.context._CELLS_FOR_THREADS", 0)
    if request.param == "shards":
        monkeypatch.setattr("sapwood.learn.boosting.engine.builders._MAX_CALL_CELLS", 0)
