"""Named expressions, laid out as a chain of steps that each compute theirs once for a row."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

_QUOTED_OR_NAME = re.compile(r"""'(?:[^'\\]++|\\.)*+'|"[^"]*"|`[^`]*`|\b([a-z][a-z_]*_\d+)\b""")
_MAX_NOUN_LENGTH = 30


class _Definition(NamedTuple):
    expression: str
    step: int


class Steps:
    """Only the first step sees the user's table, so the user's names never meet these."""

    def __init__(self, written: Callable[[str], str]) -> None:
        self._written = written
        self._definitions: dict[str, _Definition] = {}
        self._last_read: dict[str, int] = {}

    def define(self, noun: str, expression: str, after: Iterable[str] = ()) -> str:
        """A name for the expression, in the first step that follows all that it reads and all in `after`."""
        reads = _names_in(expression)
        step = 1 + max((self._definitions[name].step for name in (*reads, *after)), default=-1)
        self._read(reads, step)
        name = f"{noun}_{len(self._definitions)}"
        self._definitions[name] = _Definition(expression, step)
        return name

    def lists(self, results: Iterable[str]) -> list[list[str]]:
        """Each step's select list, such that the last holds all that the expressions in `results` read."""
        n_steps = 1 + max(definition.step for definition in self._definitions.values())
        for expression in results:
            self._read(_names_in(expression), n_steps)
        carried, computed = defaultdict(list), defaultdict(list)
        for name, (expression, step) in self._definitions.items():
            computed[step].append(f"\n    {self._written(expression)} AS {name}")
            for later in range(step + 1, self._last_read.get(name, 0)):
                carried[later].append(f" {name}")
        return [carried[step] + computed[step] for step in range(n_steps)]

    def _read(self, names: set[str], step: int) -> None:
        for name in names:
            self._last_read[name] = max(step, self._last_read.get(name, 0))


def noun_for(name: str) -> str:
    """The plain letters of a user's name, by which a reader can know it again."""
    return "_".join(re.findall("[a-z]+", name.lower()))[:_MAX_NOUN_LENGTH].rstrip("_") or "value"


def _names_in(expression: str) -> set[str]:
    return set(_QUOTED_OR_NAME.findall(expression)) - {""}
