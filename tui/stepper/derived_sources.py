"""Derive the data sources and scenarios that compare two methods on the same data."""

from dataclasses import replace

from stepaway.api.selection import Replicate
from stepaway.engine.errors import InputError
from stepaway.engine.methods import Method
from stepaway.engine.settings import SettingError
from stepaway.reports.numbers import describe_method
from stepaway.scenarios.schema import Scenario
from stepaway.tui.data_sources import (
    DataSource,
    GeneratedSource,
    UserTableSource,
    add_edited_suffix,
)
from stepaway.tui.stepper.comparison_labels import label_differences

_NUISANCE_COUNTS = [0, *(factor * 10**power for power in range(5) for factor in (5, 10, 20))]


def replace_method(data_source: DataSource, method: Method) -> DataSource:
    """Return a source with the same data and `method`. Raise `InputError` if it cannot run."""
    if isinstance(data_source, UserTableSource):
        return replace(data_source, method=method)
    data = data_source.data_settings
    try:
        method.check_data_shape(
            data.observations, data.column_count, data.true_variables, data.family
        )
        data.find_forced_columns(method.keep)
    except SettingError as error:
        raise InputError(f"{error}.") from None
    original = data_source.to_batch_scenario(data_source.replicate.scenario.study.replicate_count)
    study = replace(original.study, methods=(method,))
    scenario = Scenario(add_edited_suffix(original.name), study, describe_method(method))
    return GeneratedSource(Replicate(scenario, data_source.index), theme=data_source.theme)


def step_nuisance_count(data_source: GeneratedSource, direction: int) -> DataSource:
    """Return `data_source` with fewer (`direction` -1) or more (1) nuisance candidates offered.

    The method's `nuisance` setting moves to the adjacent value of 0, 5, 10, 20, 50, ..., all.
    Raise `InputError` if it is already at that end.
    """
    method = data_source.method
    max_count = data_source.data_settings.candidates - data_source.data_settings.true_variables
    current_count = max_count if method.nuisance is None else min(method.nuisance, max_count)
    counts = [*(count for count in _NUISANCE_COUNTS if count < max_count), max_count]
    label = "noise" if data_source.data_settings.is_nuisance_all_noise else "nuisance"
    if direction > 0:
        if current_count == max_count:
            raise InputError(
                f"Every {label} candidate is offered. For more, press e and raise candidates."
            )
        new_count = min(count for count in counts if count > current_count)
    else:
        if current_count == counts[0]:
            raise InputError(f"No {label} candidate is offered now. Press > to offer some.")
        new_count = max(count for count in counts if count < current_count)
    nuisance = None if new_count == max_count else new_count
    return replace_method(data_source, method.model_copy(update={"nuisance": nuisance}))


def build_comparison_scenario(
    data_source: GeneratedSource, reference_method: Method, replicate_count: int
) -> Scenario:
    """Return a scenario that runs the method of `data_source` against `reference_method`."""
    original = data_source.to_batch_scenario(replicate_count)
    labels = label_differences(
        reference_method,
        data_source.method,
        data_source.family,
        data_source.data_settings.is_nuisance_all_noise,
    )
    reference_label, changed_label = labels or ("original", "identical copy")
    title = f"{changed_label} versus {reference_label}"
    if reference_method.procedure == data_source.method.procedure:
        # A method's name is the subject of sentences in the report, so it needs the procedure.
        reference_label = f"{reference_method.procedure} ({reference_label})"
        changed_label = f"{reference_method.procedure} ({changed_label})"
    methods = (
        reference_method.model_copy(update={"name": reference_label}),
        data_source.method.model_copy(update={"name": changed_label}),
    )
    study = replace(original.study, methods=methods, baseline=reference_label)
    return Scenario(original.name, study, title)
