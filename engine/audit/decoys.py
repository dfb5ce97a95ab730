"""Add permuted copies of the candidates as known noise, and measure how often they enter."""

from dataclasses import dataclass, replace

import numpy as np

from stepaway.engine.aggregation.sums import Estimate, estimate_mean
from stepaway.engine.audit.resampler import (
    DECOY_STREAM,
    DECOY_SUBSET_STREAM,
    CheckNotApplicableError,
    Resampler,
    ResamplingWorkspace,
)
from stepaway.engine.fitting.codes import ENTER
from stepaway.engine.fitting.model import get_residual_df
from stepaway.engine.fitting.removal_tests import compute_removal_tests
from stepaway.engine.methods import Method
from stepaway.engine.numerics.distributions import compute_log_p_value
from stepaway.engine.numerics.kernel import Floats, Ints
from stepaway.engine.sampling.row_structure import Permuter, RowStructure
from stepaway.engine.settings import SettingError
from stepaway.engine.trace.dataset import Dataset, Term, TermRole


@dataclass(frozen=True)
class DecoyResult:
    """Summarises the selections made with decoys. The field names are JSON keys."""

    count: int  # of decoy terms
    any_in: Estimate  # proportion of runs whose final model contains a decoy
    mean_in: Estimate  # mean number of decoys in the final model
    ahead: list[float]  # for each real term, the proportion of runs with a decoy ranked ahead of it


def add_decoys(
    dataset: Dataset, method: Method, structure: RowStructure, random: np.random.Generator
) -> Dataset:
    """Return `dataset` with one set of decoy terms appended, permuted as `structure` allows."""
    augmented_dataset, permute_decoys = _append_decoy_columns(
        dataset.force_terms(method.keep), method, structure, random
    )
    augmented_dataset.x[len(dataset.x) :] = permute_decoys(random)
    return augmented_dataset


def _append_decoy_columns(
    dataset: Dataset, method: Method, structure: RowStructure, random: np.random.Generator
) -> tuple[Dataset, Permuter]:
    """Return `dataset` with unpermuted copies of its candidates, and a function to permute them.

    Forced terms are not copied. If `method` cannot fit that many columns, a random subset is.
    All copies get the same permutation, so decoys are correlated as the real columns are.
    """
    copied_indices = []
    column_count = len(dataset.x)
    for term_index in random.permutation(len(dataset.terms)).tolist():
        width = len(dataset.terms[term_index].column_labels)
        try:
            method.check_data_shape(len(dataset.y), column_count + width, 0, dataset.family)
        except SettingError:
            continue
        if not dataset.terms[term_index].is_forced:
            copied_indices.append(term_index)
            column_count += width
    decoy_terms = [
        Term(
            f"decoy {term.name}",
            tuple(f"decoy {label}" for label in term.column_labels),
            TermRole.NOISE,
        )
        for term in (dataset.terms[index] for index in sorted(copied_indices))
    ]
    copied_x = dataset.x[np.isin(dataset.term_by_column, copied_indices)]
    augmented_dataset = replace(
        dataset, terms=[*dataset.terms, *decoy_terms], x=np.vstack([dataset.x, copied_x])
    )
    return augmented_dataset, structure.make_permuter(copied_x, copied_x[:0])


def run_decoy_check(dataset: Dataset, resampler: Resampler) -> DecoyResult:
    """Repeat the selection with newly permuted decoys, and summarise how they rank.

    Raise `CheckNotApplicableError` if the method does not select, or cannot fit any decoy.
    """
    method = resampler.method
    if not method.kind.selects_terms:
        raise CheckNotApplicableError("the method keeps every column")
    augmented_dataset, permute_decoys = _append_decoy_columns(
        dataset,
        method,
        resampler.structure,
        resampler.make_random_generator(DECOY_SUBSET_STREAM, 0),
    )
    real_count = len(dataset.terms)
    total_count = len(augmented_dataset.terms)
    if total_count == real_count:
        raise CheckNotApplicableError("the method has no room for another column")
    first_columns = augmented_dataset.first_column_indices

    def rank_terms(workspace: ResamplingWorkspace, index: int) -> Floats | None:
        """Return each term's ranking key: -inf if it is forced, and inf if it is not selected."""
        random = resampler.make_random_generator(DECOY_STREAM, index)
        workspace.x[len(dataset.x) :] = permute_decoys(random)
        if not workspace.run_selection():
            return None
        selected_terms = np.flatnonzero(workspace.selected_mask)
        keys = np.full(total_count, np.inf)
        keys[selected_terms] = _compute_ranking_keys(
            workspace, first_columns[selected_terms], method
        )
        return np.where(augmented_dataset.forced_mask[first_columns], -np.inf, keys)

    ranking_keys = np.array(resampler.run_resamples(augmented_dataset, rank_terms))
    decoy_keys = ranking_keys[:, real_count:]
    selected_decoy_counts = np.isfinite(decoy_keys).sum(axis=1)
    is_decoy_ahead = decoy_keys.min(axis=1, keepdims=True) < ranking_keys[:, :real_count]
    return DecoyResult(
        count=total_count - real_count,
        any_in=estimate_mean(selected_decoy_counts > 0),
        mean_in=estimate_mean(selected_decoy_counts),
        ahead=is_decoy_ahead.mean(axis=0).tolist(),
    )


def _compute_ranking_keys(
    workspace: ResamplingWorkspace, first_columns: Ints, method: Method
) -> list[float]:
    """Return a key for each selected term, given by its first column. A smaller key ranks ahead.

    For a method without tests, the key is minus the largest absolute standardised coefficient.
    For a search that adds terms to an empty model, it is the index of the term's last entry.
    Otherwise it is the log p-value in the final model.
    """
    fit = workspace.selector.fit
    search = workspace.selector.search
    if not method.kind.has_tests:
        model = fit.model
        widths = fit.sample.terms.column_counts
        slots_by_term = (
            model.slot_by_column[column : column + widths[column]] for column in first_columns
        )
        return [-np.abs(model.coefficients[slots[slots >= 0]]).max() for slots in slots_by_term]
    if method.adds_terms and not method.starts_from_full:
        path = search.path
        entry_indices = {
            path.term[index]: index
            for index in range(path.length[0])
            if path.action[index] == ENTER
        }
        # A term that has no entry was in the starting model, so it ranks ahead of all others.
        return [entry_indices.get(column, -1) for column in first_columns]
    compute_removal_tests(fit, search.removal_tests)
    statistics, dfs = search.removal_tests
    return [
        compute_log_p_value(statistics[column], dfs[column], get_residual_df(fit, 0))
        for column in first_columns
    ]
