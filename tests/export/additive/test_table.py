"""An exported table, read by a script that knows nothing of Sapwood, gives the model's own answers."""

import csv
import re

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit, logit, softmax

import sapwood
from sapwood.cli import main
from sapwood.export.additive import lines as band_lines
from sapwood.export.additive.table import band_table, write_band_table
from sapwood.export.check import check_table
from sapwood.files.writing import kept_as_text
from tests.export.additive.table_reader import product, read_lines, total
from tests.export.awkward import AWKWARD, awkward_model, awkward_rows
from tests.model.additive.tables import TARGETS

pytestmark = pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning")

CARD = {"points": 600, "odds": 50, "pdo": 20}


def exported(model, path):
    write_band_table(band_table(model), path)
    return read_lines(path)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize("link", TARGETS)
def test_rows_scored_from_the_file_alone_get_the_models_answers(link, suffix, tmp_path):
    model, frame = awkward_model(link), awkward_rows(40, 1, is_new=True)
    lines, rows = exported(model, tmp_path / f"bands{suffix}"), frame.to_dicts()
    assert lines[0]["part"] == {"exp": "log", "logistic": "logit"}.get(link, link)
    if link == "softmax":
        sums = [[total(lines, row, f"effect_{name}") for name in "abc"] for row in rows]
        np.testing.assert_allclose(softmax(sums, axis=1), model.predict_proba(frame), rtol=1e-12)
    elif link == "logistic":
        sums = [total(lines, row) for row in rows]
        np.testing.assert_allclose(expit(sums), model.predict_proba(frame)[:, 1], rtol=1e-12)
    else:
        scored = [(product if link == "exp" else total)(lines, row) for row in rows]
        np.testing.assert_allclose(scored, model.predict(frame), rtol=1e-11)


@pytest.mark.parametrize("link", TARGETS)
def test_the_check_agrees_and_notices_any_changed_term(link):
    model, frame = awkward_model(link), awkward_rows(300, 2, is_new=True)
    table = band_table(model)
    assert check_table(model, frame, table).holds
    amount = "effect_a" if link == "softmax" else "effect"
    changed = table.with_columns(pl.col(amount) + 1e-4 * (pl.col("kind") == "unseen"))
    assert not check_table(model, frame, changed).holds


def test_effects_and_the_cutoff_follow_the_positive_class_its_calibration_and_its_threshold(tmp_path):
    model = awkward_model("logistic", positive=0, calibration=(0.6, -0.4), threshold=0.7)
    frame, lines = awkward_rows(60, 3), exported(model, tmp_path / "bands.csv")
    sums = np.array([total(lines, row) for row in frame.to_dicts()])
    np.testing.assert_allclose(expit(sums), model.predict_proba(frame)[:, 0], rtol=1e-12)
    assert (lines[0]["categories"], lines[-1]["kind"]) == ('["no"]', "cutoff")
    assert np.array_equal(sums > lines[-1]["lower"], flagged := model.predict(frame) == "no")
    assert 0 < flagged.mean() < 1 and check_table(model, frame, band_table(model)).holds


def test_a_spreadsheet_changes_none_of_the_users_text(tmp_path):
    model = awkward_model("identity")
    for name in ("bands.csv", "bands.xlsx"):
        exported(model, tmp_path / name)
    sheet = openpyxl.load_workbook(tmp_path / "bands.xlsx").active
    assert {cell.data_type for line in sheet for cell in line} == {"s", "n"}
    with (tmp_path / "bands.csv").open(newline="", encoding="utf-8") as file:
        lines = list(csv.DictReader(file))
    assert {"'=size", "'007", "''code"} <= {line["column"] for line in lines}
    texts = {line[name] for line in lines for name in ("term", "band", "band_2", "column", "categories")}
    assert not texts & {*AWKWARD, "=size", "True"} - {"7", "missing", "unseen"}


@pytest.mark.parametrize(
    "text, is_guarded",
    [
        *((own, True) for own in ["007", "1-2", "3/4", "1 March", "SEPT2", "1e5", "5%", "9:30 pm", "true"]),
        *((own, True) for own in ["=A1", "-x", " @x", "'", "#N/A", "1.50", "(5)", "123456789012"]),
        *(
            (own, False)
            for own in ["7", "-3", "May", "<= 5", "> 2020-01-01", "(1, 2]", "B2", "a, b", "Mon to Fri"]
        ),
    ],
)
def test_only_text_that_a_spreadsheet_would_change_gets_an_apostrophe(text, is_guarded):
    assert kept_as_text(pl.Series([text, None])).to_list() == ["'" * is_guarded + text, None]


def test_a_list_too_long_for_a_cell_takes_several_lines(tmp_path, monkeypatch):
    model, frame = awkward_model("identity"), awkward_rows(30, 4, is_new=True)
    whole = exported(model, tmp_path / "whole.csv")
    monkeypatch.setattr(band_lines, "_MAX_LIST_LENGTH", 1)
    lines = exported(model, tmp_path / "parted.csv")
    assert len(lines) > len(whole)
    assert sum(own["rows"] or 0 for own in lines) == sum(own["rows"] or 0 for own in whole)
    np.testing.assert_allclose([total(lines, row) for row in frame.to_dicts()], model.predict(frame))


def test_ordered_categories_and_bounds_of_seventeen_digits_survive_a_workbook(tmp_path):
    grades, sizes = ["low", "fair", "high"], [0.1 + 0.2, np.nextafter(0.1 + 0.2, 1)]
    X = pd.DataFrame({"grade": pd.Categorical(grades * 100, grades, ordered=True), "size": sizes * 150})
    y = X["grade"].cat.codes + (X["size"] > sizes[0])
    model = sapwood.AdditiveRegressor(n_pairs=0, random_state=0, n_jobs=1).fit(X, y)
    model.to_table(path := tmp_path / "bands.xlsx")
    rows = [{"grade": grade, "size": size} for grade in (*grades, "new", None) for size in sizes]
    assert np.ptp(model.predict(rows[:2])) > 0.9
    np.testing.assert_allclose(
        [total(read_lines(path), row) for row in rows], model.predict(rows), atol=1e-12
    )


@pytest.mark.parametrize("dtype, cause", [("i8", "integers past 2"), ("M8[ns]", "times to the nanosecond")])
def test_bounds_that_a_double_cannot_hold_are_refused(dtype, cause):
    steps = np.arange(300) % 10
    model = sapwood.AdditiveRegressor(random_state=0, n_jobs=1).fit(
        {"at": (2**60 + steps).astype(dtype)}, steps
    )
    with pytest.raises(sapwood.ExportError, match=f"{cause}.* column 'at'"):
        model.to_table()


def loans(n_rows, seed):
    random = np.random.default_rng(seed)
    X = pl.DataFrame({"debt": random.integers(0, 4, n_rows), "home": random.choice(["own", "rent"], n_rows)})
    risk = -3.5 + 0.6 * X["debt"].to_numpy() + 0.8 * (X["home"] == "rent").to_numpy()
    return X, pl.Series("status", np.where(random.random(n_rows) < expit(risk), "bad", "good")), risk


@pytest.mark.parametrize(
    "class_weight, calibrates", [(None, False), ("balanced", False), ({"bad": 9}, False), ({"bad": 9}, True)]
)
def test_a_scorecards_points_give_the_real_odds_and_the_models_decisions(class_weight, calibrates, tmp_path):
    X, y, _ = loans(20_000, 0)
    model = sapwood.AdditiveClassifier(n_pairs=0, class_weight=class_weight, random_state=0, n_jobs=1)
    model.fit(X, y)
    if calibrates:
        model.calibrate(*loans(20_000, 2)[:2])
    model.threshold = 0.2 if class_weight is None or calibrates else 0.6
    model.save(tmp_path / "model.sapwood")
    sapwood.load(tmp_path / "model.sapwood").to_table(tmp_path / "card.xlsx", **CARD)
    lines, (X, _, risk) = read_lines(tmp_path / "card.xlsx"), loans(50, 1)
    assert all(type(line["points"]) is int for line in lines[:-1])
    points = np.array([total(lines, row, "points") for row in X.to_dicts()])
    np.testing.assert_allclose(points, 600 + 20 * np.log2(np.exp(-risk) / 50), atol=6)
    assert np.array_equal(points <= lines[-1]["upper"], flagged := model.predict(X) == "bad")
    assert 0 < flagged.mean() < 1
    if class_weight is None or calibrates:
        exact = 600 + 20 * np.log2(np.exp(-logit(model.predict_proba(X)[:, 0])) / 50)
        assert np.abs(points - exact).max() <= 1.5


def test_a_rating_table_takes_the_exposure_and_a_classifier_its_offset(tmp_path):
    (X, y, risk), random = loans(500, 0), np.random.default_rng(1)
    X = X.with_columns(years=random.uniform(0.1, 2, 500))
    rates = sapwood.AdditiveRegressor(loss="poisson", random_state=0, n_jobs=1)
    rates.fit(X, random.poisson(np.exp(risk + 3) * X["years"].to_numpy()), exposure="years")
    rates.to_table(path := tmp_path / "rates.csv")
    scored = [product(read_lines(path), row) for row in X[:20].to_dicts()]
    np.testing.assert_allclose(scored, rates.predict(X[:20]), rtol=1e-12)
    assert check_table(rates.model_, X, rates.to_table()).holds
    risks = sapwood.AdditiveClassifier(random_state=0, n_jobs=1).fit(X, y, offset="years")
    risks.to_table(path)
    scored = [total(read_lines(path), row) for row in X[:20].to_dicts()]
    np.testing.assert_allclose(expit(scored), risks.predict_proba(X[:20])[:, 0], rtol=1e-12)
    with pytest.raises(sapwood.ExportError, match="cannot hold the offset 'years'"):
        risks.to_table(**CARD)
    with pytest.raises(sapwood.SettingError, match="A scorecard needs a target of two classes"):
        rates.to_table(**CARD)


@pytest.fixture
def export(tmp_path, monkeypatch, capsys):
    """Runs `sapwood export --to table` beside a saved model, and gives its status and all that it printed."""
    monkeypatch.chdir(tmp_path)
    X, y, _ = loans(500, 0)
    X.write_csv("loans.csv")
    sapwood.AdditiveClassifier(random_state=0, n_jobs=1).fit(X, y).save("m.sapwood")
    sapwood.DecisionTreeClassifier().fit(X, y).save("tree.sapwood")

    def run(flags, model="m.sapwood"):
        status = main(["export", model, "--to", "table", *flags.split()])
        return status, " ".join(" ".join(capsys.readouterr()).split())

    return run


@pytest.mark.parametrize("name", ["card.csv", "card.xlsx"])
def test_the_command_checks_and_replaces_only_an_earlier_table(export, name, tmp_path):
    assert export("")[1].startswith("term,band,band_2,effect,")
    assert export(f"--out {name}")[0] == 0
    status, printed = export(f"--out {name} --points 600 --odds 50 --pdo 20 --check loans.csv")
    assert status == 0 and "agrees with the model: of 500 rows, none got another label" in printed
    assert "a higher total makes 'bad' less likely" in printed
    assert 0 < float(re.search(r"up to (\S+) points", printed)[1]) <= 2
    table = pl.DataFrame(read_lines(tmp_path / name), infer_schema_length=None).with_columns(mine=1)
    table.write_csv(name) if name.endswith("csv") else table.write_excel(name)
    status, printed = export(f"--out {name}")
    assert status and "is not an exported table of bands" in printed
    assert export(f"--out {name} --force")[0] == 0


def test_the_command_names_what_it_refuses(export, tmp_path):
    for flags, model, cause in [
        ("", "tree.sapwood", "holds a DecisionTreeClassifier; train with --model additive"),
        ("--points 600 --odds 50", "m.sapwood", "--pdo is not given"),
        ("--points 600 --odds 0 --pdo 20", "m.sapwood", "--odds must be a number between 0 and"),
        ("--points 600 --odds 50 --pdo nan", "m.sapwood", "--pdo must be"),
        ("--dialect sqlite", "m.sapwood", "--dialect goes with --to sql"),
        ("--out card.docx", "m.sapwood", "Cannot write .docx files"),
    ]:
        status, printed = export(flags, model)
        assert status and cause in printed
    assert len(list(tmp_path.iterdir())) == 3


def test_terms_that_would_share_a_name_are_told_apart(tmp_path):
    random = np.random.default_rng(0)
    X = pl.DataFrame({name: random.uniform(-1, 1, 600) for name in ("a", "b", "a & b", "day (month)")})
    X = X.with_columns(day=np.datetime64("2020-01-01") + random.integers(0, 900, 600))
    y = 5 * X["a"] * X["b"] + X["a & b"] + X["day (month)"] + X["day"].dt.month() / 6
    model = sapwood.AdditiveRegressor(n_pairs=1, random_state=0, n_jobs=1).fit(X, y)
    columns = {term.name: term.columns for term in model.terms_}
    assert (columns["a & b"], columns["'a' & 'b'"]) == (("a & b",), ("a", "b"))
    assert (columns["day (month)"], columns["'day' (month)"]) == (("day (month)",), ("day",))
    assert model.to_table()["term"].n_unique() == 1 + len(model.terms_)
