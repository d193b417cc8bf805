"""Given `data`, `convert` compares its result with the source object."""

import catboost
import lightgbm
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import xgboost
from sklearn import ensemble
from sklearn.metrics import get_scorer

import sapwood
from sapwood.converters import source

pytestmark = pytest.mark.filterwarnings("error::sapwood.SapwoodWarning")

LIGHTGBM = {"n_estimators": 4, "min_data_per_group": 5, "verbose": -1, "n_jobs": 1}
XGBOOST = {"n_estimators": 4, "enable_categorical": True, "n_jobs": 1}
CATBOOST = {"iterations": 4, "depth": 3, "one_hot_max_size": 9, "cat_features": ["shop", "zone"]}
CATBOOST |= {"thread_count": 1, "verbose": 0, "allow_writing_files": False}
SOURCES = {
    "LGBMRegressor": lambda X, y: lightgbm.LGBMRegressor(objective="gamma", **LIGHTGBM).fit(X, y["number"]),
    "LGBMClassifier": lambda X, y: lightgbm.LGBMClassifier(**LIGHTGBM).fit(X, y["three"]),
    "LightGBM's Booster": lambda X, y: lightgbm.LGBMClassifier(**LIGHTGBM).fit(X, y["two"]).booster_,
    "XGBRegressor": lambda X, y: xgboost.XGBRegressor(**XGBOOST).fit(X, 1000 * y["number"]),
    "XGBClassifier": lambda X, y: xgboost.XGBClassifier(**XGBOOST).fit(X, y["three"]),
    "XGBoost's Booster": lambda X, y: xgboost.XGBClassifier(**XGBOOST).fit(X, y["two"]).get_booster(),
    "CatBoostRegressor": lambda X, y: catboost.CatBoostRegressor(**CATBOOST).fit(X, y["number"]),
    "CatBoostClassifier": lambda X, y: catboost.CatBoostClassifier(class_names=[2, 0, 1], **CATBOOST).fit(
        X, y["three"]
    ),
    "CatBoost": lambda X, y: catboost.CatBoost(CATBOOST | {"loss_function": "Logloss"}).fit(X, y["two"]),
    "scikit-learn": lambda X, y: ensemble.HistGradientBoostingClassifier(max_iter=4).fit(X, y["two"]),
}


def forms_of(X):
    """The same rows as users may hold them: with another column, in another order, with plain types."""
    plain = X.astype({"shop": str, "zone": int}).assign(note="x").iloc[:, ::-1]
    return X, plain, pl.from_pandas(plain), pa.table(plain), plain.to_dict("list"), plain.to_dict("records")


@pytest.mark.parametrize("name", SOURCES)
def test_a_sound_conversion_passes_and_a_faulty_one_is_refused(table, name, monkeypatch):
    theirs, forms = SOURCES[name](*table), forms_of(table[0])
    for data in forms:
        sapwood.convert(theirs, data)

    def with_one_leaf_off(trees, ensemble_of=source.ensemble_of):
        leaves = trees[-1].left < 0
        trees[-1].values = trees[-1].values.copy()
        trees[-1].values[np.argmax(trees[-1].weight * leaves), ...].flat[0] += 0.5
        return ensemble_of(trees)

    monkeypatch.setattr(source, "ensemble_of", with_one_leaf_off)
    for data in forms:
        with pytest.raises(sapwood.ConversionError, match=r"differs from its source in \d+ rows"):
            sapwood.convert(theirs, data)


def test_a_subclass_that_changes_the_predictions_is_refused(table):
    class Clipped(ensemble.RandomForestRegressor):
        def predict(self, X):
            return super().predict(X).clip(max=2)

    X = table[0][["visits", "rate"]].to_numpy()
    theirs = Clipped(2, max_depth=3, random_state=0).fit(X, table[1]["number"])
    n_clipped = np.count_nonzero(theirs.predict(X) == 2)
    for data in (X, X.tolist(), scipy.sparse.csr_array(X)):
        with pytest.raises(sapwood.ConversionError, match=f"{n_clipped} rows.*scikit-learn gives 2 and"):
            sapwood.convert(theirs, data)


def test_rows_that_the_source_cannot_predict_still_give_their_names(table):
    X = table[0].astype({"shop": object})
    theirs = SOURCES["CatBoostRegressor"](X, table[1])
    with pytest.warns(sapwood.SapwoodWarning, match="not checked"):
        ours = sapwood.convert(theirs, X.assign(shop=X["shop"].where(X.index > 0)))
    assert "'u'" in ours.to_sql()


@pytest.mark.parametrize(
    ("name", "target", "labels"),
    [
        ("LightGBM's Booster", "two", ["stay", "leave"]),
        ("LGBMClassifier", "three", ["low", "middle", "high"]),
        ("XGBClassifier", "three", [30, 10, 20]),
    ],
)
def test_labels_in_any_order_score_as_the_source_does(table, name, target, labels):
    X, codes, theirs = table[0], table[1][target], SOURCES[name](*table)
    ours, numbered = sapwood.convert(theirs, X, classes=labels), sapwood.convert(theirs)
    assert ours.classes_.tolist() == sorted(labels)
    assert ours.predict(X).tolist() == np.array(labels)[numbered.predict(X)].tolist()
    for scorer in map(get_scorer, ["roc_auc" if target == "two" else "roc_auc_ovr", "neg_log_loss"]):
        assert scorer(ours, X, np.array(labels)[codes]) == pytest.approx(scorer(numbered, X, codes))
    if target == "two":
        assert ours.pos_label_ == labels[1]


@pytest.mark.parametrize("model", [lightgbm.LGBMClassifier(**LIGHTGBM), xgboost.XGBClassifier(**XGBOOST)])
def test_a_classifier_of_one_class_is_refused(table, model):
    with pytest.raises(sapwood.ConversionError, match="a single class"):
        sapwood.convert(model.fit(table[0], np.zeros(400, int)))
