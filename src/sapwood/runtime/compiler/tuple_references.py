"""Passing named tuples of several arrays to kernels by reference.

Numba would pass each field of each array in a tuple as an argument of its own, in every call. For the
growers' tuples that is hundreds of arguments, which are slow to compile and to copy. A kernel reads a
referenced tuple by its fields' names; it cannot index it, unpack it or return it.
"""

import hashlib
from typing import Any

from llvmlite.ir.values import ArgumentAttributes
from numba import types
from numba.core import cgutils
from numba.core.datamodel import models
from numba.core.imputils import impl_ret_borrowed
from numba.core.registry import cpu_target
from numba.core.typeconv import Conversion
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_cast,
    lower_getattr_generic,
    register_model,
    unbox,
)


class TupleReference(types.Type):
    def __init__(self, named: Any) -> None:
        self.named, self.members = named, tuple(map(by_reference, named))
        super().__init__(f"&{named}")

    @property
    def key(self) -> Any:
        return self.named

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        """Keeps symbols short."""
        return hashlib.sha256(self.name.encode()).hexdigest()[:24], ()

    def can_convert_from(self, _: Any, other: Any) -> Any:
        """Only for a call. Were it "safe", a variable could come to refer to memory that a loop reuses."""
        return Conversion.unsafe if other == self.named else None


def by_reference(kind: Any) -> Any:
    return TupleReference(kind) if isinstance(kind, types.BaseNamedTuple) and _n_arrays(kind) > 1 else kind


def _n_arrays(kind: Any) -> int:
    return sum(map(_n_arrays, kind)) if isinstance(kind, types.BaseTuple) else isinstance(kind, types.Array)


def pass_tuples_by_reference(dispatcher: Any) -> None:
    type_of, template = dispatcher.typeof_pyval, dispatcher.get_call_template

    def type_of_argument(value: Any) -> Any:
        kind = by_reference(type_of(value))
        dispatcher._types_active_call.add(kind)  # keeps its type code alive
        return kind

    dispatcher.typeof_pyval = type_of_argument
    dispatcher.get_call_template = lambda args, keywords: template(list(map(by_reference, args)), keywords)


class _ReadOnly(ArgumentAttributes):
    """llvmlite does not know `readonly`."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self._size = size

    def _to_list(self, *_: Any) -> list[str]:
        return ["noalias", "readonly", "align 8", f"dereferenceable({self._size})"]


@register_model(TupleReference)
class _Pointer(models.PrimitiveModel):
    """Points to a struct of the fields, which holds nested tuples in place."""

    def __init__(self, manager: Any, kind: TupleReference) -> None:
        super().__init__(manager, kind, manager.lookup(kind.named).get_value_type().as_pointer())

    def from_argument(self, builder: Any, value: Any) -> Any:
        """Nothing writes to the struct, so LLVM may move its loads out of loops and branches."""
        size = self.be_type.pointee.get_abi_size(cpu_target.target_context.target_data)
        value.attributes = _ReadOnly(size)
        return value


@infer_getattr
class _FieldTypes(AttributeTemplate):
    key = TupleReference

    def generic_resolve(self, kind: TupleReference, name: str) -> Any:
        return dict(zip(kind.named.fields, kind.members, strict=True)).get(name)


def _read_field(context: Any, builder: Any, kind: TupleReference, reference: Any, name: str) -> Any:
    index = kind.named.fields.index(name)
    place, member = cgutils.gep_inbounds(builder, reference, 0, index), kind.members[index]
    if isinstance(member, TupleReference):
        return place
    return impl_ret_borrowed(context, builder, member, builder.load(place))


def _store(_context: Any, builder: Any, _named: Any, _kind: TupleReference, value: Any) -> Any:
    """For a tuple that a kernel has made and passes on."""
    return cgutils.alloca_once_value(builder, value)


def _unbox(kind: TupleReference, given: Any, c: Any) -> Any:
    reference = cgutils.alloca_once(c.builder, c.context.get_value_type(kind.named))
    return NativeValue(reference, is_error=_fill(kind.named, given, reference, c))


def _fill(kind: Any, given: Any, place: Any, c: Any) -> Any:
    """Unbox a Python object into a struct, and return whether that failed. The caller keeps it alive."""
    if isinstance(kind, types.BaseTuple):
        failed = cgutils.false_bit
        for index, member in enumerate(kind):
            field = cgutils.gep_inbounds(c.builder, place, 0, index)
            failed = c.builder.or_(failed, _fill(member, c.pyapi.tuple_getitem(given, index), field, c))
        return failed
    if isinstance(kind, types.Array):  # with no reference count
        code = c.pyapi.numba_array_adaptor(given, c.builder.bitcast(place, c.pyapi.voidptr))
        return cgutils.is_not_null(c.builder, code)
    native = c.unbox(kind, given)
    c.builder.store(native.value, place)
    return native.is_error


lower_getattr_generic(TupleReference)(_read_field)
lower_cast(types.BaseNamedTuple, TupleReference)(_store)
unbox(TupleReference)(_unbox)
