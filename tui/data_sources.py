"""The inputs that the app can trace: one replicate of a scenario, or a user's table."""

from dataclasses import dataclass, replace

import numpy as np

from stepaway.api.selection import Replicate
from stepaway.engine.families import Family
from stepaway.engine.generate.data_settings import DataSettings
from stepaway.engine.methods import Method
from stepaway.engine.trace.tracer import Tracer
from stepaway.reports.numbers import describe_cell
from stepaway.scenarios.loading import load_scenario
from stepaway.scenarios.schema import MAX_REPLICATES, Scenario
lazy from stepaway.datasets.row_structure import StructuredTable
lazy from stepaway.engine.aggregation.results import Results
lazy from stepaway.engine.audit.decoys import add_decoys

_EDITED_SUFFIX = " (edited)"

# A dataclass evaluates its annotations, which would import pandas. An alias is evaluated on use.
type _Table = StructuredTable


@dataclass(frozen=True)
class GeneratedSource:
    """One replicate of one cell and one method of a scenario."""

    replicate: Replicate
    batch_results: Results | None = None  # of the batch from which the replicate was opened
    theme: str = ""  # if not empty, its names are displayed in place of x1, x2, ...

    @property
    def name(self) -> str:
        return self.replicate.scenario.name

    @property
    def index(self) -> int:
        return self.replicate.index

    @property
    def seed(self) -> int:
        return self.replicate.scenario.study.seed

    @property
    def data_settings(self) -> DataSettings:
        return self.replicate.scenario.study.cells[self.replicate.cell_index]

    @property
    def family(self) -> Family:
        return self.data_settings.family

    @property
    def method(self) -> Method:
        return self.replicate.scenario.study.methods[self.replicate.method_index]

    @property
    def status_items(self) -> list[str]:
        """The labels that identify these data well enough to reproduce them."""
        items = [self.name]
        if len(self.replicate.scenario.study.cells) > 1:
            items.append(f"cell {self.replicate.cell_index}")
        return [*items, f"seed {self.seed}", f"replicate {self.index}"]

    @property
    def data_identity(self) -> tuple[object, ...]:
        """A key that is equal for sources with the same data, whatever their methods."""
        return self.seed, self.data_settings.to_document(), self.index

    def replace_index(self, index: int) -> GeneratedSource:
        """Return a copy for replicate `index`, modulo `MAX_REPLICATES`."""
        return replace(self, replicate=replace(self.replicate, index=index % MAX_REPLICATES))

    def make_tracer(self) -> Tracer:
        """Generate the data, and return a tracer of the method on them."""
        return self.replicate.make_tracer()

    def to_batch_scenario(self, replicate_count: int) -> Scenario:
        """Return a scenario of `replicate_count` replicates with only this cell and method."""
        scenario = self.replicate.scenario
        study = replace(scenario.study, replicate_count=replicate_count)
        if len(study.cells) == 1 and len(study.methods) == 1:
            return replace(scenario, study=study)
        study = replace(study, cells=(self.data_settings,), methods=(self.method,), baseline=None)
        labels = [describe_cell(self.data_settings, scenario.study.data_axes), self.method.label]
        return Scenario(scenario.name, study, ", ".join(filter(None, labels)))


@dataclass(frozen=True)
class UserTableSource:
    """A user's table and a method, with or without decoys (permuted copies of its columns)."""

    table: _Table
    method: Method
    seed: int
    index: int = 0  # with `seed`, determines the permutation that makes the decoys
    has_decoys: bool = True
    resample_count: int = 500  # for an audit of the table

    @property
    def name(self) -> str:
        return self.table.parsed_table.source

    @property
    def family(self) -> Family:
        return self.table.dataset.family

    @property
    def status_items(self) -> list[str]:
        """The labels that identify these data well enough to reproduce them."""
        if self.has_decoys:
            return [self.name, f"seed {self.seed}", f"decoy permutation {self.index}"]
        return [self.name, "no decoys"]

    @property
    def data_identity(self) -> tuple[object, ...]:
        """A key that is equal for sources with the same data, whatever their methods."""
        return id(self.table), (self.seed, self.index) if self.has_decoys else None

    def replace_index(self, index: int) -> UserTableSource:
        """Return a copy with the decoys of permutation `index`, or of 0 if it is negative."""
        return replace(self, index=max(index, 0), has_decoys=True)

    def make_tracer(self) -> Tracer:
        """Return a tracer of the method on the table, with decoys added if `has_decoys`."""
        dataset = self.table.dataset
        if self.has_decoys:
            rng = np.random.default_rng([self.seed, self.index])
            dataset = add_decoys(dataset, self.method, self.table.structure, rng)
        return Tracer(dataset, self.method)


type DataSource = GeneratedSource | UserTableSource


def remove_edited_suffix(name: str) -> str:
    """Return the scenario name `name` without " (edited)" at its end."""
    return name.removesuffix(_EDITED_SUFFIX)


def add_edited_suffix(name: str) -> str:
    """Return the scenario name `name` with exactly one " (edited)" at its end."""
    return remove_edited_suffix(name) + _EDITED_SUFFIX


def load_default_source() -> GeneratedSource:
    """Return replicate 0 of the scenario that the app opens by default."""
    return GeneratedSource(Replicate(load_scenario("smith-2018")))
