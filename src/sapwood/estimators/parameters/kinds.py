"""The kinds of value that a parameter allows: each has a check, and the words that name it in a docstring."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from sapwood.estimators.parameters import checks

_MAX_OPTIONS_NAMED = 4  # more do not fit on the line, so the parameter's text lists them


@dataclass(frozen=True)
class Kind:
    """`kind | "auto"`, `kind | None` and `kind | callable` also allow those."""

    names: tuple[str, ...]
    check: Callable[..., Any] | None = None
    """Takes the name, the value and any limits that only a fit knows. None if its reader checks it."""
    also: tuple[Any, ...] = ()

    def __or__(self, other: Any) -> "Kind":
        return replace(self, also=(*self.also, other))

    def __str__(self) -> str:
        *others, last = (*self.names, *map(_spelled, self.also))
        return f"{', '.join(others)} or {last}" if others else last

    def read(self, name: str, value: Any, limits: tuple[Any, ...], none: Any) -> Any:
        assert self.check is not None, f"{name} is checked where it is used"
        if value is None and None in self.also:
            return none
        if callable(value) and callable in self.also:
            return value
        if isinstance(value, str) and value in self.also:
            return None if value == "auto" else value
        return self.check(name, value, *limits)


def whole(minimum: int, maximum: int | None = None) -> Kind:
    """A fit may give the maximum as its limit."""
    return Kind(("int",), lambda name, value, limit=maximum: checks.whole(name, value, minimum, limit))


def real(interval: str) -> Kind:
    return Kind(("float",), lambda name, value: checks.real(name, value, interval))


def one_of(*options: str | None) -> Kind:
    names = tuple(map(_spelled, sorted(options, key=lambda option: option is None)))

    def check(name: str, value: Any) -> str | None:
        chosen = checks.one_of(name, value, options)
        return None if chosen == "auto" else chosen

    return Kind(names if len(names) <= _MAX_OPTIONS_NAMED else ("str",), check)


def row_count(minimum: int) -> Kind:
    """Its limit is the table's number of rows."""
    return Kind(("int", "float"), lambda name, value, n_rows: checks.row_count(name, value, n_rows, minimum))


def described(*names: str) -> Kind:
    """A value that only its reader can check, against the columns, the classes or the machine."""
    return Kind(names)


def _spelled(value: Any) -> str:
    return "callable" if value is callable else repr(value).replace("'", '"')


FLAG = Kind(("bool",), checks.flag)
FEATURE_COUNT = Kind(("int", "float", '"sqrt"', '"log2"', "None"), checks.feature_count)
