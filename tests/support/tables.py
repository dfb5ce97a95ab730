"""Generators of DataFrames with a known row structure and effect, for calibrating the audit."""

import numpy as np
import pandas as pd


def make_frame(x, y):
    return pd.DataFrame(x.round(3), columns=[f"x{i}" for i in range(x.shape[1])]).assign(y=y)


def make_independent_table(random, row_count=200, column_count=20, effect=0.0):
    x = random.standard_normal((row_count, column_count))
    return make_frame(x, effect * x[:, 0] + random.standard_normal(row_count))


def make_survey_table(random, row_count=300):
    """Return independent rows of mixed column types, in which `age` and `job` affect `y`."""
    age = random.integers(18, 80, row_count)
    job = random.integers(0, 8, row_count)
    table = make_independent_table(random, row_count, 6).assign(
        age=age,
        job=[f"job {'abcdefgh'[i]}" for i in job],
        rating=random.integers(1, 8, row_count),
        income=np.exp(10 + age / 50 + random.standard_normal(row_count)).round(),
    )
    return table.assign(y=table.y + ((age - 45) / 15) ** 2 + random.standard_normal(8)[job])


def make_rare_flag_table(random, row_count=100, effect=0.0, intercept=-1.0):
    x = random.standard_normal((row_count, 4))
    flags = {f"flag{i}": (random.permutation(row_count) < 2 + i // 2).astype(int) for i in range(8)}
    is_event = intercept + effect * x[:, 0] + random.logistic(size=row_count) > 0
    return make_frame(x, is_event | (random.permutation(row_count) < 2)).assign(**flags)


def make_random_walk_table(
    random, row_count=120, column_count=20, drift=0.0, autocorrelation=1.0, noise_sd=0.0, effect=0.0
):
    series = random.standard_normal((row_count, column_count + 1))
    series += drift * random.standard_normal(column_count + 1)
    for row_index in range(1, row_count):
        series[row_index] += autocorrelation * series[row_index - 1]
    series += noise_sd * random.standard_normal(series.shape)
    return make_frame(series[:, 1:], series[:, 0] + effect * series[:, 1])


def add_date_column(table):
    return table.assign(date=pd.date_range("2000-01-01", periods=len(table)).strftime("%Y-%m-%d"))


def make_clustered_table(
    random,
    cluster_count=12,
    cluster_size=10,
    column_count=10,
    intraclass_correlation=0.5,
    effect=0.0,
    is_unbalanced=False,
):
    cluster_sizes = (
        random.integers(2, 2 * cluster_size, cluster_count)
        if is_unbalanced
        else np.full(cluster_count, cluster_size)
    )
    labels = np.repeat(np.arange(cluster_count), cluster_sizes)
    values = (
        intraclass_correlation**0.5
        * random.standard_normal((cluster_count, column_count + 1))[labels]
    )
    values += (1 - intraclass_correlation) ** 0.5 * random.standard_normal(values.shape)
    return make_frame(values[:, 1:], values[:, 0] + effect * values[:, 1]).assign(
        clinic=101 + labels
    )


def drop_cluster_labels(table):
    return table.drop(columns="clinic")


def name_clusters(table):
    return table.assign(clinic=[f"clinic {label}" for label in table.clinic])


def shuffle_rows(random, table):
    return table.iloc[random.permutation(len(table))]


def binarize_response(random, table):
    score = 2 * (table.y - table.y.mean()) / table.y.std()
    return table.assign(y=(score + random.logistic(size=len(table)) > 0).astype(int))


# The keys are the row labels of the benchmark tables in docs/auditing.md.
NULL_TABLES = {
    "independent, 200 × 20": make_independent_table,
    "independent, 60 × 150": lambda random: make_independent_table(random, 60, 150),
    "rare events and rare flags, 100 × 12": lambda random: make_rare_flag_table(
        random, intercept=-3
    ),
    "random walks, 120 × 20": make_random_walk_table,
    "the same with dates, shuffled": lambda random: shuffle_rows(
        random, add_date_column(make_random_walk_table(random))
    ),
    "random walks with dates, 100 × 100": lambda random: add_date_column(
        make_random_walk_table(random, 100, 100)
    ),
    "random walks, 60 × 150": lambda random: make_random_walk_table(random, 60, 150),
    "random walks with drift, 30 × 5": lambda random: make_random_walk_table(
        random, 30, 5, drift=0.5
    ),
    "random walks, a yes-or-no response": lambda random: binarize_response(
        random, make_random_walk_table(random)
    ),
    "12 clusters of 10, lying together": lambda random: drop_cluster_labels(
        make_clustered_table(random)
    ),
    "the same with 150 candidates": lambda random: drop_cluster_labels(
        make_clustered_table(random, column_count=150)
    ),
    "numbered in a column, shuffled": lambda random: shuffle_rows(
        random, make_clustered_table(random)
    ),
    "named, uneven, 100 candidates": lambda random: name_clusters(
        make_clustered_table(random, column_count=100, is_unbalanced=True)
    ),
    "numbered, a yes-or-no response": lambda random: binarize_response(
        random, make_clustered_table(random, 20)
    ),
}
EFFECT_TABLES = {
    "independent, 60 × 150": lambda random: make_independent_table(random, 60, 150, 1.5),
    "the same, a yes-or-no response": lambda random: binarize_response(
        random, make_independent_table(random, 100, 150, 5)
    ),
    "beside rare flags, 100 × 12": lambda random: make_rare_flag_table(random, effect=2),
    "sorted by the response, 100 × 20": lambda random: make_independent_table(
        random, 100, 20, 1
    ).sort_values("y"),
    "sorted by the candidate": lambda random: make_independent_table(
        random, 100, 20, 1
    ).sort_values("x0"),
    "a survey sorted by job and age": lambda random: make_survey_table(random).sort_values(
        ["job", "age"]
    ),
    "within 12 clusters of 10": lambda random: make_clustered_table(random, effect=1.5),
    "between random walks, 120 × 20": lambda random: make_random_walk_table(random, effect=10),
}


def get_exclusion_reasons(table):
    """Return the reason for each excluded column of a prepared table, by column name."""
    return {name: exclusion.reason for name, exclusion in table.exclusions.items()}
