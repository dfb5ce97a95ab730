"""Declare the keys of a scenario as TypedDicts, for the signatures of the public functions.

These types serve only editors and type checkers. The pydantic models validate the values, and
tests/api/test_reference.py checks that both list the same keys and choices. docs/scenarios.md gives
each key's meaning and default.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, Required, TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy import pandas as pd

lazy from stepaway.engine.families import FamilyName

type OneOrMany[T] = T | Sequence[T]
# One value, or several that make an axis of a grid.
type Axis[T] = T | Sequence[T] | NDArray[np.generic]
type Numbers = Sequence[float] | NDArray[np.number]

type ProcedureName = Literal[
    "forward",
    "backward",
    "bidirectional",
    "oracle",
    "full",
    "shortlist",
    "split",
    "best-subset",
    "marginal",
    "lasso",
    "ridge",
    "rfe",
    "bayes",
    "trees",
]
type CriterionName = Literal[
    "p-value", "aic", "bic", "ebic", "adjusted-r2", "size", "cv", "validation"
]
type Direction = Literal["forward", "backward", "bidirectional"]
# An alias is evaluated only on use, so declaring the keys does not import pandas.
type Matrix = MatrixKeys | ArrayLike | pd.DataFrame | Path


class PriorKeys(TypedDict, total=False):
    """Lists the keys of one coefficient's normal prior."""

    mean: float
    sd: Required[float]


class SelectKeys(TypedDict, total=False):
    """Lists the keys of one method without `keep`, which `select` has as a named parameter."""

    name: str
    procedure: ProcedureName
    start: Literal["empty", "full"]
    criterion: CriterionName
    size: int
    folds: int
    rule: Literal["min", "one-se"]
    enter: float
    remove: float
    adjust: Literal["none", "sidak"]
    confirm: float | None
    nuisance: int | None
    screen: float | None
    screen_in: Literal["alone", "full"]
    test: Literal["score", "likelihood-ratio"]
    search: Direction
    others: int
    relax: bool
    prior_mean: float
    prior_sd: float | None
    prior_sigma: float | None
    prior: Mapping[str, PriorKeys]


class MethodKeys(SelectKeys, total=False):
    """Lists the keys of `[[method]]` with one value each, as `audit` takes them."""

    keep: OneOrMany[str]


class MethodGridKeys(TypedDict, total=False):
    """Lists the keys of `[[method]]` in a scenario, where a list makes a method for each value."""

    name: str
    procedure: Axis[ProcedureName]
    start: Axis[Literal["empty", "full"]]
    criterion: Axis[CriterionName]
    size: Axis[int]
    folds: Axis[int]
    rule: Axis[Literal["min", "one-se"]]
    enter: Axis[float]
    remove: Axis[float]
    adjust: Axis[Literal["none", "sidak"]]
    confirm: Axis[float | None]
    keep: OneOrMany[str]
    nuisance: Axis[int | None]
    screen: Axis[float | None]
    screen_in: Axis[Literal["alone", "full"]]
    test: Axis[Literal["score", "likelihood-ratio"]]
    search: Axis[Direction]
    others: Axis[int]
    relax: Axis[bool]
    prior_mean: Axis[float]
    prior_sd: Axis[float | None]
    prior_sigma: Axis[float | None]
    prior: Axis[Mapping[str, PriorKeys]]


class EffectKeys(TypedDict, total=False):
    """Lists the keys of `data.effect`, which sets the true coefficients."""

    min: float
    max: float
    sign: Literal["random", "positive"]
    values: Numbers | None
    by_position: Numbers | None
    by_name: Mapping[str, float] | None


class MatrixKeys(TypedDict, total=False):
    """Lists the keys of `data.matrix`, a correlation matrix given by its rows or by a file."""

    rows: ArrayLike
    file: str | None
    names: OneOrMany[str]


class TableSourceKeys(TypedDict, total=False):
    """Lists the keys of `data.table`, a file whose columns are the candidates."""

    file: Required[str]
    response: str | None
    use: OneOrMany[str]
    drop: OneOrMany[str]
    categorical: OneOrMany[str]
    numeric: OneOrMany[str]
    include: OneOrMany[str]
    missing: OneOrMany[str | float]
    family: FamilyName | None
    event: str | float | None
    sheet: str | None
    decimal: str | None
    encoding: str | None


class DataKeys(TypedDict, total=False):
    """Lists the keys of `[data]`, where a list makes a cell for each value."""

    observations: Axis[int]
    holdout: Axis[int]
    validation: Axis[int | None]
    candidates: Axis[int]
    true_variables: Axis[int]
    process: Axis[Literal["independent", "random-walk", "correlated", "table"]]
    correlation: Axis[float]
    structure: Axis[Literal["autoregressive", "exchangeable", "blocks", "matrix"]]
    block_size: Axis[int]
    matrix: OneOrMany[Matrix | None]
    table: OneOrMany[TableSourceKeys | str | Path | None]
    sampling: Axis[Literal["without-replacement", "with-replacement"] | None]
    response: Axis[FamilyName]
    sigma_x: Axis[float]
    sigma_y: Axis[float]
    snr: Axis[float | None]
    r_squared: Axis[float | None]
    base_rate: Axis[float]
    effect: OneOrMany[EffectKeys]
    centre: Axis[bool]
    combine: Axis[Literal["none", "first", "second"]]


class ExpectationKeys(TypedDict, total=False):
    """Lists the keys of `[[expect]]`, a published or predicted figure."""

    cell: DataKeys
    method: str | None
    variable: str | None
    metric: Required[str]
    at_least: float | None
    maximum: bool
    value: Required[float]
    replicates: int | None
    se: float | None
    source: str
    known_difference: str


class TableLayoutKeys(TypedDict, total=False):
    """Lists the keys of `[[table]]`, one table of a report."""

    title: str
    metrics: OneOrMany[str]
    medians: OneOrMany[str]
    variables: OneOrMany[str]
    distribution: str | None
    columns: str
    where: DataKeys


class ScenarioKeys(TypedDict, total=False):
    """Lists the top-level keys of a scenario file, as `make_scenario` takes them."""

    format: Literal[1]
    title: str
    description: str
    replicates: int
    seed: int
    baseline: str | None
    data: DataKeys
    method: OneOrMany[MethodGridKeys]
    expect: OneOrMany[ExpectationKeys]
    table: OneOrMany[TableLayoutKeys]
