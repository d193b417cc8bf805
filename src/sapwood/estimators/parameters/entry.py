"""An entry of the parameter table, and which of its meanings a class has."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from sapwood.estimators.parameters.kinds import Kind


@dataclass(frozen=True)
class Meaning:
    kind: Kind
    text: str
    of: str = "*"
    """The classes that it is for, as patterns between spaces."""


class Parameter:
    """A name's meanings, of which the first that fits a class holds, and the peers' names for it."""

    def __init__(self, *meanings: Meaning, peers: str = "") -> None:
        self.meanings, self.peers = meanings, peers

    def meaning_for(self, class_name: str) -> Meaning | None:
        for meaning in self.meanings:
            if any(fnmatchcase(class_name, pattern) for pattern in meaning.of.split()):
                return meaning
        return None
