"""Run the audit's checks on many simulated tables and aggregate the results."""

from dataclasses import replace

import numpy as np

from stepaway.api.auditing import load_table
from stepaway.datasets.options import TableOptions
from stepaway.engine.audit.permutation_test import run_permutation_test
from stepaway.engine.audit.resampler import CheckNotApplicableError, Resampler, ResamplingWorkspace
from stepaway.engine.audit.stability import run_stability_check
from stepaway.engine.methods import Method


def load_simulated_tables(make_table, table_count):
    return [
        load_table(make_table(np.random.default_rng(seed)), TableOptions("y"))
        for seed in range(table_count)
    ]


def make_resampler(table, resample_count, seed):
    return Resampler(Method(), table.structure, resample_count, seed, True, 1, lambda: True)


def count_significant_tables(tables, permutation_count):
    """Count the tables whose p-value is at most 0.05 under every structure that is checked."""

    def is_significant(table, seed):
        resampler = make_resampler(table, permutation_count, seed)
        structures = filter(None, (table.structure, table.suspected_structure))
        try:
            results = [
                run_permutation_test(table.dataset, replace(resampler, structure=structure))
                for structure in structures
            ]
        except CheckNotApplicableError:
            return False
        return max(result.p_value for result in results) <= 0.05

    return sum(is_significant(table, seed) for seed, table in enumerate(tables))


def count_dependent_tables(tables):
    """Count the tables with an assumed or a suspected dependence structure."""
    return sum(
        table.structure.kind != "independent" or bool(table.suspected_structure) for table in tables
    )


def compute_mean_model_sizes(tables, subsample_count):
    """Return the mean number of terms selected on the full tables and on their subsamples."""
    sizes = []
    for seed, table in enumerate(tables):
        workspace = ResamplingWorkspace(table.dataset, Method(), is_compiled=True)
        workspace.run_selection()
        stability = run_stability_check(
            table.dataset, make_resampler(table, subsample_count, seed), []
        )
        sizes.append((workspace.selected_mask.sum(), stability.size.value))
    return np.mean(sizes, axis=0)
