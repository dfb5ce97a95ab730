"""Order the methods so that forward searches can share one path."""

from collections.abc import Hashable, Sequence

from stepaway.engine.families import Family
from stepaway.engine.methods import Method
from stepaway.engine.search.parameters import MethodParameters

# The approximate p-value at which each stops. A wrong order costs time, but changes no result.
_ALPHA_BY_CRITERION = {"ebic": 0.001, "bic": 0.02, "aic": 0.157, "adjusted-r2": 0.32}


def order_methods(methods: Sequence[Method], family: Family) -> list[MethodParameters]:
    """Return the parameters of the compiled methods, in execution order.

    Forward searches that follow the same path are adjacent, and go from the strictest stopping
    rule to the loosest, so that each continues from the previous one's model. All but the first
    of such a group have `shares_previous_path` set.
    """
    groups: dict[Hashable, list[tuple[float, MethodParameters]]] = {}
    for method_index, method in enumerate(methods):
        if method.runs_in_python:
            continue
        parameters = method.build_parameters(method_index)
        is_plain_forward = method.procedure == "forward" and not (
            method.needs_tuning_kernels or method.uses_sidak
        )
        # Trial fits leave rounding errors behind, and no method may depend on which others run.
        uses_trial_fits = family.needs_trial_fits and parameters.uses_likelihood_ratio
        path_key = method.keep, method.nuisance, method.screen, method.screen_in
        group_key = path_key if is_plain_forward and not uses_trial_fits else method_index
        stopping_threshold = (
            method.size
            if method.has_fixed_size
            else _ALPHA_BY_CRITERION.get(method.criterion, method.enter)
        )
        groups.setdefault(group_key, []).append((stopping_threshold, parameters))
    return [
        parameters._replace(shares_previous_path=index > 0)
        for group in groups.values()
        for index, (_, parameters) in enumerate(sorted(group))
    ]
