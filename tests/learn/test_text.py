"""Free text: its scores against scikit-learn's, leakage, and the estimators that read it."""

import numpy as np
import polars as pl
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge

import sapwood
from sapwood import DataError, DecisionTreeClassifier, DecisionTreeRegressor, SchemaWarning, SettingError
from sapwood.data.parts import Parts, ThreadExecutor
from sapwood.data.roles import Roles
from sapwood.estimators.streaming import fit_parts
from sapwood.learn.encoders import text
from sapwood.table.encoding import encode
from sapwood.table.row import encode_row

FILLER = [f"{a}{b}" for a in ("lo", "mi", "ra", "te", "vu") for b in "bcdfgklmnp"]


def reviews(n_rows, seed=0):
    """Texts of random filler, whose one or two other words give away the label."""
    random = np.random.default_rng(seed)
    y = random.integers(0, 3, n_rows)
    verdicts = np.array(["Not good", "GOOD", "très médiocre"])[y]
    texts = [f"{' '.join(random.choice(FILLER, 4))}, {own}." for own in verdicts]
    return pl.DataFrame({"review": texts, "noise": random.normal(size=n_rows)}), y


def training_scores(X, y, **split):
    dataset = DecisionTreeRegressor(text_features=["review"])._dataset(X, y, None, **split)
    [score] = np.flatnonzero([feature.operation == "score" for feature in dataset.schema.features])
    return dataset.features.block()[score]


def test_scores_are_those_of_ridge_regression_on_tf_idf(monkeypatch):
    monkeypatch.setattr(text, "_PENALTIES", (2.0,))
    monkeypatch.setattr(text, "_TOLERANCE", 1e-8)
    (X, y), new = reviews(300), reviews(50, 1)[0]["review"].to_list()
    weight = np.linspace(0.5, 1.5, 300)
    model = DecisionTreeRegressor(text_features="auto").fit(X, y, weight).schema_.columns[0].text
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=5, binary=True)
    matrix, outcome = words.fit_transform(X["review"]), (y - np.average(y, weights=weight)) / y.std()
    ridge = Ridge(2.0, fit_intercept=False, tol=1e-9).fit(matrix, outcome, weight)
    assert set(model.terms) == set(words.vocabulary_)
    np.testing.assert_allclose(model.features_of(new)[1], ridge.predict(words.transform(new)), atol=1e-3)


@pytest.mark.parametrize("split", [{}, {"groups": np.arange(200) // 10}, {"time": np.arange(200)}])
def test_a_score_never_sees_its_own_row_its_group_or_later_rows(split, monkeypatch):
    monkeypatch.setattr(text, "_PENALTIES", (1.0,))
    X, y = reviews(200)
    changed = np.arange(100, 110) if "groups" in split else np.array([100])
    other = y.copy()
    other[changed] = (y[changed] + 1) % 3
    # Outcomes are standardised over all rows, which scales every score alike.
    before, after = (training_scores(X, own, **split) * own.std() for own in (y, other))
    unmoved = np.isclose(before, after, atol=1e-3, equal_nan=True)
    assert unmoved[:101].all() if "time" in split else unmoved[changed].all()
    assert unmoved.mean() < 0.8


def test_no_word_of_a_few_texts_or_of_one_group_is_kept():
    X, y = reviews(200)
    extras = ["call 5550142 " * 9] * 4 + [""] * 6 + ["from Okonkwo"] * 10 + ["", "thanks"] * 90
    X = X.with_columns(review=X["review"] + " " + pl.Series(extras))
    model = sapwood.RandomForestRegressor(n_estimators=2, text_features=["review"], random_state=0)
    for groups, kept in [(None, ["okonkwo", "thanks"]), (np.arange(200) // 10, ["thanks"])]:
        query = model.fit(X, y, groups=groups).to_sql()
        assert [word for word in ("5550142", "okonkwo", "thanks") if word in query] == kept


def test_the_number_of_stars_is_read_whatever_the_length_of_the_text():
    random = np.random.default_rng(0)
    stars = random.integers(1, 6, 500)
    texts = [" ".join([*random.choice(FILLER, random.integers(3, 15)), "⭐" * count]) for count in stars]
    model = sapwood.GradientBoostingClassifier(n_estimators=15, learning_rate=0.3, text_features=[0])
    assert model.fit({"t": texts[:400]}, stars[:400]).score({"t": texts[400:]}, stars[400:]) > 0.95


def test_noise_earns_no_keywords_and_no_score():
    X, y = reviews(600)[0], np.random.default_rng(5).normal(size=600)
    assert abs(np.corrcoef(training_scores(X, y), y)[0, 1]) < 0.12
    assert not DecisionTreeRegressor(text_features="auto").fit(X, y).schema_.columns[0].text.keywords


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(ccp_alpha="cv"),
        sapwood.RandomForestClassifier(n_estimators=9, class_weight="balanced_subsample"),
        sapwood.ExtraTreesRegressor(n_estimators=9),
        sapwood.BaggingRegressor(n_estimators=3),
        sapwood.AdaBoostClassifier(n_estimators=9),
        sapwood.GradientBoostingRegressor(n_estimators=30, learning_rate=0.3),
        sapwood.AutoClassifier(time_limit=0.5),
    ],
    ids=lambda model: type(model).__name__,
)
def test_every_tree_model_learns_from_words_and_is_saved_whole(model, tmp_path):
    (X, y), (new, answers) = reviews(200), reviews(60, 1)
    model.set_params(text_features=["review"], random_state=0).fit(X, y).save(tmp_path / "model")
    loaded = sapwood.load(tmp_path / "model")
    assert loaded.score(new, answers) > 0.9
    assert loaded.predict(new).tolist() == model.predict(new).tolist()
    assert [loaded.predict_one(row) for row in new.rows(named=True)] == model.predict(new).tolist()


def test_one_row_has_the_features_of_a_batch():
    X, y = reviews(100)
    X = X.with_columns(title=pl.when(pl.col("noise") > -1).then(pl.col("review").str.tail(9)))
    schema = DecisionTreeClassifier(text_features=["review", "title"]).fit(X, y).schema_
    rows = [*X.rows(named=True), {"review": 7, "noise": 0, "title": ""}]
    np.testing.assert_array_equal([encode_row(schema, row) for row in rows], encode(schema, rows).block().T)


def test_several_targets_get_a_score_each():
    X, y = reviews(200)
    targets = pl.DataFrame({"good": y == 1, "kind": y})
    model = DecisionTreeClassifier(text_features=[0]).fit(X, targets)
    learned = model.schema_.columns[0].text
    assert dict(zip(learned.outputs, learned.labels, strict=True)) == {
        1: "good = True", 2: "kind = 0", 3: "kind = 1", 4: "kind = 2"
    }  # fmt: skip
    assert model.score(X, targets) > 0.95


class Chunk:
    def __init__(self, frame):
        self.frame = frame

    def read(self, columns):
        return self.frame.select(columns)


@pytest.mark.parametrize("split", [{}, {"groups": "shop"}, {"time": "noise"}])
def test_parts_give_the_model_of_the_whole_table_from_the_same_sample(split, monkeypatch):
    monkeypatch.setattr(text, "MAX_SAMPLE_CHARACTERS", 6000)
    X, y = reviews(400)
    table = X.with_columns(y=y * 1.0, shop=np.arange(400) % 30)
    whole, parted = (
        sapwood.GradientBoostingRegressor(n_estimators=9, text_features="auto", random_state=3) for _ in "ab"
    )
    whole.fit(X, table["y"], **{name: table[column] for name, column in split.items()})
    chunks = [Chunk(table[start : start + 150]) for start in (0, 150, 300)]
    fit_parts(parted, Parts(chunks, list("abc"), ThreadExecutor(1)), Roles(("review", "noise"), "y", **split))
    assert parted.predict(X).tolist() == whole.predict(X).tolist()
    assert whole.score(X, y) > 0.3


@pytest.mark.parametrize("texts", [["a b", "c d", None, "...", "e"], ["x", "x", "x", None, None]])
def test_texts_with_nothing_to_learn_still_fit(texts, tmp_path):
    DecisionTreeRegressor(text_features=[0]).fit({"note": texts}, [0, 0, 0, 1, 1]).save(tmp_path / "model")
    assert sapwood.load(tmp_path / "model").predict({"note": texts}).round().tolist()[:3] == [0, 0, 0]


def test_prose_is_left_out_by_default_with_a_warning_that_names_the_option():
    X, y = reviews(60)
    X = X.with_columns(
        key=pl.Series([f"ab-{n}-cd-ef" for n in range(60)]), repeated=pl.concat([X["review"][:30]] * 2)
    )
    with pytest.warns(SchemaWarning) as told:
        model = DecisionTreeClassifier().fit(X, y)
    [advice] = [str(own.message) for own in told if "text_features" in str(own.message)]
    assert "'review', 'repeated' are" in advice
    assert len(model.predict(X.drop("review"))) == 60


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (DecisionTreeRegressor(text_features=["reviews"]), DataError, "did you mean 'review'"),
        (DecisionTreeRegressor(text_features={"review": "an-encoder"}), SettingError, "list of columns"),
        (DecisionTreeRegressor(text_features=["noise"]), DataError, "holds numbers"),
        (DecisionTreeRegressor(text_features=[0], categorical_features=[0]), SettingError, "in both"),
        (DecisionTreeRegressor(text_features=[0], monotonic_cst=[1, 0]), SettingError, "no order"),
        (sapwood.RandomForestRegressor(text_features=[0], warm_start=True), SettingError, "warm_start"),
        (sapwood.BaggingRegressor(Ridge(), text_features=[0]), SettingError, "Sapwood decision trees"),
        (sapwood.AutoRegressor(text_features=[0], neural=True), SettingError, "neural=False"),
    ],
)
def test_what_cannot_work_with_text_is_refused(model, error, message):
    with pytest.raises(error, match=message):
        model.fit(*reviews(40))


def _nuisance_tables():
    """The word "big" follows only the offset, exposure or follow-up; "good" moves the target itself."""
    random = np.random.default_rng(0)
    big, good = random.integers(0, 2, (2, 3000))
    texts = [f"{'big' if a else 'small'} x {'good' if b else 'bad'}" for a, b in zip(big, good, strict=True)]
    X, noise = pl.DataFrame({"review": texts, "size": 1 + 3.0 * big}), random.logistic(size=3000)
    times, ends = random.exponential(np.exp(-good)), 0.25 + 3 * big
    options = {"text_features": ["review"], "n_estimators": 1}
    regressor, size = sapwood.GradientBoostingRegressor, X["size"].to_numpy()
    return {
        "offset": (regressor(**options), X, size + good + noise / 9, {"offset": "size"}),
        "exposure": (
            regressor(loss="poisson", **options),
            X,
            random.poisson(size * (1 + 3 * good)),
            {"exposure": "size"},
        ),
        "log": (regressor(target_transform="log", **options), X, size * np.exp(good), {"exposure": "size"}),
        "classes": (
            sapwood.GradientBoostingClassifier(**options),
            X.with_columns(size=big - 0.5),
            big - 0.5 + 3 * good - 1.5 + noise > 0,
            {"offset": "size"},
        ),
        "censoring": (
            sapwood.GradientBoostingSurvival(**options),
            X,
            np.minimum(times, ends),
            {"event": times <= ends},
        ),
    }


@pytest.mark.parametrize("kind", ["offset", "exposure", "log", "classes", "censoring"])
def test_scores_learn_only_what_is_left_for_the_trees(kind):
    estimator, X, y, inputs = _nuisance_tables()[kind]
    model = estimator.fit(X, y, **inputs).schema_.columns[0].text
    weights = dict(zip(model.terms, model.weights[0].tolist(), strict=True))
    assert abs(weights["big"] - weights["small"]) < 0.2 * (weights["good"] - weights["bad"])
