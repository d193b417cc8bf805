"""Categories and labels as they stand in a rule or in the name of a band."""

import re
from typing import Any

from sapwood.table.columns import spelled

_PLAIN_WORDS = re.compile(r"[^\s,{}()'\"]+( [^\s,{}()'\"]+)*")


def by_value(level: Any) -> tuple[bool, Any]:
    """The key that sorts categories: numbers, then text."""
    return isinstance(level, str), level


def quoted(level: Any) -> str:
    """A category or a label, in quotes only where it could be misread."""
    text = spelled(level)
    plain = _PLAIN_WORDS.fullmatch(text) and text.isprintable()
    return text if plain and not {"missing", "not", "and", "or", "then"} & set(text.split()) else repr(text)
