"""Categories that Sapwood reads as missing: None, and empty text."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sapwood.converters.trees import SourceTree

BLANKS = (None, "")


def route_gaps(trees: Sequence[SourceTree], column: int, code: int) -> None:
    """Send a column's missing values wherever this category goes."""
    for tree in trees:
        for node in _tests_of(tree, column):
            tree.missing_left[node] = _goes_left(tree, node, code)


def follows_gaps(trees: Sequence[SourceTree], column: int, code: int) -> bool:
    """Whether every split sends this category where it sends missing values."""
    return all(
        _goes_left(tree, node, code) == tree.missing_left[node]
        for tree in trees
        for node in _tests_of(tree, column)
    )


def drop_blanks(trees: Sequence[SourceTree], column: int, levels: Sequence[Any]) -> None:
    """Renumber the column's sets, for its categories without the blank ones."""
    kept = (code for code, level in enumerate(levels) if level not in BLANKS)
    codes = {old: new for new, old in enumerate(kept)}
    for tree in trees:
        tree.left_sets = {
            node: [codes[code] for code in members if code in codes]
            if tree.column[node] == column
            else members
            for node, members in tree.left_sets.items()
        }


def _tests_of(tree: SourceTree, column: int) -> list[int]:
    return list(np.flatnonzero((tree.left >= 0) & (tree.column == column)).tolist())


def _goes_left(tree: SourceTree, node: int, code: int) -> bool:
    return bool(code in tree.left_sets[node] if node in tree.left_sets else code <= tree.threshold[node])
