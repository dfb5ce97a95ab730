"""Have numba optimise and emit each kernel once.

By default numba emits machine code for every function together with all that it calls, and does so
again at each level above it. With these patches inner functions stay unoptimised until the entry
point links them all. They only shorten compilation, and a test holds the results to those without
them. They change numba for the whole process, so only the compiler's process may apply them.
"""

from typing import Any

from llvmlite.binding import Linkage
from numba.core.codegen import JITCodeLibrary, JITCPUCodegen

ENTRY_PREFIX = "stepaway_entry_"


def patch_numba_linking() -> None:
    """Make numba defer optimisation and code emission to functions named with `ENTRY_PREFIX`."""
    finalize = JITCodeLibrary.finalize
    set_env = JITCPUCodegen.set_env

    def finalize_entry(library: Any) -> None:
        if library.name.startswith(ENTRY_PREFIX):
            _link_callees(library)
            finalize(library)
        library._finalized = True

    def set_env_if_emitted(codegen: Any, name: str, environment: Any) -> None:
        if codegen._engine.get_global_value_address(name):
            set_env(codegen, name, environment)

    def skip_optimisation(library: Any, module: Any) -> None:
        module.data_layout = library._codegen._data_layout

    JITCodeLibrary.finalize = finalize_entry
    JITCodeLibrary._optimize_functions = skip_optimisation
    JITCPUCodegen.set_env = set_env_if_emitted


def _link_callees(entry: Any) -> None:
    """Link into the library `entry` the unoptimised module of every function that it reaches."""
    module = entry._final_module
    callees = {}
    pending = list(entry._linking_libraries)
    while pending:
        if id(library := pending.pop()) not in callees:
            callees[id(library)] = library
            pending += library._linking_libraries
    entry_names = {function.name for function in _list_defined_functions(module)}
    for library in callees.values():
        callee_module = library._final_module.clone()
        # Weak linkage keeps a function whose caller has not been linked yet.
        for function in _list_defined_functions(callee_module):
            if function.linkage in (Linkage.external, Linkage.linkonce_odr):
                function.linkage = Linkage.weak_odr
        module.link_in(callee_module)
    # Internal linkage lets LLVM drop a function that is inlined everywhere.
    for function in _list_defined_functions(module):
        if function.name not in entry_names and function.name.startswith("_Z"):
            function.linkage = Linkage.internal
    entry._linking_libraries = []


def _list_defined_functions(module: Any) -> list[Any]:
    return [function for function in module.functions if not function.is_declaration]
