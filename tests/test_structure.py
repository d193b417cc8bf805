"""Rules for the package as a whole."""

import graphlib
from collections import defaultdict

import grimp
import pytest


def test_no_modules_or_folders_import_each_other_even_inside_functions():
    graph = grimp.build_graph("sapwood", exclude_type_checking_imports=True, cache_dir=None)
    imports = defaultdict(set)
    for module in graph.modules:
        for other in graph.find_modules_directly_imported_by(module):
            ours, theirs = module.split("."), other.split(".")
            for depth in range(2, max(len(ours), len(theirs)) + 1):
                if ours[:depth] != theirs[:depth]:
                    imports[".".join(ours[:depth])].add(".".join(theirs[:depth]))
    assert "sapwood.estimators.inspection" in imports["sapwood.estimators.base"]
    assert "sapwood.learn.boosting" in imports["sapwood.learn.intervals"]
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        pytest.fail("Break this import cycle: " + " -> ".join(reversed(error.args[1])), pytrace=False)
