import signal
import subprocess
import sys
import tempfile
import time

import polars as pl
import pytest

from sapwood.workflow import tables
from sapwood.workflow.training import opening


def loaded_by(arguments):
    script = "import sys; from sapwood.cli import main; assert main() == 0; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script, *arguments.split()], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.splitlines()[-1].split())


@pytest.mark.parametrize("arguments", ["--help", "train --help"])
def test_help_loads_nothing_heavy(arguments):
    assert not loaded_by(arguments) & {"numba", "sklearn", "polars", "numpy"}


def test_a_small_prediction_loads_no_scikit_learn_or_numba(train, sales):
    train("sales.csv --target sold")
    assert not loaded_by("predict m.sapwood sales.csv --out p.csv") & {"sklearn", "numba"}


def test_a_closed_pipe_ends_quietly(train, sales):
    train("sales.csv --target sold")
    pl.concat([sales] * 50).write_csv("long.csv")
    command = [sys.executable, "-m", "sapwood", "predict", "m.sapwood", "long.csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        errors = process.stderr.read()
    assert process.returncode == 141
    assert b"Error" not in errors


def test_ctrl_c_ends_quietly(train, sales, monkeypatch, tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(tables, "open_table", interrupt)
    assert train("sales.csv --target sold", status=130).err == "Interrupted.\n"
    assert not (tmp_path / "m.sapwood").exists()


def test_ctrl_c_during_the_first_imports_ends_quietly():
    script = """
import signal, sys

class Interrupting:
    def find_spec(self, name, *_):
        if name == "cyclopts":
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                raise ImportError("as an extension module reports it") from None

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Interrupting())
from sapwood.cli import main
sys.exit(main(["--help"]))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "Interrupted.\n")


@pytest.mark.parametrize("in_finaliser", [False, True])
def test_sigterm_leaves_no_scratch_files(train, sales, monkeypatch, tmp_path, in_finaliser):
    class Finalised:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    def terminate(*_):
        assert list(tmp_path.glob("sapwood-*/*.parquet"))
        Finalised() if in_finaliser else signal.raise_signal(signal.SIGTERM)
        for _ in range(500):
            time.sleep(0.01)

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(opening, "STREAMED_CELLS", 0)
    monkeypatch.setattr(opening, "stream_training", terminate)
    handler = signal.getsignal(signal.SIGTERM)
    assert train("sales.csv --target sold", status=143).err.endswith("Interrupted.\n")
    assert [path.name for path in tmp_path.iterdir()] == ["sales.csv"]
    assert signal.getsignal(signal.SIGTERM) == handler


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train sales.csv", "--target"),
        ("trian", "train"),
        ("train a.csv --target y --task guess", "regression"),
        ("train a.csv --target Unit Price", "No flag takes 'Price'; put quotes"),
        ("predict m a.csv --interval 90", "0.9 for 90%"),
    ],
)
def test_a_wrong_command_line_is_one_line(sapwood, arguments, message):
    (line,) = sapwood(arguments, status=2).err.splitlines()
    assert message in line


@pytest.mark.parametrize("on_terminal", [False, True])
def test_users_text_is_inert(sapwood, train, sales, monkeypatch, on_terminal):
    names = {"size": "[red]size[/]", "city": "\x1b]0;title\x07", "sold": "[1]", "day": "^d.*$"}
    sales.with_columns(pl.col("sold") + "\x1b[2J").rename(names).write_csv("odd.csv")
    for stream in (sys.stdout, sys.stderr):
        monkeypatch.setattr(stream, "isatty", lambda: on_terminal)
    result = train("odd.csv --target [1]")
    assert "[red]size[/]" in result.out
    assert "\x1b" not in result.out
    assert "\x1b]" not in train("odd.csv", "--target", "\x1b]0;tile", status=1).err
    predicted = sapwood("predict m.sapwood odd.csv --keep [1] --keep ^d.*$").out
    assert ("\x1b" in predicted) != on_terminal
