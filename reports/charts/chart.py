"""Define the chart records that the app and `reports/formats/images.py` both draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from stepaway.engine.numerics.kernel import Floats
from stepaway.engine.trace.dataset import TermRole

# The roles "fitted" and "fresh" stand for the training sample and the holdout.
ROLE_MARKERS = {"fitted": "■", "fresh": "◆", "tuning": "▼", "true": "●", "proxy": "◐", "noise": "○"}


@dataclass(frozen=True)
class Series:
    """Holds the points of one data series, and how to draw them. All arrays have equal length."""

    label: str
    x: Floats
    y: Floats
    standard_errors: Floats | None = None  # of each y
    truths: Sequence[TermRole] = ()  # the role of each point's variable
    role: str = ""  # in a "layers" chart: a key of `ROLE_MARKERS`; any other value is muted
    draw_style: Literal["line", "dots", "level"] = "line"  # "level" is a horizontal line at y[0]
    marker_index: int | None = None  # the point of a line that gets a marker
    interval_bounds: tuple[Floats, Floats] | None = None  # the lower and upper bounds of each y


@dataclass(frozen=True)
class Chart:
    """Holds the series and labels of one plot.

    The kind "layers" overlays series by role. The kinds "panels", which draws lines, and "bars"
    give each series its own panel, on a common scale.
    """

    kind: Literal[
        "histogram", "scatter", "lines", "panels", "bars", "density", "layers", "intervals"
    ]
    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    tick_labels: Sequence[str] = ()  # the label of each bar, interval or tick position
    tick_positions: Sequence[float] = ()  # in "lines" and "panels": the x of each tick, ascending
    reference_lines: Sequence[tuple[float, str]] = ()  # (x, label) of each vertical line
    x_limits: tuple[float, float] | None = None  # None means the range of the data
    y_limits: tuple[float, float] | None = None
    has_integer_x: bool = False
    has_log_x: bool = False
    quotes_markers: bool = False  # whether the legend gives the y of each marker
    has_percent_y: bool = False  # if so, the y axis begins at 0 and has no tick above 100
    note: str = ""  # printed under the chart, such as which replicates it excludes

    @property
    def axis_limits(self) -> tuple[tuple[float, float], tuple[float, float]]:
        """Return the x and y limits: the fixed ones if set, or else the range of the data."""
        x = np.concatenate([series.x for series in self.series])
        y = np.concatenate([series.y for series in self.series])
        y_min = 0 if self.has_percent_y else np.nanmin(y)
        return self.x_limits or (x.min(), x.max()), self.y_limits or (y_min, np.nanmax(y))

    def apply_x_scale(self, x: Floats | Sequence[float]) -> Floats:
        """Return `x` transformed so that equal differences are equal distances on the x axis."""
        return np.log10(x) if self.has_log_x else np.asarray(x, float)


@dataclass(frozen=True)
class ChartOptions:
    """Specifies which part of a batch's results to plot. None selects the chart's default."""

    cell: int = 0  # index into `Study.cells`
    method: int = 0  # index into `Study.methods`
    metric: str | None = None
    axis: str | None = None  # the grid axis to plot along
    variable: str | None = None
