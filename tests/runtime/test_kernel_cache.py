import itertools
import sys
import types
from pathlib import Path

import numba
import pytest

from sapwood.runtime.compiler import kernel_cache

SOURCE = """
from typing import NamedTuple
from sapwood.runtime.compiler.jit import kernel

STEP = {step}

class Pair(NamedTuple):
    {first}: int
    {second}: int

@kernel(inner=True)
def inner(pair):
    return pair.a {sign} STEP

@kernel
def outer(pair):
    return inner(pair)
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    yield tmp_path / "sapwood"
    sys.modules.pop("release", None)


def imported(step=1, sign="+", first="a", second="b"):
    """The module as a new process would import it from one release."""
    module = sys.modules["release"] = types.ModuleType("release")
    exec(SOURCE.format(step=step, sign=sign, first=first, second=second), vars(module))
    return module


def run(module):
    """The answer, and whether it came from the cache."""
    sys.modules["release"] = module
    return module.outer(module.Pair(10, 20)), bool(module.outer.stats.cache_hits)


def test_a_kernel_is_compiled_once(cache):
    assert [run(imported()), run(imported())] == [(11, False), (11, True)]


@pytest.mark.parametrize(
    ("change", "answer"), [({"step": 2}, 12), ({"sign": "-"}, 9), ({"first": "b", "second": "a"}, 21)]
)
def test_an_upgrade_under_a_live_process_mixes_no_code(cache, change, answer):
    old, new = imported(), imported(**change)
    assert [run(old), run(new)] == [(11, False), (answer, False)]
    assert [run(imported(**change)), run(imported())] == [(answer, True), (11, True)]


def test_a_failed_write_leaves_no_old_code_under_the_new_name(cache, monkeypatch):
    run(imported())
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", lambda *_: open(cache / "no" / "room", "wb"))  # noqa: SIM115
        assert run(imported(step=2)) == (12, False)
    assert run(imported(step=2)) == (12, False)


def test_a_damaged_file_is_a_miss_and_is_replaced(cache):
    run(imported())
    [path] = cache.iterdir()
    whole = path.read_bytes()
    middle = len(whole) // 2
    flipped = bytes(itertools.chain(whole[:middle], [whole[middle] ^ 1], whole[middle + 1 :]))
    for damaged in (b"", whole[:middle], flipped):
        path.write_bytes(damaged)
        assert [run(imported()), run(imported())] == [(11, False), (11, True)]


def test_a_read_only_cache_is_read(cache, monkeypatch):
    run(imported())
    monkeypatch.setattr(kernel_cache.os, "access", lambda *_: False)
    assert [run(imported()), run(imported(step=2))] == [(11, True), (12, False)]
    assert len(list(cache.iterdir())) == 1


def test_a_kernel_is_left_to_the_helper_that_compiles_its_module(cache, tmp_path):
    run(imported())
    [path] = cache.iterdir()
    kept = path.rename(tmp_path / "kept")
    code = f"import os, time; time.sleep(0.1); os.rename({str(kept)!r}, {str(path)!r}); time.sleep(600)"
    with kernel_cache.compiled_by_helper(("release",), [sys.executable, "-c", code]):
        assert run(imported()) == (11, True)


@pytest.mark.parametrize("command", [[sys.executable, "-c", "exit(1)"], ["/no/such/program"]])
def test_a_kernel_is_compiled_here_if_the_helper_fails(cache, command):
    with kernel_cache.compiled_by_helper(("release",), command):
        assert run(imported()) == (11, False)
