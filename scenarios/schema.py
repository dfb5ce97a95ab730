"""The schema of a scenario file. The engine defines the keys of `[data]` and `[[method]]`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field

from stepaway.engine.settings import Names, Settings, StrictInteger, StrictNumber, wrap_in_list
from stepaway.engine.study import Study

MAX_REPLICATES = 10**10
MAX_GRID_CELLS = 1_000
MAX_METHODS = 100
MAX_CELL_METHOD_PAIRS = 20_000  # cells × methods


class Expectation(Settings):
    """A published or predicted figure: one `[[expect]]` section."""

    cell: dict[str, Any] = Field(default_factory=dict)  # data settings that identify one cell
    method: str | None = None
    variable: str | None = None  # if set, `metric` is a per-variable metric
    metric: str
    at_least: StrictNumber | None = None  # if set, the figure is the proportion with metric ≥ this
    maximum: bool = False  # the figure is the largest observed value: shown, but never tested
    value: StrictNumber
    # The source's replicate count, or else its standard error.
    replicates: StrictInteger | None = Field(None, ge=1)
    se: StrictNumber | None = Field(None, ge=0)
    source: str = ""
    known_difference: str = ""


class TableLayout(Settings):
    """One table of a report. Its rows are all the axes that are not its columns."""

    title: str = ""
    metrics: Annotated[tuple[str, ...], BeforeValidator(wrap_in_list)] = ()
    medians: Names = ()
    variables: Names = ()  # if set, `metrics` are per-variable metrics
    distribution: str | None = None
    columns: str = "metric"  # or "method", or a data setting
    where: dict[str, Any] = Field(default_factory=dict)


class ScenarioFile(Settings):
    """The top-level keys of a scenario file, before grids are expanded."""

    format: Literal[1] = 1
    title: str = Field("", max_length=200, description="shown above results")
    description: str = Field("", max_length=2000)
    replicates: StrictInteger = Field(10_000, ge=1, le=MAX_REPLICATES, description="for each cell")
    seed: StrictInteger = Field(
        2018, ge=0, le=10**18, description="the same seed gives the same data"
    )
    baseline: str | None = Field(None, description="compare the other methods with this one")
    data: dict[str, Any] = Field(default_factory=dict)
    method: Annotated[list[dict[str, Any]], BeforeValidator(wrap_in_list)] = Field(
        [{}], min_length=1, max_length=MAX_METHODS
    )
    expect: Annotated[tuple[Expectation, ...], BeforeValidator(wrap_in_list)] = ()
    table: Annotated[tuple[TableLayout, ...], BeforeValidator(wrap_in_list)] = ()


class ExpectedFigure(Settings):
    """An expectation, with the indices of its cell and method in the study."""

    cell: int
    method: int
    expected: Expectation


@dataclass(frozen=True)
class Scenario:
    """A validated study, with its title, expected figures and report layouts."""

    name: str
    study: Study
    title: str = ""
    description: str = ""
    figures: tuple[ExpectedFigure, ...] = ()
    tables: tuple[TableLayout, ...] = ()
    notes: tuple[str, ...] = ()  # about settings that have no effect
    input_paths: frozenset[Path] = frozenset()  # the files that it was read from

    def to_stored(self) -> dict[str, Any]:
        """Return the JSON-compatible metadata that a run file stores with the study."""
        return {
            "name": self.name,
            "title": self.title,
            "description": self.description,
            "figures": [figure.model_dump(mode="json") for figure in self.figures],
            "tables": [layout.model_dump(mode="json") for layout in self.tables],
        }

    @classmethod
    def from_stored(cls, stored: Any, study: Study) -> Self:
        """Return the scenario of `study` with the metadata in `stored`, a result of `to_stored`."""
        return cls(
            stored["name"],
            study,
            stored["title"],
            stored["description"],
            tuple(ExpectedFigure.model_validate(figure) for figure in stored["figures"]),
            tuple(TableLayout.model_validate(layout) for layout in stored["tables"]),
        )
