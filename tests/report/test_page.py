import html
import re
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
import scipy.sparse
from sklearn import metrics

import sapwood
from sapwood.metrics.binary import binned_means

SECTIONS = [
    "verdict",
    "drift",
    "columns",
    "training",
    "tree",
    "importance",
    "quality",
    "errors",
    "row",
    "commands",
]


def section(page, name):
    """A section's words, without its tags."""
    markup = re.search(f'<section id="{name}"[^>]*>(.*?)</section>', page, re.DOTALL)[1]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup)).split())


def check_whole(page):
    two_classes = ["verdict", "decision", *(name for name in SECTIONS[1:] if name != "quality")]
    expected = two_classes if "<script" in page else SECTIONS
    if "<pre>Additive" in page:
        expected = ["verdict", "price", *("terms" if name == "tree" else name for name in expected[1:])]
    assert re.findall(r'<section id="(\w+)"', page) == expected
    page = re.sub("<script>.*</script>", "", page, flags=re.DOTALL)
    for picture in re.findall("<svg.*?</svg>", page, re.DOTALL):
        ElementTree.fromstring(picture)
    assert not re.search(r"\bnan\b|\bNone\b(?![,)])|np\.", page)


@pytest.fixture(scope="module")
def loans():
    random = np.random.default_rng(0)
    income, town = random.uniform(0, 100, 1200).round(), random.choice(["Oslo", "Rome", "Bern"], 1200)
    X = pl.DataFrame({"ref": [f"L{row}" for row in range(1200)], "income": income, "town": town})
    return X, pl.Series("debt", 10 * income + random.normal(0, np.where(town == "Bern", 200, 20)))


def test_sections_come_in_order_and_users_text_is_escaped(pages):
    for kind, page in pages.items():
        check_whole(page)
        assert page.count("<script") == (kind == "two classes") and "<script>alert" not in page
        assert "<img" not in page and not re.search("[\x1b\u202e]", page)
        assert "&lt;/svg&gt;&lt;/style&gt;{{ 7*7 }}\\x1b[31m\\u202e" in page
        assert re.findall(r"https?://[^\"]*", page) == (
            [] if kind == "additive" else ["http://www.w3.org/2000/svg"]
        )


def test_a_leaderboard_is_ranked_and_says_what_its_losses_are(pages):
    words = section(pages["number"], "training")
    assert "boosting 500,000 70% 1.5 forest 600,000 30% 1.5 Baseline 2,000,000 1.5" in words
    assert "Out-of-fold root mean squared error" in words and "chose the blend's weights" in words


def test_a_regressors_figures(loans):
    X, y = loans
    model = sapwood.RandomForestRegressor(10, min_samples_leaf=10, max_features=None, random_state=0)
    model.fit(X[:400], y[:400]).calibrate(X[400:600], y[400:600])
    X, y = X[600:], y[600:].to_numpy()
    page, errors = model.report(X, y, held_out=True).html, np.abs(model.predict(X) - y)
    verdict, bounds = section(page, "verdict"), model.predict_interval(X, 0.9)
    assert f"“debt” miss by {errors.mean():.1f} on average" in verdict and "is clearly better" in verdict
    assert f"would miss by {np.abs(y - np.median(y)).mean():.0f}." in verdict
    assert f"R² {metrics.r2_score(y, model.predict(X)):.3f}" in verdict
    assert "ref text Set aside: all but unique" in section(page, "columns")
    held = np.mean((bounds[:, 0] <= y) & (y <= bounds[:, 1]))
    assert f"The 90% intervals held {100 * held:.3g}% of" in section(page, "quality")
    in_bern = (X["town"] == "Bern").to_numpy()
    loss, baseline = np.sqrt(np.mean(errors[in_bern] ** 2)), np.std(np.asarray(y)[in_bern])
    line = f"town Bern {in_bern.sum()} {loss:.0f} {baseline:.0f} {loss / baseline:.2f}"
    assert line in section(page, "errors")
    assert f"income town {errors.argmax()} {y[errors.argmax()]:,.0f}" in section(page, "errors")
    row, predicted = re.search(r"For row (\d+) the model predicts ([\d,.-]+)", section(page, "row")).groups()
    assert float(predicted.replace(",", "")) == pytest.approx(model.predict(X)[int(row)], abs=0.5)
    assert f"This row {predicted}" in section(page, "row")


def test_a_classifiers_figures_follow_the_weights(loans):
    X, debt = loans
    y, weight = np.where(debt > 600, "high", "low"), np.arange(1200) % 3
    model = sapwood.GradientBoostingClassifier(n_estimators=20).fit(X[:600], y[:600])
    X, y, weight = X[600:], y[600:], weight[600:]
    page, probabilities = model.report(X, y, weight).html, model.predict_proba(X)[:, 0]
    accuracy = metrics.accuracy_score(y, model.predict(X), sample_weight=weight)
    assert f"correctly in {100 * accuracy:.3g}% of rows" in page and "Scored on the 400 rows" in page
    area = metrics.roc_auc_score(y == "high", probabilities, sample_weight=weight)
    precision = metrics.average_precision_score(y == "high", probabilities, sample_weight=weight)
    assert f"high (AUC {area:.3f})" in page and f"high (average precision {precision:.3f})" in page
    (a, b), (c, d) = metrics.confusion_matrix(y, model.predict(X), sample_weight=weight / 1.5)
    assert f"high {a:.0f} {b:.0f} low {c:.0f} {d:.0f}" in section(page, "decision")


@pytest.mark.parametrize("n_rows", [200, 201, 4001])
def test_calibration_bins_are_even_and_keep_ties_together(n_rows):
    keys = np.arange(n_rows) / n_rows
    said, seen = binned_means(keys, np.arange(n_rows) % 2, np.ones(n_rows))
    np.testing.assert_allclose([said, seen], [np.arange(0.05, 1, 0.1), [0.5] * 10], atol=0.03)
    assert binned_means(1.0 * (keys > 0.95), keys, np.ones(n_rows))[0].tolist() == [0, 1]


def test_a_surrogate_leaves_out_columns_of_many_labels(loans):
    X, y = loans
    X = X.with_columns(street=pl.Series([f"s{row % 300}" for row in range(1200)]))
    assert "street" not in section(sapwood.DecisionTreeRegressor().fit(X, y).report(X, y).html, "tree")


def test_says_what_it_knows_of_how_it_was_validated(loans):
    model = sapwood.DecisionTreeRegressor(max_depth=2).fit(*loans)
    assert "cannot tell whether the model was trained on these rows" in model.report(*loans).verdict
    assert "Scores on training rows are too optimistic" in model.report(*loans, held_out=False).verdict
    declared = model.report(*loans, held_out=True).verdict
    assert "declared held out" in declared and "too optimistic" not in declared
    with pytest.raises(sapwood.SettingError, match="held_out"):
        model.report(*loans, held_out="yes")


def test_a_small_tree_shows_itself_and_a_large_one_a_surrogate(loans):
    small = sapwood.DecisionTreeRegressor(max_depth=2).fit(*loans)
    words = section(small.report(*loans).html, "tree")
    assert "the whole model" in words and all(rule.conditions[0] in words for rule in small.rules())
    assert "is a surrogate" in section(
        sapwood.DecisionTreeRegressor().fit(*loans).report(*loans).html, "tree"
    )


@pytest.mark.parametrize("kind", [sapwood.DecisionTreeClassifier, sapwood.DecisionTreeRegressor])
def test_a_model_of_noise_is_not_praised(kind):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(800, 3)), random.integers(0, 2, 800)
    page = kind(min_samples_leaf=20).fit(X[:400], y[:400]).report(X[400:], y[400:]).html
    assert re.search("The model is (worse|not clearly better) than that", page)
    assert "No segment" in section(page, "errors")


def test_a_perfect_score_keeps_a_doubt_and_names_the_leak(loans):
    X, debt = loans
    X, y = X.with_columns(code=debt > 500)[:200], np.where(debt > 500, "yes", "no")[:200]
    words = section(sapwood.DecisionTreeClassifier().fit(X, y).report(X, y).html, "verdict")
    assert "98.1% to 100%" in words and "code predicts the target almost perfectly" in words


def test_a_class_that_the_model_never_saw_counts_as_wrong():
    X = np.arange(40.0)[:, None]
    model = sapwood.DecisionTreeClassifier().fit(X, ["a"] * 20 + ["b"] * 20)
    with pytest.warns(sapwood.SapwoodWarning, match="no class 'c', so it is wrong on 10 rows"):
        page = model.report(X, ["a"] * 20 + ["b"] * 10 + ["c"] * 10).html
    assert "Accuracy 75%" in page and "any other 0 10 Rows" in section(page, "decision")
    with pytest.raises(sapwood.DataError, match="not among the classes"):
        model.report(X, [0] * 40)


STEP, STEPS = 1 * (np.arange(200) >= 77), np.arange(200)
HARD = {
    "large integers": ({"x": 2**62 + STEPS}, STEP),
    "tiny numbers": ({"x": STEPS * 1e-300}, STEP),
    "huge numbers": ({"x": (STEPS - 100) * 1e306}, STEP),
    "infinities": ({"x": np.where(STEPS < 20, -np.inf, np.where(STEPS > 150, np.inf, STEPS))}, STEP),
    "nanoseconds": ({"x": np.datetime64("2024-01-01", "ns") + STEPS}, STEP),
    "far dates": ({"x": np.datetime64("9900-01-01") + STEPS * 400}, STEP),
    "durations": ({"x": STEPS.astype("m8[m]")}, STEP),
    "booleans": ({"x": STEP > 0}, STEP),
    "only missing values tell": ({"x": np.where(STEP, np.nan, 1)}, STEP),
    "nothing usable": ({"x": np.ones(200), "z": [None] * 200}, STEP),
    "one answer": ({"x": STEPS}, STEP * 0),
    "a far target": ({"x": STEPS}, STEP + 10**9),
    "sparse": (scipy.sparse.csr_array(np.eye(200)[:, :150] + STEP[:, None] * (STEPS[:150] == 3)), STEP),
}


@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
@pytest.mark.parametrize("case", HARD)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_hard_tables_give_a_whole_page(case, task):
    X, y = HARD[case]
    model = getattr(sapwood, f"GradientBoosting{task}")(n_estimators=5, learning_rate=0.5).fit(X, y)
    check_whole(model.report(X, y).html)
    first = X[:1] if case == "sparse" else {name: values[:1] for name, values in X.items()}
    check_whole(model.report(first, y[:1]).html)


def test_several_targets_are_refused(loans):
    X, y = loans
    both = np.column_stack([y, y])
    with pytest.raises(sapwood.SapwoodError, match="one target, but the model has 2"):
        sapwood.DecisionTreeRegressor(max_depth=1).fit(X, both).report(X, both)


def test_is_saved_whole_shown_in_a_frame_and_the_same_each_time(loans, tmp_path):
    model = sapwood.DecisionTreeRegressor(max_depth=5).fit(*loans)
    report = model.report(*loans)
    report.save(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text("utf-8") == report.html == model.report(*loans).html
    assert (
        html.unescape(
            re.fullmatch('<iframe srcdoc="([^"<]*)" sandbox="allow-scripts" .*', report._repr_html_())[1]
        )
        == report.html
    )
