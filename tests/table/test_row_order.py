import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold, cross_val_score, permutation_test_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sapwood
from sapwood import DataError, DecisionTreeRegressor, RowOrderWarning

X = pd.DataFrame({"depth": np.arange(12.0)}, index=list("abcdefghijkl"))
Y = X["depth"] * 2
BACKWARDS = Y[::-1] + 1

pytestmark = pytest.mark.filterwarnings("error::sapwood.RowOrderWarning")


def boosting():
    return sapwood.GradientBoostingRegressor(n_estimators=2)


@pytest.mark.parametrize(
    ("call", "names"),
    [
        (lambda model: model.fit(X[::-1], Y), "X and y"),
        (lambda model: model.fit(X, Y).score(X, y=BACKWARDS), "X and y"),
        (lambda model: model.fit(X, Y).permutation_importance(X, BACKWARDS), "X and y"),
        (lambda model: model.fit(X, Y, sample_weight=BACKWARDS), "X and sample_weight"),
        (lambda model: model.fit(X, Y, groups=BACKWARDS), "X and groups"),
        (lambda model: model.fit(X.to_numpy(), Y, time=BACKWARDS), "y and time"),
        (lambda model: model.fit(X.reset_index(drop=True), Y, BACKWARDS), "y and sample_weight"),
        (lambda model: model.fit({"depth": Y}, BACKWARDS), r"X\['depth'\] and y"),
        (lambda model: model.fit(X, Y).predict({"depth": Y, "other": BACKWARDS}), r"\['other'\]"),
        (lambda model: model.fit(pd.concat([X, X]), pd.concat([Y, BACKWARDS])), "columns of one frame"),
        (lambda _: boosting().fit(X, Y, X_val=X, y_val=BACKWARDS), "X_val and y_val"),
        (lambda _: boosting().fit(X, Y, X_val=[X, X], y_val=[Y, BACKWARDS]), r"X_val\[1\] and y_val\[1\]"),
        (lambda _: sapwood.GradientBoostingSurvival().fit(X, Y + 1, BACKWARDS > 5), "X and event"),
        (lambda _: sapwood.train({"depth": Y, "y": BACKWARDS}, "y"), r"data\['depth'\] and data\['y'\]"),
        (lambda model: sapwood.evaluate(model.fit(X, Y), {"depth": Y, "y": BACKWARDS}), r"data\['y'\]"),
    ],
)
def test_one_index_in_two_orders_is_refused_wherever_rows_are_paired(call, names):
    with pytest.raises(DataError, match=names):
        call(DecisionTreeRegressor())


@pytest.mark.parametrize(
    "y",
    [
        Y,
        Y[::-1].loc[X.index],
        Y.reset_index(drop=True),
        Y.to_numpy()[::-1],
        Y.set_axis(pd.CategoricalIndex(X.index)),
    ],
)
def test_equal_or_unrelated_indexes_are_paired_by_position(y):
    assert DecisionTreeRegressor().fit(X, y).predict(X).tolist() == list(y)


def test_the_idioms_of_scikit_learn_work():
    rows = pd.DataFrame({"depth": np.arange(60.0)})
    train, _, y, _ = train_test_split(rows, 2 * rows["depth"], random_state=0)
    model = make_pipeline(StandardScaler().set_output(transform="pandas"), DecisionTreeRegressor())
    for table in (train, train.reset_index(drop=True)):
        assert cross_val_score(model, table, y, cv=KFold(3, shuffle=True, random_state=0)).min() > 0.9
    _, by_chance, _ = permutation_test_score(model, rows, rows["depth"], cv=2, n_permutations=2)
    assert by_chance.max() < 0.5


def test_folds_of_tables_in_two_orders_get_a_warning():
    with pytest.warns(RowOrderWarning, match="X and y") as told:
        DecisionTreeRegressor().fit(X.sample(frac=1, random_state=0)[:10], Y[::-1][:10])
    assert told[0].filename == __file__
