"""A test procedure that uses the method random stream, an inner method and custom intervals."""

import math

from stepaway.engine.inference.intervals import fill_naive_intervals
from stepaway.engine.methods import FINALIZING_PROCEDURES, PROCEDURES, Method, execution
from stepaway.engine.methods.procedure import CompiledProcedure
from stepaway.engine.methods.selector import restart_method_stream, run_inner_method
from stepaway.engine.numerics.kernel import kernel, make_kernel_switch
from stepaway.engine.numerics.linalg import assign_values


class RandomHalfProcedure(CompiledProcedure):
    """Runs forward selection on a random contiguous half of the rows, with intervals of (0, ∞)."""

    name = "random-half"

    def build_parameters(self, method, default_parameters):
        return default_parameters._replace(starts_from_full=False, has_own_intervals=True)

    def get_inner_settings(self, method):
        return {"procedure": "forward", "criterion": "bic"}

    @staticmethod
    @kernel
    def finalize_model(selector, parameters, x, response, row_indices):
        restart_method_stream(selector)
        half_count = len(row_indices) // 2
        start_index = int(selector.stream.generator.random() * half_count)
        run_inner_method(
            selector, parameters, x, response, row_indices[start_index : start_index + half_count]
        )
        fill_naive_intervals(selector.intervals, selector.fit)
        assign_values(selector.intervals.lower, 0.0)
        assign_values(selector.intervals.upper, math.inf)
        assign_values(selector.intervals.p_values, 0.5)


def register_random_half(monkeypatch):
    """Add the procedure to the registries, and return a method that uses it."""
    procedure = RandomHalfProcedure()
    finalizing_procedures = [*FINALIZING_PROCEDURES, procedure]
    monkeypatch.setitem(PROCEDURES, procedure.name, procedure)
    monkeypatch.setattr("stepaway.engine.methods.FINALIZING_PROCEDURES", finalizing_procedures)
    monkeypatch.setattr(
        execution,
        "_dispatch_finalizer",
        make_kernel_switch([entry.finalize_model for entry in finalizing_procedures]),
    )
    return Method().model_copy(update={"procedure": procedure.name})
