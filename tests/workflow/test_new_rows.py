"""Rows for a trained model that lack a key, or spell a category otherwise."""

import json

import numpy as np
import polars as pl
import pytest

import sapwood

FULL = {"size": 2, "region": "North"}


@pytest.fixture(scope="module")
def model():
    """Only `region` was ever missing."""
    effects = {"North": 10, "Straße": 20, "IT": 30, "it": 40, "West": 50, None: 60}
    regions = [*effects, "West", "West"] * 20
    sizes = np.arange(160) % 3
    targets = sizes + [effects[region] for region in regions]
    return sapwood.DecisionTreeRegressor().fit({"size": sizes, "region": regions}, targets)


def ways_to_predict(model, row, folder):
    def from_file(rows):
        (folder / "new.jsonl").write_text("\n".join(map(json.dumps, rows)))
        return sapwood.predict(model, folder / "new.jsonl")["prediction"][0]

    yield lambda: model.predict_one(row)
    for rows in ([row], [row, FULL], [row, *[FULL] * 20]):
        yield lambda rows=rows: model.predict(rows)[0]
        yield lambda rows=rows: sapwood.predict(model, rows)["prediction"][0]
        yield lambda rows=rows: from_file(rows)
        yield lambda rows=rows: model.explain(rows).values[0].sum() + model.explain([FULL]).base_value


@pytest.mark.parametrize("row", [{"size": 1}, {"size": 1, "id": 7}, {"size": 1, "region": None}])
def test_a_key_that_may_be_missing_may_be_left_out(model, row, tmp_path):
    for predict in ways_to_predict(model, row, tmp_path):
        assert predict() == pytest.approx(61)


@pytest.mark.parametrize(
    ("row", "cause"),
    [({"region": "West"}, "'size'"), ({"size": 1, "regoin": "West"}, "'regoin' meant to be 'region'")],
)
def test_any_other_key_is_needed_alone_and_in_company(model, row, cause, tmp_path):
    for predict in ways_to_predict(model, row, tmp_path):
        with pytest.raises(sapwood.DataError, match=cause):
            predict()


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_another_case_or_width_is_the_one_category_that_it_matches(model, form, tmp_path):
    full_width = "".join(chr(ord(letter) + 0xFEE0) for letter in "north")
    table = pl.DataFrame({"size": 0, "region": ["north", full_width, "STRASSE", "it", "IT", "It", "Mars"]})
    getattr(table, f"write_{form}")(path := tmp_path / f"new.{form}")
    with pytest.warns(sapwood.SapwoodWarning) as told:
        *known, doubtful, unseen = sapwood.predict(model, path)["prediction"]
    assert known == [10, 10, 20, 40, 30] and doubtful == unseen
    assert "'region' in 2 rows" in str(told.pop(sapwood.UnseenCategoryWarning).message)


def test_the_keys_of_every_file_are_checked(model, tmp_path):
    for name, row in {"a": FULL, "b": {"region": "West"}}.items():
        (tmp_path / f"{name}.jsonl").write_text("\n".join(json.dumps(own | {"y": 1}) for own in (FULL, row)))
    with pytest.raises(sapwood.DataError, match="'size', which a row lacks"):
        sapwood.evaluate(model, tmp_path, target="y")
