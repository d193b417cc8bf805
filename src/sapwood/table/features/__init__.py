"""The operations that make features from columns. A new one is a file here, and a line in `OPERATIONS`."""

from typing import TYPE_CHECKING, Literal

from sapwood.table.features.arithmetic import ARITHMETIC
from sapwood.table.features.base import Operation
from sapwood.table.features.calendar import CALENDAR_PARTS
from sapwood.table.features.keys import KEY_LOOKUPS
from sapwood.table.features.lookups import LOOKUPS
from sapwood.table.features.relative import RELATIVES
from sapwood.table.features.text import TEXT_OPERATIONS
from sapwood.table.features.value import Value

# A name is saved in model files, so it never changes. SQL steps are named after it: use only a to z.
OPERATIONS: dict[str, Operation] = {
    "value": Value(),
    **CALENDAR_PARTS,
    **LOOKUPS,
    **KEY_LOOKUPS,
    **ARITHMETIC,
    **RELATIVES,
    **TEXT_OPERATIONS,
}

if TYPE_CHECKING:
    OperationName = str
else:  # loading reads the options, and asks for an upgrade where a file has another
    OperationName = Literal[tuple(OPERATIONS)]
