"""Time other implementations of the same simulation, in seconds per replicate."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from scipy import stats
from timing import time_repeated_calls

R_PACKAGE_BY_PREFIX = {"leaps": "leaps", "pure": "MASS", "glmnet": "glmnet"}


def is_r_package_installed(package):
    if shutil.which("Rscript") is None:
        return False
    return subprocess.call(["Rscript", "-e", f"library({package})"], stderr=subprocess.DEVNULL) == 0


def time_r_peer(peer_name, row_count, candidate_count):
    """Time the peer `peer_name` of peers.R on one core. Return None if it is not installed."""
    package = R_PACKAGE_BY_PREFIX.get(peer_name.split("-")[0], "stats")
    if not is_r_package_installed(package):
        print(f"Skipping {peer_name}: it needs R and its package {package}.", file=sys.stderr)
        return None
    script_path = Path(__file__).with_name("peers.R")
    command = ["Rscript", script_path, peer_name, str(row_count), str(candidate_count)]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    return float(subprocess.check_output(command, env=environment))


def time_rng_baseline(row_count, candidate_count):
    """Time NumPy's default generator filling the training matrix, with no selection."""
    rng = np.random.default_rng()
    matrix = np.empty((row_count, candidate_count))
    return time_repeated_calls(lambda: rng.standard_normal(out=matrix), 0.1)


def generate_training_data(rng, row_count, candidate_count):
    """Return x, (candidates, rows), and a response that depends on the first five candidates."""
    x = 5 * rng.standard_normal((candidate_count, row_count))
    y = rng.uniform(1, 2, 5) @ x[:5] + 20 * rng.standard_normal(row_count)
    return x, y


def time_numpy_script(row_count, candidate_count):
    """Time forward selection by Gram-Schmidt updates and tabulated critical values; no holdout."""
    rng = np.random.Generator(np.random.SFC64(1))
    critical_values = stats.f.isf(0.05, 1, np.arange(1, row_count))

    def run_replicate():
        x, y = generate_training_data(rng, row_count, candidate_count)
        x -= x.mean(axis=1, keepdims=True)
        residual = y - y.mean()
        squared_norms = np.einsum("ij,ij->i", x, x)
        basis = np.empty((row_count, row_count))
        residual_products = x @ residual
        for model_size in range(min(row_count - 2, candidate_count)):
            rss_reductions = residual_products**2 / squared_norms
            best_index = rss_reductions.argmax()
            residual_df = row_count - model_size - 2
            new_rss = residual @ residual - rss_reductions[best_index]
            if (
                rss_reductions[best_index] * residual_df
                < critical_values[residual_df - 1] * new_rss
            ):
                break
            vector = x[best_index] - (basis[:model_size] @ x[best_index]) @ basis[:model_size]
            vector = vector / np.sqrt(vector @ vector)
            basis[model_size] = vector
            coefficient = vector @ residual
            projections = x @ vector
            residual -= coefficient * vector
            residual_products -= coefficient * projections
            squared_norms -= projections**2
            squared_norms[best_index] = np.inf

    return time_repeated_calls(run_replicate, 0.5)


def time_rfecv(family, row_count, candidate_count):
    """Time scikit-learn's `RFECV` with five folds. `family` is "linear" or "logistic"."""
    from sklearn.feature_selection import RFECV
    from sklearn.linear_model import LogisticRegression, Ridge

    rng = np.random.default_rng(1)

    def run_replicate():
        x, y = generate_training_data(rng, row_count, candidate_count)
        estimator = Ridge() if family == "linear" else LogisticRegression()
        response = y if family == "linear" else y > 0
        RFECV(estimator, step=1, cv=5).fit(x.T / 5, response)

    return time_repeated_calls(run_replicate, 1)


def time_statsmodels_loop(row_count, candidate_count):
    """Time forward selection that fits OLS to arrays for each candidate, and reads only its RSS."""
    from statsmodels.regression.linear_model import OLS

    rng = np.random.default_rng(1)

    def run_replicate():
        x, y = generate_training_data(rng, row_count, candidate_count)
        design = np.ones((row_count, 1))
        candidate_indices = set(range(candidate_count))
        rss = row_count * y.var()
        while candidate_indices and (residual_df := row_count - design.shape[1] - 1) > 0:
            new_rss, best_index = min(
                (OLS(y, np.c_[design, x[index]]).fit().ssr, index) for index in candidate_indices
            )
            if stats.f.sf((rss - new_rss) * residual_df / new_rss, 1, residual_df) >= 0.05:
                break
            design = np.c_[design, x[best_index]]
            rss = new_rss
            candidate_indices.remove(best_index)

    return time_repeated_calls(run_replicate, 2)
