"""Under .ci/run a skip is a failure, however and wherever it happens."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).parents[1]
AT_COLLECTION = "import pytest\npytest.importorskip('an_absent_peer')"
TESTS = """
import pytest

def test_in_the_body(): pytest.importorskip("an_absent_peer")

def test_in_a_fixture(data): pass

@pytest.mark.skipif(True, reason="absent")
def test_by_a_mark(): pass

@pytest.mark.parametrize("case", [])
def test_no_cases(case): pass

@pytest.mark.gpu
def test_gpu(): pytest.skip("absent")

@pytest.mark.other_os
def test_other_os(): pytest.skip("absent")

@pytest.mark.xfail(strict=True)
def test_known_fault(): assert False
"""
ALLOWED = {"test_gpu", "test_other_os", "test_known_fault"}
FORBIDDEN = {"test_module", "test_in_the_body", "test_in_a_fixture", "test_by_a_mark", "test_no_cases"}


@pytest.mark.parametrize(("in_ci", "workers"), [(True, 0), (True, 1), (False, 0)])
def test_skips_fail_in_ci_alone(tmp_path, in_ci, workers):
    assert "\nexport SAPWOOD_FORBID_SKIPS=1\n" in (ROOT / ".ci" / "run").read_text()
    shutil.copy(ROOT / "tests" / "conftest.py", tmp_path)
    (tmp_path / "test_module.py").write_text(AT_COLLECTION)
    (tmp_path / "test_each.py").write_text(TESTS)
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("SAPWOOD", "PYTEST"))
    }
    environment |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "SAPWOOD_FORBID_SKIPS": "1" if in_ci else ""}
    options = f"-p xdist -n {workers} --continue-on-collection-errors --junit-xml found.xml".split()
    run = subprocess.run(
        [sys.executable, "-m", "pytest", *options], cwd=tmp_path, env=environment, check=False
    )
    cases = ElementTree.parse(tmp_path / "found.xml").iter("testcase")
    skipped = {case.get("name").split("[")[0]: case.find("skipped") is not None for case in cases}
    assert skipped == dict.fromkeys(ALLOWED, True) | dict.fromkeys(FORBIDDEN, not in_ci)
    assert run.returncode == int(in_ci)
