"""Watch stepwise regression fool itself, then measure how often it does.

The names in `__all__` are the public API, which docs/reference.md describes. Each is imported on
first use, so that `import stepaway` loads no other module.
"""

lazy from stepaway.api.auditing import Audit, audit
lazy from stepaway.api.runs import Run, open_run, run
lazy from stepaway.api.selection import Selection, select, trace
lazy from stepaway.engine.errors import InputError, StepawayError
lazy from stepaway.scenarios.keys import DataKeys, MethodGridKeys, MethodKeys, ScenarioKeys
lazy from stepaway.scenarios.loading import load_scenario, make_scenario
lazy from stepaway.scenarios.schema import Scenario

__all__ = [
    "Audit",
    "DataKeys",
    "InputError",
    "MethodGridKeys",
    "MethodKeys",
    "Run",
    "Scenario",
    "ScenarioKeys",
    "Selection",
    "StepawayError",
    "audit",
    "load_scenario",
    "make_scenario",
    "open_run",
    "run",
    "select",
    "trace",
]


def __dir__() -> list[str]:
    return __all__
