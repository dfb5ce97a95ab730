"""Measure the audit's false positive rate and power on simulated tables."""

from calibration import (
    compute_mean_model_sizes,
    count_dependent_tables,
    count_significant_tables,
    load_simulated_tables,
)
from tables import EFFECT_TABLES, NULL_TABLES
from timing import print_table

TABLE_COUNT = 200


def summarise_checks(make_table):
    """Return the significance rate, the dependence rate and two mean model sizes, as text."""
    tables = load_simulated_tables(make_table, TABLE_COUNT)
    counts = [count_significant_tables(tables, 99), count_dependent_tables(tables)]
    model_sizes = compute_mean_model_sizes(tables, 10)
    rate_cells = [f"{count / TABLE_COUNT:.1%}" for count in counts]
    return [*rate_cells, *(f"{size:.2f}" for size in model_sizes)]


def measure_verdict_rates():
    """Print the results of the checks on tables with no effect, and with one strong effect."""
    headers = ["", "better than chance", "taken for dependent", "terms kept", "in subsamples"]
    for title, generators in (("Pure noise", NULL_TABLES), ("One strong effect", EFFECT_TABLES)):
        rows = [[name, *summarise_checks(make_table)] for name, make_table in generators.items()]
        print_table(title, headers, rows)
