"""R's write.table starts each row with a label, and gives the header no cell for it."""

import re
from collections.abc import Sequence

# Commas that may lie inside a cell: 3,5 or 1,250.00 or Smith, J.
_INNER_COMMA = re.compile(r"\d,\d+(,|$)|\d,\d{3}\.|, ")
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
    if len(names) < 2 or not all(map(str.isdecimal, labels)):
        return False
    if separator == ",":
        return not all(_INNER_COMMA.search(",".join(row[1:])) for row in rows)
    return True
