import io
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest

from sapwood import load

QUICK = "--set max_epochs=15 --set hidden=(16,) --set learning_rate=0.03"


def test_codes_scores_a_filled_table_and_a_plot(sapwood, sales, tmp_path):
    holed = sales.with_columns(pl.when(pl.int_range(200) % 10 > 0).then(pl.col("size", "city")))
    holed[7, "price"] = 1e5
    holed.write_csv("holed.csv")
    outputs = "--out c.parquet --filled f.csv --plot p.svg --label sold --save a.sapwood"
    sapwood(f"embed holed.csv --latent-dim 2 --anomaly --keep id {outputs} {QUICK}")
    codes = pl.read_parquet("c.parquet")
    assert codes.columns == ["id", "code_0", "code_1", "anomaly_score", "anomaly_column"]
    assert codes.sort("anomaly_score")[-1].select("id", "anomaly_column").row(0) == ("00007", "price")
    before, after = (pl.read_csv(name, infer_schema=False) for name in ("holed.csv", "f.csv"))
    assert after.columns == before.columns and not any(after.null_count().row(0))
    assert after.filter(before["size"].is_not_null()).equals(before.drop_nulls())
    assert {"sold", "yes", "no"} <= {own.text for own in ElementTree.parse("p.svg").iter()}
    assert "sold" not in load("a.sapwood").feature_names_in_

    again = pl.read_csv(io.StringIO(sapwood("embed holed.csv --model a.sapwood").out))
    np.testing.assert_allclose(again, codes["code_0", "code_1"])
    assert "with --force" in sapwood("embed holed.csv --filled f.csv", status=1).err
    sapwood("embed holed.csv --keep id --out c.parquet --plot p.svg --save a.sapwood --set max_epochs=1")
    assert "use `sapwood embed`" in sapwood("predict a.sapwood holed.csv", status=1).err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--filled sales.csv", "would replace an input file"),
        ("--out a.csv --filled a.csv", "both name"),
        ("--plot p.png", "must end in .svg"),
        ("--set nois=1", "did you mean 'noise'"),
        ("--label sould", "sold"),
        ("--model m.sapwood --latent-dim 2", "already fitted"),
        ("--ignore id,size,city,day,price,sold", "no column left"),
    ],
)
def test_mistakes_are_refused_before_any_work(sapwood, sales, flags, message):
    error = sapwood(f"embed sales.csv {flags}", status=1).err
    assert message in error and "Fitting" not in error
