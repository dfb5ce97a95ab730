"""The pieces in which the engine is compiled, so that a job waits only for its own."""

from typing import Literal, NamedTuple

from stepaway.engine.families import FAMILIES
from stepaway.engine.study import Study


class Build(NamedTuple):
    """One compiled entry point, for one family."""

    family_name: str
    variant: Literal["batch", "tuned", "audit"]  # the last two have the tuned methods as well


ALL_BUILDS = [Build(name, variant) for variant in ("batch", "tuned", "audit") for name in FAMILIES]


def list_required_builds(study: Study) -> list[Build]:
    """Return the builds that run `study`. They never vary, since builds may round differently."""
    methods = [method for method in study.methods if not method.runs_in_python]
    if not methods:
        return []
    needs_tuning = any(method.needs_tuning_kernels for method in methods)
    family_names = dict.fromkeys(cell.response for cell in study.cells)
    return [Build(name, "tuned" if needs_tuning else "batch") for name in family_names]
