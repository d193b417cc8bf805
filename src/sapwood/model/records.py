"""Dataclasses and named tuples to plain dicts and back, checked against their annotations.

Field names are therefore part of the file format. A new field needs a default, which is what older
files get; a field that holds its default is not written.
"""

import dataclasses
import functools
import types
import typing
from typing import Any, Literal, TypeVar

Record = TypeVar("Record")


class UnknownFieldError(ValueError):
    """A record has a field or an option that only a later release knows."""


def to_plain(value: Any) -> Any:
    """A record, and the records inside it, as dicts."""
    if dataclasses.is_dataclass(value):
        fields = ((field, getattr(value, field.name)) for field in dataclasses.fields(value))
        return {
            field.name: to_plain(item)
            for field, item in fields
            if not (type(item) is type(field.default) and item == field.default)
        }
    if isinstance(value, tuple):
        items = [to_plain(item) for item in value]
        return dict(zip(value._fields, items, strict=True)) if hasattr(value, "_fields") else items
    return value


def from_plain(kind: type[Record], value: Any) -> Record:
    """The record that `to_plain` was given; raises TypeError where `value` is no such record."""
    return typing.cast(Record, _restore(kind, value, kind.__name__))


_annotations = functools.cache(typing.get_type_hints)


def _restore(kind: Any, value: Any, where: str) -> Any:
    origin, options = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return value if type(value) in options else _restore(options[0], value, where)
    if origin is tuple and isinstance(value, list):
        return tuple(_restore(options[0], item, where) for item in value)
    if (dataclasses.is_dataclass(kind) or hasattr(kind, "_fields")) and isinstance(value, dict):
        fields = _annotations(kind)
        if unknown := value.keys() - fields.keys():
            raise UnknownFieldError(f"{where}.{unknown.pop()}")
        return kind(**{name: _restore(fields[name], item, f"{where}.{name}") for name, item in value.items()})
    if kind is Any or type(value) is (origin or kind) or (kind is float and type(value) is int):
        return value
    if origin is Literal and isinstance(value, str):
        if value not in options:
            raise UnknownFieldError(f"{where} = {value[:40]!r}")
        return value
    raise TypeError(f"{where} holds the wrong kind of value")
