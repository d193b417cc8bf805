import subprocess
import sys

import numba
import pytest

from sapwood.runtime.errors import SapwoodError
from sapwood.workflow import compiling

MAIN_JOBS = """
import numpy as np, polars as pl, sapwood
from sapwood.cli import main
from sapwood.runtime.compiler.kernel_cache import KernelCache
from sapwood.workflow.compiling import run_jobs

run_jobs()
needed, load = [], KernelCache.load_overload
KernelCache.load_overload = lambda self, *key: needed.append((self._dispatcher, key[0])) or load(self, *key)

rng = np.random.default_rng(1)
table = pl.DataFrame({"x": rng.normal(size=320), "n": rng.integers(9, size=320), "shop": list("abcd") * 80})
table = table.with_columns(amount=pl.col("x") + rng.normal(size=320), part=pl.when(pl.col("n") > 1).then("n"))
table.write_csv("rows.csv")
for line in [
    "train rows.csv --target shop --report rows.html",
    "train rows.csv --target amount --model tree",
    "train rows.csv --target shop --model forest --set n_estimators=3",
    "train rows.csv --target amount --model boosting --set n_estimators=3",
    "train rows.csv --target shop --model additive --out terms.sapwood",
    "evaluate rows.sapwood rows.csv",
    "explain rows.sapwood rows.csv",
    "predict rows.sapwood rows.csv",
]:
    assert main(line.split() + ["--force"] * line.startswith("train")) == 0, line
sapwood.learn.boosting.engine.builders._MAX_CALL_CELLS = 0  # as on a cluster
assert main("train rows.csv --target shop --model boosting --set n_estimators=3 --force".split()) == 0
assert not needed, needed
"""


def test_the_main_jobs_need_no_kernel_that_compile_leaves_out(tmp_path):
    """A new process asks the cache for each kernel once, so this holds however full the cache is."""
    ended = subprocess.run([sys.executable, "-c", MAIN_JOBS], cwd=tmp_path, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr


def test_compile_refuses_a_cache_that_cannot_be_written(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "file"))
    with pytest.raises(SapwoodError, match="NUMBA_CACHE_DIR"):
        compiling.fill_cache()


def test_a_job_that_fails_is_named(monkeypatch):
    monkeypatch.setattr(compiling, "_command", lambda _: [sys.executable, "-c", "exit('no room')"])
    with pytest.raises(SapwoodError, match="kernels failed: no room"):
        compiling.fill_cache()
