"""Whether a column's name suggests that its values name entities."""

import re

_NOUNS = (
    "patient|subject|participant|person|individual|respondent|customer|client|user|member|account|household|"
    "student|employee|worker|player|driver|speaker|author|animal|device|machine|sensor|engine|vehicle|"
    "store|shop|site|station|hospital|clinic|school|firm|company|session|entity"
)
_ENTITY = re.compile(rf"(^| )({_NOUNS}) ?(id|no|nr|nbr|num|number|code|key|name)?$")
_IDENTIFIER = re.compile(r"(^| )(id|uid|uuid)$")


def names_entity(name: str) -> bool:
    return bool(_ENTITY.search(_words(name)))


def names_identifier(name: str) -> bool:
    return bool(_IDENTIFIER.search(_words(name)))


def _words(name: str) -> str:
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).lower()
