import numpy as np
import polars as pl
import pytest

from sapwood import DecisionTreeRegressor, UnseenCategoryWarning, predict
from sapwood.workflow import blocks


def test_workers_share_a_frame_and_their_warnings_come_back_once(workers, monkeypatch):
    size = np.random.default_rng(0).normal(size=200)
    table = pl.DataFrame({"size": size, "city": ["Oslo", "Rome"] * 100})
    model = DecisionTreeRegressor().fit(table, size)
    new = table.with_columns(city=pl.lit("Bern")).with_row_index("row")
    monkeypatch.setattr(blocks, "_FRAME_BLOCK_CELLS", 128)
    with pytest.warns(UnseenCategoryWarning, match="In rows 1 to 64") as told:
        result = predict(model, new, keep="row", scheduler=workers(1, or_more=True).scheduler.address)
    assert len(told) == 1
    assert result["row"].equals(new["row"])
    with pytest.warns(UnseenCategoryWarning):
        assert np.array_equal(result["prediction"], model.predict(new))
