import io

import numpy as np
import polars as pl
import pytest

from sapwood import DataError, SapwoodWarning
from sapwood.workflow.training.sequences import sequence_columns

QUICK = (
    "--out m.sapwood --json --set width=8 --set n_estimators=1 --set max_epochs=8 --set learning_rate=0.03"
)


def test_a_text_column_trains_predicts_and_evaluates(sapwood):
    strands = ["".join(own) for own in np.random.default_rng(0).choice(list("ACGT"), (200, 6))]
    table = pl.DataFrame({"row": range(200), "dna": strands, "has": ["A" in own for own in strands]})
    table.write_csv("dna.csv")
    done = sapwood(f"train dna.csv --target has --model sequence {QUICK}")
    assert done.json()["columns"] == {"dna": "text"} and done.json()["metrics"]["accuracy"] > 0.9
    assert "left out: 'row'" in done.err
    assert sapwood("evaluate m.sapwood dna.csv --json").json()["metrics"]["accuracy"] > 0.9
    pl.DataFrame({"n": [1, 2], "dna": ["CCAACC", None]}).write_csv("new.csv")
    assert pl.read_csv(io.StringIO(sapwood("predict m.sapwood new.csv").out))["prediction"][0]


def test_series_columns_train_by_time(sapwood):
    steps = np.random.default_rng(0).normal(size=(200, 6))
    pl.DataFrame(steps).with_columns(day=pl.int_range(200), y=steps.mean(axis=1)).write_csv("series.csv")
    summary = sapwood(f"train series.csv --target y --time day --model sequence {QUICK}").json()
    assert len(summary["columns"]) == 6 and summary["metrics"]["r2"] > 0.6
    assert "lower" in sapwood("predict m.sapwood series.csv --interval 0.5").out


def test_the_table_transformer_trains_with_a_report(sapwood, sales, tmp_path):
    done = sapwood(f"train sales.csv --target sold --model transformer --report r.html {QUICK}")
    assert done.json()["metrics"]["accuracy"] > 0.85 and "size" in (tmp_path / "r.html").read_text()


def test_labels_are_left_out_and_a_doubt_is_refused():
    steps = pl.DataFrame(np.ones((6, 9)))
    with pytest.warns(SapwoodWarning, match=r"series of 9 steps.*left out: 'split'"):
        assert sequence_columns(steps.with_columns(split=pl.lit("train"))) == tuple(steps.columns)
    texts = pl.DataFrame({"a": list("uvwxyz"), "b": list("abcdef")})
    for table in (texts, steps.with_columns(texts["a"])):
        with pytest.raises(DataError, match="with ignore="):
            sequence_columns(table)
