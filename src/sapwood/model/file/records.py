"""Records (dataclasses and named tuples) to plain dicts and back, checked against their annotations.

The keys come from the wire schema in `wire.py`. A field that holds its default is not written, and an
absent key takes the default. A scorer's keys lie among those of its model, so the annotation of a saved model
names the scorer's class: `Annotated[FittedModel, TreeScorer]`. Of several, the keys tell which.
"""

import dataclasses
import functools
import types
import typing
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

from sapwood.model.file import wire
from sapwood.model.fitted import FittedModel
from sapwood.model.scorer import Scorer

Record = TypeVar("Record")


class UnknownFieldError(ValueError):
    """A record has a field or an option that only a later release knows."""


def is_record(kind: Any) -> bool:
    return dataclasses.is_dataclass(kind) or hasattr(kind, "_fields")


def _is_default(value: Any, default: Any) -> bool:
    return type(value) is type(default) and bool(value == default)


def to_plain(value: Any) -> Any:
    """A record, and the records inside it, as dicts."""
    kind: type = type(value)
    if not is_record(kind):
        return [to_plain(item) for item in value] if isinstance(value, tuple) else value
    defaults = _defaults(kind)
    items = ((key, getattr(value, name), defaults[name]) for key, name in _names_by_key(kind).items())
    plain = {key: to_plain(item) for key, item, default in items if not _is_default(item, default)}
    scorer = plain.pop(wire.SCORER, {})
    return plain | {key: item for key, item in scorer.items() if key not in plain}


def from_plain(kind: type[Record], value: Any) -> Record:
    """The record that `to_plain` was given; raises TypeError where `value` is no such record."""
    return typing.cast(Record, _restore(kind, value, kind.__name__))


def model_from_plain(scorer: type[Scorer], value: Any) -> FittedModel:
    """`from_plain` for a model whose scorer is of this class."""
    return typing.cast(FittedModel, _restore(Annotated[FittedModel, scorer], value, "FittedModel"))


def to_note(record: Any) -> dict[str, Any]:
    """A flat record to keep among a model's facts. It holds every field, since a default may change."""
    kind: type = type(record)
    return {key: getattr(record, name) for key, name in _names_by_key(kind).items()}


def from_note(kind: type[Record], note: Mapping[str, Any]) -> Record:
    """The record that `to_note` was given. As with any note, an unknown key is ignored."""
    names = _names_by_key(typing.cast(type, kind))
    return kind(**{name: note[key] for key, name in names.items() if key in note})


_annotations = functools.cache(functools.partial(typing.get_type_hints, include_extras=True))


def _defaults(kind: Any) -> dict[str, Any]:
    """Every field's default, in the fields' order; MISSING for a field that has none."""
    if not dataclasses.is_dataclass(kind):
        return {name: kind._field_defaults.get(name, dataclasses.MISSING) for name in kind._fields}
    return {
        field.name: field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
        for field in dataclasses.fields(kind)
    }


@functools.cache
def _names_by_key(kind: type) -> dict[str, str]:
    """A field that the wire schema lacks fails a test. It is saved under its own name, so it is not lost."""
    keys = {name: key for key, name in wire.RECORDS.get(kind.__name__, {}).items()}
    return {keys.get(name, name): name for name in _defaults(kind)}


def _restore(kind: Any, value: Any, where: str) -> Any:
    origin, options = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return value if type(value) in options else _restore(options[0], value, where)
    if origin is Annotated and isinstance(value, dict):
        model, *scorers = options
        scorer = max(scorers, key=lambda own: len(_names_by_key(own).keys() & value.keys()))
        ours, theirs = _names_by_key(model).keys() - {wire.SCORER}, _names_by_key(scorer)
        rest = {key: item for key, item in value.items() if key in theirs or key not in ours}
        own = {key: item for key, item in value.items() if key in ours}
        return _restore(model, own | {wire.SCORER: _restore(scorer, rest, where)}, where)
    if origin is tuple and isinstance(value, list):
        return tuple(_restore(options[0], item, where) for item in value)
    if is_record(kind) and isinstance(value, dict):
        names, hints = _names_by_key(kind), _annotations(kind)
        if kind.__name__ in wire.OPEN_RECORDS:
            value = {key: item for key, item in value.items() if key in names}
        if unknown := value.keys() - names.keys():
            raise UnknownFieldError(f"{where}.{unknown.pop()}")
        return kind(
            **{names[key]: _restore(hints[names[key]], value[key], f"{where}.{key}") for key in value}
        )
    if (
        kind in (Any, Scorer)
        or type(value) is (dict if origin is Mapping else origin or kind)
        or (kind is float and type(value) is int)
    ):
        return value
    if origin is Literal and isinstance(value, str):
        if value not in options:
            raise UnknownFieldError(f"{where} = {value[:40]!r}")
        return value
    raise TypeError(f"{where} holds the wrong kind of value")
