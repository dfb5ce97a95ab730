"""Let compiled code pass its records by pointer.

numba passes a named tuple as all the words of all its arrays: hundreds of arguments to every
call, which slows the calls and doubles the time to compile. Our records never change once built,
so a pointer to one copy serves as well.
"""

import zlib
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model


class RecordReference(types.Type):  # type: ignore[misc]
    """The numba type of a pointer to a named tuple of the type `record`."""

    def __init__(self, record: Any) -> None:
        self.record_type = record
        self.instance_class = record.instance_class
        super().__init__(name=f"Reference({record})")

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        # Families are compiled apart and loaded together, so their symbols must differ.
        return f"{self.instance_class.__name__}{zlib.crc32(self.name.encode())}", ()

    def get_field_type(self, name: str) -> Any:
        """Return the numba type of the field `name`. A nested record is a reference too."""
        field_type = self.record_type.types[self.record_type.fields.index(name)]
        return (
            RecordReference(field_type)
            if isinstance(field_type, types.BaseNamedTuple)
            else field_type
        )


class _PointerModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, reference_type: RecordReference) -> None:
        super().__init__(
            manager,
            reference_type,
            manager.lookup(reference_type.record_type).get_value_type().as_pointer(),
        )


class _FieldTemplate(AttributeTemplate):  # type: ignore[misc]
    key = RecordReference

    def generic_resolve(self, reference_type: RecordReference, name: str) -> Any:
        return (
            reference_type.get_field_type(name)
            if name in reference_type.record_type.fields
            else None
        )


def _load_field(
    context: Any, builder: Any, reference_type: RecordReference, pointer: Any, name: str
) -> Any:
    """Emit code that loads the field `name`, or takes its address if it is a nested record."""
    address = cgutils.gep_inbounds(
        builder, pointer, 0, reference_type.record_type.fields.index(name)
    )
    return (
        address
        if isinstance(reference_type.get_field_type(name), RecordReference)
        else builder.load(address)
    )


def _type_reference(typing_context: Any, record: Any) -> Any:
    """Return the signature and the code generator of `make_reference`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once_value(builder, arguments[0])

    return RecordReference(record)(record), generate_code


register_model(RecordReference)(_PointerModel)
infer_getattr(_FieldTemplate)
lower_getattr_generic(RecordReference)(_load_field)

# `make_reference(record)` is valid until its caller returns. Fields are not reference counted.
make_reference = intrinsic(_type_reference)
