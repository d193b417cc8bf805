import numpy as np
import polars as pl
import pytest

import sapwood
from sapwood.cli import main
from sapwood.workflow.training import opening

pytestmark = pytest.mark.filterwarnings("ignore:The model is no better")

RANDOM = np.random.default_rng(0)
DOSE = RANDOM.normal(size=200)
ENDS, WATCHED = RANDOM.exponential(np.exp(-DOSE)), RANDOM.uniform(0, 3, 200)
QUICK = {"event": "status", "set": {"n_estimators": 5, "early_stopping": False}, "split": "random"}


def trial(event, censored):
    status = np.where(ENDS <= WATCHED, event, censored)
    return pl.DataFrame({"dose": DOSE, "days": np.minimum(ENDS, WATCHED), "status": status})


@pytest.fixture(scope="module")
def plain():
    return sapwood.train(trial(1, 0), "days", **QUICK)


@pytest.mark.parametrize(
    ("event", "censored", "value", "is_streamed"),
    [(2, 1, 2, False), (1, 2, "1", True), ("Dead", "alive", "dead", True), (False, True, "false", False)],
)
def test_the_events_value_is_named_once(plain, tmp_path, monkeypatch, event, censored, value, is_streamed):
    if is_streamed:
        monkeypatch.setattr(opening, "STREAMED_CELLS", 0)
    (table := trial(event, censored)).write_csv(path := tmp_path / "t.csv")
    result = sapwood.train(path, "days", event_value=value, out=tmp_path / "m.sapwood", **QUICK)
    assert result.metrics == plain.metrics
    model, expected = sapwood.load(tmp_path / "m.sapwood"), sapwood.evaluate(plain.model, trial(1, 0)).metrics
    assert sapwood.evaluate(model, path).metrics == expected
    assert sapwood.evaluate(model, trial("x", "y"), event_value="x").metrics == expected
    for given in (None, ENDS <= WATCHED):
        assert model.score(table, table["days"], given) == pytest.approx(expected["harrell_c"])


def test_y_and_n_need_no_flag(plain):
    assert sapwood.train(trial("Y", "N"), "days", **QUICK).metrics == plain.metrics


def test_an_unclear_status_names_the_flag(tmp_path, capsys):
    trial(2, 1).write_csv(path := tmp_path / "t.csv")
    command = ["train", str(path), "--target", "days", "--event", "status", "--out", str(tmp_path / "m")]
    for flags, cause in (([], "holds 1, 2"), (["--event-value", "-2"], "is never '-2'")):
        assert main([*command, *flags]) == 1
        said = " ".join(capsys.readouterr().err.split())
        assert cause in said and "--event-value" in said
    with pytest.raises(sapwood.SettingError, match="event_value= goes with event="):
        sapwood.train(path, "days", event_value=2)


def test_other_statuses_are_censored_with_a_warning(plain):
    with pytest.warns(sapwood.SapwoodWarning, match="0, 1 count as censored"):
        result = sapwood.train(trial(2, np.arange(200) % 2), "days", event_value=2, **QUICK)
    assert result.model.predict(trial(1, 0)).tolist() == plain.model.predict(trial(1, 0)).tolist()
