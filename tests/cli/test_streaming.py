import io
import subprocess
import sys
import time

import numpy as np
import polars as pl
import pytest

from sapwood import load
from sapwood.files import reading
from sapwood.files.formats import columnar
from sapwood.learn.boosting.engine.booster import Booster
from sapwood.workflow import memory
from sapwood.workflow.training import opening
from tests.data.streaming.tables import SETTLED, assert_same_model, mixed_table, write_parts


@pytest.fixture
def in_chunks(monkeypatch):
    """From the call on, every file counts as large."""

    def shrink():
        monkeypatch.setattr(opening, "STREAMED_CELLS", 0)
        monkeypatch.setattr(columnar, "CHUNK_CELLS", 2**12)
        monkeypatch.setattr(columnar, "_MIN_CHUNK_ROWS", 1)
        monkeypatch.setattr(reading, "BLOCK_BYTES", 2**15)

    return shrink


@pytest.fixture
def table(tmp_path):
    table = mixed_table(800).with_columns(pl.when(pl.int_range(800) % 50 > 0).then(pl.col("amount", "grade")))
    (tmp_path / "parts").mkdir()
    write_parts(table, tmp_path / "parts", [3, 3, 500])
    (tmp_path / "parts" / "_SUCCESS").touch()
    table.write_csv(tmp_path / "all.csv", separator=";", decimal_comma=True)
    return table


@pytest.mark.parametrize(
    "arguments",
    [
        "parts --target grade --ignore amount --weight weight",
        "parts/*.parquet --target amount --group patient --categorical shop",
        "all.csv --target amount --time day --ignore note --categorical patient",
    ],
)
def test_streaming_changes_nothing_in_the_model_or_the_scores(train, table, in_chunks, arguments):
    whole, model = train(f"{arguments} --json"), load("m.sapwood")
    in_chunks()
    streamed = train(f"{arguments} --json")
    assert streamed.json() == whole.json()
    assert_same_model(load("m.sapwood"), model)
    assert load("m.sapwood").model_.facts == model.model_.facts
    assert "Dropped 16 rows" in streamed.err


@pytest.mark.filterwarnings("ignore:Column 'shop'")
@pytest.mark.parametrize("file", ["parts", "all.csv"])
def test_predictions_stream_in_and_out(sapwood, train, table, in_chunks, file):
    train("parts --target grade --ignore amount")
    expected = load("m.sapwood").predict_proba(table)
    in_chunks()
    sapwood(f"predict m.sapwood {file} --keep note,late --out p.parquet")
    for written in (
        pl.read_parquet("p.parquet"),
        pl.read_csv(io.StringIO(sapwood(f"predict m.sapwood {file}").out)),
    ):
        assert np.array_equal(written[:, -3:].to_numpy(), expected)
    assert pl.read_parquet("p.parquet")["note"].equals(table["note"])


def test_a_warning_is_not_repeated_for_each_chunk(sapwood, train, table, in_chunks):
    train("parts --target grade --ignore amount")
    table.with_columns(city=pl.lit("Bern"), shop=pl.lit("s0")).write_parquet("new.parquet")
    in_chunks()
    [warning, _] = sapwood("predict m.sapwood new.parquet --out p.csv").err.splitlines()
    assert "In rows 1 to 256 of new.parquet" in warning


def test_a_date_order_that_only_later_rows_show_is_not_passed_over(sapwood, train, tmp_path, in_chunks):
    (tmp_path / "t.csv").write_text("day,y\n" + "20/01/2024,1.5\n03/02/2024,2.5\n" * 30)
    train("t.csv --target y")
    unclear, month_first = "02/03/2024,a\n" * 6000, "01/20/2024,a\n"
    (tmp_path / "early.csv").write_text("day,b\n" + month_first + unclear)
    (tmp_path / "late.csv").write_text("day,b\n" + unclear + month_first)
    expected = sapwood("predict m.sapwood early.csv").out
    in_chunks()
    assert sapwood("predict m.sapwood early.csv").out == expected
    assert "--date-format" in sapwood("predict m.sapwood late.csv --out p.csv", status=1).err
    assert not (tmp_path / "p.csv").exists()


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_files_that_differ_are_matched_by_name_or_named(train, sales, tmp_path, in_chunks, streams, suffix):
    def save(table, name):
        getattr(table, f"write_{suffix}")(tmp_path / f"t-{name}.{suffix}")

    if streams:
        in_chunks()
    first, rest = sales[:100].drop("id"), sales[100:].drop("id")
    save(first.with_columns(pl.col("size").cast(pl.Int32), city=pl.lit(None, pl.Float64)), "a")
    save(rest[:, ::-1].with_columns(extra=1), "b")
    command = f"t-*.{suffix} --target sold --json"
    assert f"t-a.{suffix} has no column 'extra', though t-b.{suffix} has" in train(command, status=1).err
    result = train(f"{command} --ignore extra").json()
    assert (result["rows"], result["columns"]["city"]) == (200, "category")
    if streams or suffix == "parquet":
        save(rest.with_columns(size=pl.lit("large")), "b")
        assert f"String in t-b.{suffix}" in train(command, status=1).err


def test_what_cannot_fit_in_memory_is_refused_with_advice(sapwood, table, in_chunks, monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 60_000)
    assert "pass --model boosting" in sapwood("train parts --target grade --model auto", status=1).err
    in_chunks()
    sapwood("train parts --target grade --model boosting --set n_estimators=1 --no-score")
    monkeypatch.setattr(memory, "memory_limit", lambda: 10_000)
    assert "--scheduler" in sapwood("train parts --target grade --model boosting", status=1).err
    monkeypatch.setattr(memory, "memory_limit", lambda: 10**6)
    assert "min_samples_leaf" in sapwood("train parts --target amount --model forest --force", status=1).err


@pytest.mark.parametrize("rounds_done", [3, 14])
def test_an_interrupted_fit_resumes_to_the_same_model(sapwood, table, tmp_path, monkeypatch, rounds_done):
    command = (
        "train parts --target grade --model boosting --set n_estimators=5 --set early_stopping=true --json"
    )
    grow, grown, stop_at = Booster._grow, [], None

    def counting(self, _, logs_sample):
        if len(grown) == stop_at:
            raise KeyboardInterrupt
        grown.extend(trees := grow(self, 1, logs_sample))
        return trees

    monkeypatch.setattr(Booster, "_grow", counting)
    command += (
        "".join(f" --set {name}={value}" for name, value in SETTLED.items()) + " --set max_leaf_nodes=5"
    )
    command += " --set n_jobs=1"
    expected, model, n_trees = sapwood(command).json(), load("parts.sapwood"), len(grown)
    grown, stop_at = [], 3 * rounds_done
    sapwood(f"{command} --checkpoint c", status=130)
    stop_at = None
    assert "other files or settings" in sapwood(f"{command} --checkpoint c --seed 1", status=1).err
    resumed = sapwood(f"{command} --checkpoint c")
    assert f"Resuming from the {3 * rounds_done} trees" in resumed.err
    assert (resumed.json(), len(grown)) == (expected, n_trees)
    assert_same_model(load("parts.sapwood"), model)
    assert not (tmp_path / "c").exists()


def test_a_killed_train_resumes_on_workers_to_the_same_model(sapwood, table, tmp_path):
    command = (
        "train parts --target grade --model boosting --set n_estimators=12 --set max_leaf_nodes=4 --no-score"
    )
    pause = (
        "import time; from sapwood.runtime import progress; progress.report = lambda stage, done, total=0: "
    )
    script = pause + "time.sleep(99 * (stage == 'Boosting')); from sapwood.cli import main; main()"
    with subprocess.Popen([sys.executable, "-c", script, *command.split(), "--checkpoint", "c"]) as process:
        while not (tmp_path / "c").exists() and process.poll() is None:
            time.sleep(0.02)
        process.kill()
    assert "Resuming from the 3 trees" in sapwood(f"{command} --checkpoint c --workers 1 --out resumed").err
    sapwood(command)
    assert_same_model(load("resumed"), load("parts.sapwood"))


def test_a_file_that_is_no_checkpoint_is_left_alone(train, sales, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert "not a checkpoint" in train("sales.csv --target sold --checkpoint notes.txt", status=1).err
    assert (tmp_path / "notes.txt").read_text() == "mine"
