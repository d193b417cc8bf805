"""Rules for the package as a whole."""

import ast
import graphlib
from collections import defaultdict
from pathlib import Path

import grimp
import pytest

import sapwood

PACKAGE = Path(sapwood.__file__).parent


def test_no_modules_or_folders_import_each_other_even_inside_functions():
    graph = grimp.build_graph("sapwood", exclude_type_checking_imports=True, cache_dir=None)
    imports = defaultdict(set)
    for module in graph.modules:
        for other in graph.find_modules_directly_imported_by(module):
            ours, theirs = module.split("."), other.split(".")
            for depth in range(2, max(len(ours), len(theirs)) + 1):
                if ours[:depth] != theirs[:depth]:
                    imports[".".join(ours[:depth])].add(".".join(theirs[:depth]))
    assert "sapwood.estimators.reporting" in imports["sapwood.estimators.explaining"]
    assert "sapwood.learn.boosting" in imports["sapwood.learn.auto"]
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        pytest.fail("Break this import cycle: " + " -> ".join(reversed(error.args[1])), pytrace=False)


def test_no_two_classes_share_a_name():
    files = defaultdict(list)
    for path in sorted(PACKAGE.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ClassDef):
                files[node.name.lstrip("_")].append(path.relative_to(PACKAGE).as_posix())
    shared = [f"{name}: {', '.join(paths)}" for name, paths in files.items() if len(paths) > 1]
    assert not shared, "Give each of these classes its own name:\n" + "\n".join(shared)
