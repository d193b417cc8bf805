"""What a report's verdict says of intervals and of a deviance, on rows from known processes."""

import numpy as np
import polars as pl
import pytest

import sapwood
from sapwood.cli import main
from sapwood.estimators.inspection.reporting import make_report
from sapwood.report.findings import Provenance

MISSED = "prediction intervals held only"


def rows(n, seed, noise=1.0):
    x, errors = np.random.default_rng(seed).normal(size=(2, n))
    return {"x": x}, x + noise * errors


@pytest.fixture(scope="module")
def model():
    return sapwood.GradientBoostingRegressor(n_estimators=20).fit(*rows(500, 0)).calibrate(*rows(3000, 1))


@pytest.mark.parametrize(("n", "noise", "is_said"), [(1000, 1, False), (20, 1.2, False), (300, 2, True)])
def test_the_verdict_says_when_intervals_miss_beyond_chance(model, n, noise, is_said):
    assert (MISSED in model.report(*rows(n, 2, noise)).verdict) == is_said


def test_misses_count_by_their_weights(model):
    is_noisy = np.arange(2000) < 200
    X, y = rows(2000, 3, np.where(is_noisy, 3, 0.8))
    assert MISSED not in model.report(X, y).verdict
    assert MISSED in model.report(X, y, sample_weight=np.where(is_noisy, 20.0, 1.0)).verdict


def test_misses_in_two_groups_of_eight_may_be_chance(model):
    groups = np.arange(800) // 100
    X, y = rows(800, 4, 0.1)
    y += 3 * (groups < 2)
    assert MISSED in make_report(model, X, y, None, Provenance()).verdict
    assert MISSED not in make_report(model, X, y, None, Provenance(groups=groups)).verdict


def test_a_deviance_leads_and_the_exposure_is_no_feature(tmp_path, capsys):
    random = np.random.default_rng(5)
    speed, years = random.normal(size=1500), random.uniform(0.1, 5, 1500)
    table = pl.DataFrame(
        {"speed": speed, "years": years, "claims": random.poisson(years * np.exp(speed / 2))}
    )
    table.write_csv(tmp_path / "claims.csv")
    line = f"train {tmp_path}/claims.csv --target claims --exposure years --model boosting --set loss=poisson"
    assert main([*line.split(), "--out", f"{tmp_path}/m.sapwood", "--report", f"{tmp_path}/r.html"]) == 0
    out, page = capsys.readouterr().out, (tmp_path / "r.html").read_text()
    assert out.index("Poisson deviance") < out.index("RMSE")
    assert "Poisson deviance" in page.split('<p class="headline">')[1].split("</p>")[0]
    assert page.split("<h3>")[1].startswith("Poisson deviance")
    importance = page.split('<section id="importance">')[1].split("</section>")[0]
    assert "speed" in importance
    assert "years" not in importance
