"""The registry of metrics, which are functions of a replicate's outcomes. Families add to it."""

from stepaway.engine.families import FAMILIES, Family
from stepaway.engine.metric import Metric
from stepaway.engine.registry import load_components

_LEADING_METRICS = load_components(__name__, ["selection"], Metric)
_TRAILING_METRICS = load_components(__name__, ["estimation", "inference", "stop_reasons"], Metric)

# Metrics whose whole distribution is stored.
DISTRIBUTION_METRICS = (
    "selected",
    "true_selected",
    "nuisance_selected",
    "true_missed",
    "significant",
)
# Metrics that are also defined for a replicate whose fit failed.
STOP_METRICS = ("failed", "cycled", "separation", "no_convergence")


def list_family_metrics(family: Family) -> list[Metric]:
    """Return every metric that is defined for `family`, shared and specific, in display order."""
    return [*_LEADING_METRICS, *family.metrics, *_TRAILING_METRICS]


METRICS = {
    metric.name: metric for family in FAMILIES.values() for metric in list_family_metrics(family)
}
