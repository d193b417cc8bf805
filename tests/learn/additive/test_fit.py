from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import sapwood
from sapwood.data.dataset import DatasetOptions, make_dataset
from sapwood.data.split import split_of
from sapwood.learn.additive import chunks
from sapwood.learn.additive.fit import fit_additive
from sapwood.learn.additive.params import AdditiveParams
from sapwood.learn.objectives import LogLossObjective, SquaredErrorObjective


def fit(X, y, weight=None, n_threads=1, time=None, **settings):
    n_classes = len(set(y)) if y.dtype.kind == "i" else 0
    dataset = make_dataset(X, y, weight, DatasetOptions(classify=n_classes > 0))
    objective = LogLossObjective(n_classes) if n_classes else SquaredErrorObjective()
    split = split_of(dataset, 0, X, time=time)
    return fit_additive(dataset, AdditiveParams(objective, **settings), split, n_threads)


def table(n_rows, n_columns=5, seed=0):
    """Features x rows, and the truth: two curves and a pair of related columns."""
    X = np.random.default_rng(seed).uniform(-1, 1, (n_columns, n_rows))
    X[3] = (X[2] + 2 * X[3]) / 3
    return X, X[0] + np.sin(3 * X[1]) + 3 * X[2] * X[3]


def noisy(truth, size=0.5):
    return truth + size * np.random.default_rng(len(truth)).normal(size=len(truth))


def fresh_error(fitted, n_columns=5):
    X, truth = table(4000, n_columns, seed=1)
    return np.sqrt(np.mean((fitted.scorer.looked_up(X)[:, 0] - truth) ** 2))


def test_terms_are_centred_and_pairs_pure_under_the_weights():
    X, truth = table(1500)
    weight = np.random.default_rng(2).exponential(size=1500)
    terms = fit(X.T, noisy(truth), weight, n_pairs=3).scorer.terms
    assert [term.features for term in terms[:6]] == [(0,), (1,), (2,), (3,), (4,), (2, 3)]
    for term in terms:
        weighted = weight * term.effects_of(X)[:, 0]
        assert (term.rows.sum(), term.weight.sum()) == (1500, pytest.approx(weight.sum()))
        for lines in term.cells_of(X) if len(term.axes) == 2 else [np.zeros(1500, int)]:
            np.testing.assert_allclose(np.bincount(lines, weighted), 0, atol=1e-5)


@pytest.mark.parametrize("settings", [{}, {"n_pairs": 20}, {"max_bands": 4, "n_pairs": 0}], ids=str)
def test_the_held_out_loss_is_that_of_fresh_rows_among_many_useless_columns(settings):
    X, truth = table(800, 30)
    y = noisy(truth, 1.0)
    fitted = fit(X.T, y, **settings)
    held_out = fitted.out_of_fold
    assert fitted.loss == pytest.approx(np.sqrt(np.mean((held_out.scores[:, 0] - y[held_out.rows]) ** 2)))
    # The sample's own noise is taken out. Bags have fewer rows than the model, and may be a little worse.
    excess = fitted.loss**2 - np.mean((y - truth) ** 2)
    assert -0.04 < excess - fresh_error(fitted, 30) ** 2 < 0.1


def test_few_bands_have_round_edges_and_the_means_of_their_rows():
    random = np.random.default_rng(0)
    income, level = random.uniform(0, 100_000, 4000), random.integers(12, size=4000)
    y = noisy(income / 30_000 + level % 3, 0.2)
    fitted = fit({"income": income, "job": level.astype(str)}, y, max_bands=5, n_pairs=0)
    curve, jobs = fitted.scorer.terms
    assert (curve.axes[0].n_bands, fitted.loss > fitted.unbanded_loss) == (5, True)
    assert jobs.axes[0].n_bands <= 5
    np.testing.assert_array_equal(curve.axes[0].edges % 1000, 0)
    lines = curve.axes[0].lines_of(income)
    means = np.bincount(lines, income / 30_000) / np.bincount(lines)
    np.testing.assert_allclose(np.diff(curve.effects[:-1, 0]), np.diff(means), atol=0.04)


def test_thousands_of_categories_are_shrunk_as_their_true_variance_asks():
    random = np.random.default_rng(0)
    codes, levels = random.integers(2000, size=8000), 0.5 * random.normal(size=2000)
    y, names = noisy(levels[codes], 1.0), np.char.add("shop", np.arange(2000).astype(str))
    model = sapwood.AdditiveRegressor(random_state=0).fit({"shop": names[codes]}, y)
    counts = np.bincount(codes, minlength=2000)
    best, found = (
        np.bincount(codes, y, 2000) / (counts + 1 / 0.5**2),
        model.predict({"shop": names[counts > 0]}),
    )
    is_single = counts[counts > 0] == 1
    assert len(set(found[is_single])) == 1
    errors = [np.mean((own[~is_single] - levels[counts > 1]) ** 2) for own in (found, best[counts > 0])]
    assert errors[0] < 1.05 * errors[1]


def test_by_time_the_latest_rows_validate_and_are_then_learned():
    day = np.arange(1000.0)
    fitted = fit(day[:, None], noisy(day / 100), time=day)
    assert fitted.out_of_fold.rows.tolist() == list(range(800, 1000))
    assert fitted.out_of_fold.scores.max() < 8.3
    assert fitted.scorer.looked_up(np.array([[990.0]]))[0, 0] == pytest.approx(9.9, abs=0.5)


def test_a_table_in_chunks_is_learned_as_well_as_a_whole_one(monkeypatch):
    X, truth = table(12_000)
    whole = fit(X.T, noisy(truth), n_pairs=1)
    monkeypatch.setattr(chunks, "ADDITIVE", replace(chunks.ADDITIVE, chunk_rows=3000, chunk_uncommon_rows=1))
    chunked = fit(X.T, noisy(truth), n_pairs=1)
    assert len(chunked.out_of_fold.rows) < 3300
    assert {term.rows.sum() for term in chunked.scorer.terms} == {12_000}
    assert fresh_error(chunked) < 1.25 * fresh_error(whole) < 0.2


def test_threads_change_no_bit():
    X, truth = table(600)
    one, three = (fit(X.T, np.digitize(noisy(truth), [-0.5, 0.5]), n_threads=count) for count in (1, 3))
    np.testing.assert_array_equal(one.scorer.looked_up(X), three.scorer.looked_up(X))


def test_too_many_columns_are_refused():
    with pytest.raises(sapwood.DataError, match="at most 10,000 columns"):
        fit(sparse.eye(10_001, format="csr"), np.arange(10_001.0))


def test_few_bands_end_with_months_and_spare_noise():
    random = np.random.default_rng(0)
    days = random.integers(1400, size=3000)
    X = {"start": np.datetime64("2020-01-09") + days, "noise": random.random(3000)}
    model = sapwood.AdditiveRegressor(max_bands=4, n_pairs=0, random_state=0).fit(X, noisy(days / 700))
    start, *_, noise = (term.axes[0] for term in model.model_.scorer.terms)
    seconds = (start.edges + model.schema_.columns[0].origin).astype(int).astype("M8[s]")
    assert [(day.item().day) for day in seconds.astype("M8[D]") + 1] == [1, 1, 1]
    assert noise.n_bands <= 2


def test_additive_data_seldom_gets_pairs():
    tables = (table(500, seed=seed)[0] for seed in range(10))
    counts = [len(fit(X.T, noisy(X[0] + X[1] ** 2)).scorer.terms) - len(X) for X in tables]
    assert np.count_nonzero(counts) <= 2


@pytest.mark.parametrize(("n_rows", "strength"), [(2000, 2.0), (30_000, 0.3)])
def test_only_the_true_pair_is_kept_even_if_it_is_weak(n_rows, strength):
    X = np.random.default_rng(0).uniform(-1, 1, (6, n_rows))
    terms = fit(X.T, noisy(X.sum(axis=0) + strength * X[1] * X[4], 1.0)).scorer.terms
    assert [[axis.feature for axis in pair.axes] for pair in terms[len(X) :]] == [[1, 4]]


def test_one_pair_makes_up_for_its_dropped_copies():
    X, rows = np.random.default_rng(0).uniform(-1, 1, (2, 2, 3000))
    X, rows = X[[0, 0, 1, 1]] + 0.02 * np.random.default_rng(1).normal(size=(4, 3000)), rows[[0, 0, 1, 1]]
    scorer = fit(X.T, noisy(3 * X[0] * X[2]), n_pairs=1).scorer
    assert np.std(scorer.looked_up(rows)[:, 0] - 3 * rows[0] * rows[2]) < 0.2
