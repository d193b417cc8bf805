"""R's write.table starts each row with a label, and gives the header no cell for it."""

import re
from collections.abc import Sequence

from sapwood.files.formats.spaces import are_numbers

# Commas that may lie inside a cell: 3,5 or 1,250.00 or Smith, J.
_INNER_COMMA = re.compile(r"\d,\d+(,|$)|\d,\d{3}\.|, ")
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*+"(?![^\s,;|"])', re.DOTALL)
_FRACTION = re.compile(r"[-+]?\d*[.,]\d+|-\d+")


def has_row_labels(lines: Sequence[str], separator: str) -> bool:
    """Whether each row has one cell more than the header, and starts with one that no other row has.

    Without R's quotes, a separator inside each row's text would look the same, so nothing may hint at one.
    """
    cell = re.compile(rf'(?:"(?:[^"\\]|\\.)*+"|[^\x{ord(separator):02x}])*+(?:\x{ord(separator):02x})')
    names, *rows = (
        [own[:-1] for own in cell.findall(line.strip(" ") + separator) if separator != " " or own != " "]
        for line in lines
    )
    if not (rows and names[0] and all(len(row) == len(names) + 1 for row in rows)):
        return False
    labels = [row[0] for row in rows]
    if not (all(labels) and len(set(labels)) == len(labels) and any(row[-1] for row in rows)):
        return False
    if all(text.startswith('"') for text in (*names, *labels)):
        return True
    if separator not in ", ":
        return not any(map(_FRACTION.fullmatch, labels))
    are_counts = all(map(str.isdecimal, labels))
    if separator == ",":
        return (
            len(names) > 1 and are_counts and not all(_INNER_COMMA.search(",".join(row[1:])) for row in rows)
        )
    is_word_then_number = all(label[0].isalpha() for label in labels) and are_numbers(
        [row[1] for row in rows]
    )
    return len(names) > 1 and (are_counts or is_word_then_number)


def escapes_quotes(lines: Sequence[str]) -> bool:
    """Whether a quote inside quoted text has a backslash before it, as R writes it."""
    return lines[0].startswith('"') and not any(line.replace('\\"', "").count('"') % 2 for line in lines)


def whole_rows(lines: list[str]) -> list[str]:
    """The first lines, with those joined that quoted text runs across. The last row may be cut short."""
    if not lines[0].startswith('"'):
        return lines
    rows = _QUOTED.sub(lambda text: text[0].replace("\n", " "), "\n".join(lines)).split("\n")
    return rows[:-1] if len(rows) > 2 else rows
