"""Decorators for code that runs interpreted for one replicate and compiled for a batch.

Nothing here imports numba: each decorator adds its function to a list, and
`engine/jit/registration.py` passes the lists to the compiler. Only an `allocating_kernel` may
allocate, so that other compiled code needs no reference counting. Loops over rows or candidates go
through `elementwise`, `in_place`, `summed` or a `primitive`, each of which is a single NumPy call
when interpreted.
"""

from collections.abc import Callable, Sequence
from functools import singledispatch
from typing import Any, Protocol, cast

import numpy as np
from numpy.typing import NDArray

from stepaway.engine.threads import check_cancelled

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]
type Values = Any  # a whole array when interpreted, one of its elements when compiled
type Function = Callable[..., Any]


class GenericFunction[**P, R](Protocol):
    """A function that dispatches on the class of its first argument, as `generic` returns."""

    def __call__(self, *arguments: P.args, **keywords: P.kwargs) -> R: ...

    def register[F: Function](self, record_class: type) -> Callable[[F], F]:
        """Return a decorator that registers the implementation for `record_class`."""


KERNELS: list[Function] = []
ALLOCATING_KERNELS: list[Function] = []
PRIMITIVES: list[tuple[Function, Function | str]] = []  # NumPy function, compiled loop
FORMULAS: list[tuple[str, Function, Function]] = []  # kind of loop, NumPy function, formula
GENERICS: list[Any] = []
TUNING_KERNELS: list[Function] = []


def kernel[F: Function](function: F) -> F:
    """Mark a function that compiled code may call."""
    KERNELS.append(function)
    return function


def tuning_kernel[F: Function](function: F) -> F:
    """Mark a kernel that only tuned methods call. A study with none is compiled without it."""
    TUNING_KERNELS.append(function)
    return function


def allocating_kernel[F: Function](function: F) -> F:
    """Mark a kernel that allocates temporary arrays. It may return scalars only."""
    ALLOCATING_KERNELS.append(function)
    return function


def primitive[F: Function](loop: Function | str) -> Callable[[F], F]:
    """Return a decorator that marks a NumPy function, which compiled code replaces by `loop`.

    The compiler may reorder the floating-point operations of `loop`. A loop that needs numba
    itself is passed by name, as "module:function", and is not reordered.
    """

    def register_primitive(function: F) -> F:
        PRIMITIVES.append((function, loop))
        return function

    return register_primitive


@primitive(lambda: None)
def poll_cancellation() -> None:
    """Raise if this thread's work has been cancelled. In compiled code it does nothing."""
    check_cancelled()


def generic[**P, R](function: Callable[P, R]) -> GenericFunction[P, R]:
    """Mark an operation that dispatches on the class of its first argument.

    `function` is the default implementation. Compiled code dispatches at compile time.
    """
    dispatcher: Any = singledispatch(function)
    GENERICS.append(dispatcher)
    return cast(GenericFunction[P, R], dispatcher)


def make_kernel_switch(kernels: Sequence[Function]) -> Callable[..., None]:
    """Return a kernel `call_kernel(index, *arguments)` that calls kernels[index](*arguments).

    The `kernels` must have the same signature. Dispatch is at run time, so one compiled loop
    serves them all. An index out of range raises IndexError.
    """
    first_kernel = kernels[0]
    call_remaining = make_kernel_switch(kernels[1:]) if len(kernels) > 1 else _raise_index_error

    def call_kernel(index: int, *arguments: Any) -> None:
        if index == 0:
            first_kernel(*arguments)
        else:
            call_remaining(index - 1, *arguments)

    module_name = first_kernel.__module__.rpartition(".")[2]
    call_kernel.__qualname__ = f"choose_{module_name}_{len(kernels)}"
    return kernel(call_kernel)


@kernel
def _raise_index_error(index: int, *arguments: Any) -> None:
    raise IndexError


def elementwise(formula: Function) -> Callable[..., None]:
    """Turn `formula` into `fill_vector(out, *operands)`, which sets out = formula(*operands).

    Each operand is a scalar, or a contiguous vector at least as long as `out`.
    """

    def fill_vector(out: Floats, *operands: Any) -> None:
        out[:] = formula(*_trim_operands(operands, len(out)))

    FORMULAS.append(("fill", fill_vector, formula))
    return fill_vector


def in_place(formula: Function) -> Callable[..., None]:
    """Turn `formula` into `update_vector(target, *operands)`, which overwrites `target`.

    It sets target = formula(target, *operands), with operands as for `elementwise`.
    """

    def update_vector(target: Floats, *operands: Any) -> None:
        target[:] = formula(target, *_trim_operands(operands, len(target)))

    FORMULAS.append(("update", update_vector, formula))
    return update_vector


def summed(formula: Function) -> Callable[..., float]:
    """Turn `formula` into `sum_vector(vector, *operands)`, its sum over len(`vector`) elements.

    It returns Σ formula(vector, *operands), with operands as for `elementwise`.
    """

    def sum_vector(vector: Floats, *operands: Any) -> float:
        values = formula(vector, *_trim_operands(operands, len(vector)))
        return np.add.reduce(values)  # type: ignore[no-any-return]

    FORMULAS.append(("total", sum_vector, formula))
    return sum_vector


def _trim_operands(operands: tuple[Any, ...], length: int) -> list[Any]:
    """Truncate each array to `length`, since compiled loops read only that leading part."""
    return [operand[:length] if type(operand) is np.ndarray else operand for operand in operands]
