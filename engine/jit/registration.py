"""Hand the functions marked in `kernel.py` to numba."""

from pkgutil import resolve_name
from typing import Any

from numba import types
from numba.extending import intrinsic, overload

from stepaway.engine.numerics import kernel
from stepaway.engine.numerics.kernel import Function

_STRICT_OPTIONS = {
    "_nrt": False,
    "error_model": "numpy",
    "fastmath": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}
# Sums vectorise only if they may be reordered. NaN and infinity keep their meaning.
_VECTORISED_OPTIONS = _STRICT_OPTIONS | {"fastmath": {"reassoc", "contract"}}


def register_kernels(includes_tuning: bool) -> None:
    """Make every marked function that has been imported callable from compiled code.

    Unless `includes_tuning`, tuning kernels compile to a stub, which shortens compilation.
    """
    for function in kernel.KERNELS:
        _register_overload(function, function, _STRICT_OPTIONS)
    for function in kernel.TUNING_KERNELS:
        _register_overload(
            function, function if includes_tuning else _raise_not_implemented, _STRICT_OPTIONS
        )
    for function in kernel.ALLOCATING_KERNELS:
        _register_overload(function, function, _STRICT_OPTIONS | {"_nrt": True})
    for function, loop in kernel.PRIMITIVES:
        if isinstance(loop, str):
            _register_overload(function, resolve_name(loop), _STRICT_OPTIONS)
        else:
            _register_overload(function, loop, _VECTORISED_OPTIONS)
    for formula in dict.fromkeys(formula for *_, formula in kernel.FORMULAS):
        _register_overload(formula, formula, _STRICT_OPTIONS)
    for kind, function, formula in kernel.FORMULAS:
        _register_overload(
            function,
            _build_loops(formula)[kind],
            _VECTORISED_OPTIONS if kind == "total" else _STRICT_OPTIONS,
        )
    for dispatcher in kernel.GENERICS:
        _register_generic(dispatcher)


def _raise_not_implemented(*arguments: Any) -> None:
    raise NotImplementedError


def _register_overload(function: Function, body: Function, options: dict[str, Any]) -> None:
    """Have compiled calls of `function` run `body`, compiled with the numba `options`."""
    overload(function, jit_options=options, strict=False)(lambda *arguments: body)


def _register_generic(dispatcher: Any) -> None:
    """Have compiled calls of `dispatcher` run the kernel for their first argument's class."""

    def select_implementation(first: Any, *rest: Any) -> Any:
        return dispatcher.dispatch(first.instance_class)

    overload(dispatcher, jit_options=_STRICT_OPTIONS, strict=False)(select_implementation)


def _build_loops(formula: Function) -> dict[str, Function]:
    """Return the element-by-element loops of `formula`, by the kind of its marker."""

    def fill_elements(out: Any, *operands: Any) -> None:
        for i in range(len(out)):
            out[i] = formula(*_get_elements(operands, i))

    def update_elements(target: Any, *operands: Any) -> None:
        for i in range(len(target)):
            target[i] = formula(target[i], *_get_elements(operands, i))

    def sum_elements(vector: Any, *operands: Any) -> float:
        result = 0.0
        for i in range(len(vector)):
            result += formula(vector[i], *_get_elements(operands, i))
        return result

    loops: dict[str, Function] = {
        "fill": fill_elements,
        "update": update_elements,
        "total": sum_elements,
    }
    for loop in loops.values():
        loop.__qualname__ = f"{formula.__name__}_{loop.__name__}"  # as profilers will show it
    return loops


def _type_elements(typing_context: Any, operands: Any, index: Any) -> Any:
    """Element `index` of each contiguous array in a tuple, with scalars passed through."""
    assert all(
        operand_type.is_contig for operand_type in operands if isinstance(operand_type, types.Array)
    )
    result = types.Tuple(
        [getattr(operand_type, "dtype", operand_type) for operand_type in operands]
    )

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = []
        for operand_index, operand_type in enumerate(operands):
            value = builder.extract_value(arguments[0], operand_index)
            if isinstance(operand_type, types.Array):
                data = context.make_array(operand_type)(context, builder, value).data
                value = builder.load(builder.gep(data, [arguments[1]], inbounds=True))
            values.append(value)
        return context.make_tuple(builder, result, values)

    return result(operands, index), generate_code


_get_elements = intrinsic(_type_elements)
