import itertools
import os
import shutil
import subprocess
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


def test_a_change_to_our_compiler_is_a_miss_but_only_for_a_process_that_imported_it(tmp_path):
    package = tmp_path / "sapwood"
    shutil.copytree(Path(kernel_cache.__file__).parents[1], package / "runtime")
    (package / "__init__.py").touch()
    (tmp_path / "release.py").write_text(SOURCE.format(step=1, sign="+", first="a", second="b"))
    upgrade = "open('sapwood/runtime/compiler/tuple_references.py', 'a').write('CHANGED = True')"

    def run_in_a_process(then="pass"):
        code = f"from release import *; {then}; print(outer(Pair(10, 20)), len(outer.stats.cache_hits))"
        environment = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment).split()

    assert run_in_a_process() == [b"11", b"0"]
    assert run_in_a_process(upgrade) == [b"11", b"1"]
    assert run_in_a_process() == [b"11", b"0"]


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
