import json

import lightgbm
import numpy as np
import pandas as pd
import pytest

import sapwood

SMALL = {
    "n_estimators": 6,
    "num_leaves": 8,
    "min_data_per_group": 5,
    "cat_smooth": 1,
    "verbose": -1,
    "n_jobs": 1,
}


def fitted(X, y, **settings):
    kind = lightgbm.LGBMRegressor if y.dtype.kind == "f" else lightgbm.LGBMClassifier
    return kind(**SMALL | settings).fit(X, y)


@pytest.mark.parametrize(
    ("target", "settings"),
    [
        ("number", {}),
        ("number", {"objective": "tweedie", "use_missing": False}),
        ("number", {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1}),
        ("number", {"boosting_type": "dart", "objective": "quantile"}),
        ("two", {"sigmoid": 0.7}),
        ("three", {}),
    ],
)
def test_objects_and_both_files_agree(table, agree, tmp_path, target, settings):
    X, y = table[0].copy(), table[1][target]
    X.loc[::9, "shop"] = np.nan
    theirs = fitted(X, y, **settings)
    theirs.booster_.save_model(tmp_path / "m.txt")
    (tmp_path / "m.json").write_text(json.dumps(theirs.booster_.dump_model()))
    for given in (theirs, tmp_path / "m.txt", str(tmp_path / "m.json")):
        agree(sapwood.convert(given), theirs, X, 1e-12)


def test_labels_unseen_categories_and_shap_values(table):
    X, y = table[0], np.array(["no", "yes"])[table[1]["two"]]
    theirs = fitted(X, y)
    ours = sapwood.convert(theirs)
    assert np.array_equal(ours.predict(X), theirs.predict(X))
    assert ours.predict_one(X.iloc[3].to_dict()) == theirs.predict(X)[3]
    np.testing.assert_allclose(
        ours.explain(X).values, theirs.predict(X, pred_contrib=True)[:, :-1], atol=1e-10
    )
    new = X.assign(shop=pd.Categorical(["new"] * len(X)))
    with pytest.warns(sapwood.UnseenCategoryWarning):
        np.testing.assert_allclose(ours.predict_proba(new), theirs.predict_proba(new))
    assert sapwood.convert(theirs, X).feature_names_in_.tolist() == X.columns.tolist()


def test_category_codes_in_an_array(table):
    X = (
        table[0]
        .assign(shop=table[0]["shop"].cat.codes * 20.0, zone=table[0]["zone"].astype(float))
        .to_numpy()
    )
    theirs = lightgbm.LGBMRegressor(**SMALL).fit(X, table[1]["number"], categorical_feature=[1, 4])
    np.testing.assert_allclose(sapwood.convert(theirs).predict(X), theirs.predict(X))


def test_an_ordered_category_is_a_number_to_lightgbm(table):
    X, y = table[0].assign(shop=table[0]["shop"].cat.as_ordered()), table[1]["number"]
    theirs = fitted(X, y)
    np.testing.assert_allclose(sapwood.convert(theirs).predict(X), theirs.predict(X))
    X.insert(0, "flag", X["rate"].gt(5e-4) * 1.0)
    theirs = fitted(X, y)
    with pytest.raises(sapwood.ConversionError, match="as data"):
        sapwood.convert(theirs)
    np.testing.assert_allclose(sapwood.convert(theirs, X).predict(X), theirs.predict(X))


def test_the_best_iteration_and_a_tree_without_splits(table):
    X, y = table[0], table[1]["number"]
    booster = lightgbm.train(
        {"learning_rate": 1, "verbose": -1, "num_threads": 1},
        lightgbm.Dataset(X[:200], y[:200]),
        valid_sets=[lightgbm.Dataset(X[200:], y[200:])],
        callbacks=[lightgbm.early_stopping(3, verbose=False)],
        keep_training_booster=True,
    )
    assert booster.best_iteration < booster.num_trees()
    for theirs in (booster, fitted(X, y, min_child_samples=1000)):
        np.testing.assert_allclose(sapwood.convert(theirs, X).predict(X), theirs.predict(X))


@pytest.mark.parametrize(
    ("target", "settings", "name"),
    [
        ("number", {"linear_tree": True}, "linear leaves"),
        ("number", {"reg_sqrt": True}, "reg_sqrt"),
        ("number", {"zero_as_missing": True}, "zero_as_missing"),
        ("three", {"objective": "multiclassova"}, "multiclassova"),
        ("two", {"objective": lambda y, score: (score - y, np.ones(len(y)))}, "custom objective"),
    ],
)
def test_refusals(table, target, settings, name):
    with pytest.raises(sapwood.ConversionError, match=name):
        sapwood.convert(fitted(table[0], table[1][target], **settings))


@pytest.mark.parametrize("as_frame", [False, True])
def test_a_model_trained_further_keeps_its_first_categories(table, as_frame):
    X, y = table[0][["shop", "rate"]], table[1]["number"]
    later = (X["shop"].cat.codes > 2).to_numpy()
    X = X if as_frame else np.column_stack([X["shop"].cat.codes * 3, X["rate"]])
    first = lightgbm.LGBMRegressor(**SMALL).fit(X, y, categorical_feature=[0])
    further = lightgbm.LGBMRegressor(**SMALL).fit(
        X[later], y[later], categorical_feature=[0], init_model=first
    )
    for theirs in (further, first.booster_.refit(X[later], y[later])):
        np.testing.assert_allclose(sapwood.convert(theirs).predict(X), theirs.predict(X))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(12))
def test_labels_find_their_own_column_among_other_whole_numbers(seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "shop": random.integers(seed % 2, 4, 300),
            "stars": pd.Categorical(random.integers(1, 6, 300), ordered=seed % 3 == 0),
            "flag": random.integers(0, 2 + seed % 4, 300),
        }
    ).iloc[:, random.permutation(3)]
    y = X["shop"] % 2 * 3.0 + X["stars"].cat.codes + X["flag"]
    named = ["shop", "stars"] if seed % 3 == 1 else ["shop"]
    theirs = lightgbm.LGBMRegressor(**SMALL).fit(X, y, categorical_feature=named)
    np.testing.assert_allclose(sapwood.convert(theirs, X).predict(X), theirs.predict(X))
    if seed % 4 == 3:  # the flag runs from 0 to 4, like the codes of the stars
        with pytest.raises(sapwood.ConversionError, match="as data"):
            sapwood.convert(theirs)
    else:
        np.testing.assert_allclose(sapwood.convert(theirs).predict(X), theirs.predict(X))
