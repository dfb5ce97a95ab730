"""Define the data that a trace runs on: a generated replicate, or a user's table."""

import threading
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from stepaway.engine.designs.design import Candidate
from stepaway.engine.families import Family
from stepaway.engine.fitting.response import Response
from stepaway.engine.generate.custom_generator import CustomGenerator, draw_custom_replicate
from stepaway.engine.generate.data_settings import DataSettings
from stepaway.engine.generate.naming import find_forced_terms
from stepaway.engine.generate.proxies import CandidateCovariance
from stepaway.engine.generate.replicate import (
    ReplicateData,
    allocate_replicate_data,
    draw_replicate,
    ensure_column_drawn,
)
from stepaway.engine.machine import estimate_replicate_bytes, require_memory
from stepaway.engine.methods import Method
from stepaway.engine.methods.execution import set_forced_terms_and_priors
from stepaway.engine.methods.selector import Selector, allocate_selector
from stepaway.engine.numerics.kernel import Floats, Ints
from stepaway.engine.sampling.streams import generate_replicate_keys

HOLDOUT_LOCK = threading.Lock()  # holdout columns are drawn on demand, from one shared generator
_MAX_UNCHECKED_BYTES = 50_000_000  # a smaller replicate is drawn without checking free memory


class TermRole(StrEnum):
    """Says how a term relates to the true model. Proxy and noise terms are both nuisance."""

    TRUE = "true"
    PROXY = "proxy"
    NOISE = "noise"


@dataclass(frozen=True)
class Term:
    """Describes a candidate, whose columns enter and leave a model together."""

    name: str
    column_labels: tuple[str, ...]  # more than one only for a categorical term
    role: TermRole | None = None  # None if the true model is unknown
    is_forced: bool = False  # stays in the model regardless of its test
    levels: tuple[str, ...] = ()  # of a categorical term, with the reference level first
    proxied_term_index: int | None = None  # the true term, for a proxy only given some model
    parent_names: tuple[str, ...] = ()  # terms that must be in the model while this one is

    @classmethod
    def from_candidate(
        cls, candidate: Candidate, role: TermRole | None = None, is_forced: bool = False
    ) -> Self:
        """Return a term with the name, column labels and levels of `candidate`."""
        return cls(candidate.name, candidate.labels, role, is_forced, candidate.levels)

    def copy_with_name(self, name: str) -> Term:
        """Return a copy called `name`, with its column labels renamed to match."""
        labels = tuple(name + label.removeprefix(self.name) for label in self.column_labels)
        return replace(self, name=name, column_labels=labels)


@dataclass(frozen=True)
class Dataset:
    """Holds the training data of one selection and, for generated data, the truth and holdout."""

    terms: Sequence[Term]
    x: Floats  # (columns, rows)
    response: Response
    family: Family
    response_name: str = "y"
    data_settings: DataSettings | None = None  # None unless the data were generated
    replicate_data: ReplicateData | None = None  # None unless the data were generated
    row_order: Ints | None = None  # permutation applied before splitting into halves or folds
    has_independent_rows: bool = True
    random_key: tuple[int, ...] = (1, 2, 3)  # seeds a method's random draws; set per replicate

    @property
    def y(self) -> Floats:
        """The response's values, (rows,)."""
        return self.response.y

    @cached_property
    def parent_pairs(self) -> list[tuple[int, int]]:
        """The term indices (child, parent) of every term and each term that it requires."""
        index_by_name = {term.name: index for index, term in enumerate(self.terms)}
        return [
            (index, index_by_name[name])
            for index, term in enumerate(self.terms)
            for name in term.parent_names
        ]

    def create_selector(
        self,
        methods: Sequence[Method],
        is_traced: bool = False,
        validation_data: tuple[Floats, Response] | None = None,
    ) -> Selector:
        """Return a workspace for running `methods` on these data, with the forced terms set.

        `validation_data` holds the x and the response of the validation sample.
        """
        selector = allocate_selector(
            self.term_widths,
            len(self.y),
            self.family,
            len(methods),
            is_traced,
            validation_data,
            self.parent_pairs,
        )
        selector.stream.key[:] = self.random_key
        for index, method in enumerate(methods):
            set_forced_terms_and_priors(
                selector, index, method, np.flatnonzero(self.forced_mask), self.list_column_labels
            )
        selector.search.forced_mask[:] = selector.forced_masks[0]
        return selector

    @property
    def error_metric(self) -> str:
        """The name of the family's measure of prediction error, such as "rmse"."""
        return self.family.error_metric

    @cached_property
    def null_model_error(self) -> float:
        """The holdout error of the model with no terms, fitted on the training rows."""
        assert self.replicate_data is not None
        holdout = self.replicate_data.holdout.response
        loss = self.family.compute_loss(self.family.fit_null_model(self.response), holdout)
        return self.family.convert_loss_to_error(loss / len(holdout.y))

    @cached_property
    def term_widths(self) -> Ints:
        """The number of columns in each term, (terms,)."""
        return np.array([len(term.column_labels) for term in self.terms], np.int64)

    @cached_property
    def first_column_indices(self) -> Ints:
        """The index of each term's first column, (terms,). Kernels identify terms by it."""
        return np.asarray(self.term_widths.cumsum() - self.term_widths)

    @cached_property
    def term_by_column(self) -> Ints:
        """The term index of each column, (columns,)."""
        return np.repeat(np.arange(len(self.terms)), self.term_widths)

    @cached_property
    def true_term_indices(self) -> list[int]:
        """The indices of the terms in the true model; empty if that is unknown."""
        return [index for index, term in enumerate(self.terms) if term.role == TermRole.TRUE]

    @property
    def true_coefficients(self) -> Floats:
        """The true coefficient of each column of generated data, (columns,)."""
        assert self.replicate_data is not None
        return self.replicate_data.true_model.coefficients

    @cached_property
    def candidate_covariance(self) -> CandidateCovariance:
        """The covariance of generated candidates; empirical if a user's function drew them."""
        assert self.replicate_data is not None
        assert self.data_settings is not None
        return CandidateCovariance(
            self.replicate_data, is_empirical=not self.data_settings.design.is_builtin
        )

    @property
    def has_independent_candidates(self) -> bool:
        """Whether the candidates are known to be mutually independent."""
        data = self.data_settings
        return bool(data and data.process == "independent" and data.combine == "none")

    def find_proxied_term(self, term_index: int, model_terms: Collection[int] = ()) -> int | None:
        """Return the index of the true term that a proxy stands in for, or None for a non-proxy.

        That is the term which it replaces in the model with `model_terms`, if any. Otherwise it is
        the true term that contributes most to its correlation with the response.
        """
        term = self.terms[term_index]
        if self.replicate_data is None or term.role != TermRole.PROXY:
            return None
        if (replaced_index := self.find_replaced_term(term_index, model_terms)) is not None:
            return replaced_index
        if term.proxied_term_index is not None:
            return term.proxied_term_index
        term_columns = np.flatnonzero(self.term_by_column == term_index)
        return int(self.term_by_column[self.candidate_covariance.find_proxied_column(term_columns)])

    def find_replaced_term(self, term_index: int, model_terms: Collection[int]) -> int | None:
        """Return the index of the omitted true term that a nuisance term stands in for, or None.

        The comparison is conditional on the other terms in `model_terms`.
        """
        data = self.data_settings
        if data is None or self.replicate_data is None:
            return None
        if self.terms[term_index].role == TermRole.TRUE:
            return None
        if data.is_nuisance_all_noise and data.design.is_builtin and data.combine == "none":
            return None
        other_terms = [index for index in model_terms if index != term_index]
        model_columns = np.flatnonzero(np.isin(self.term_by_column, other_terms))
        column_index = self.candidate_covariance.find_missed_column(
            np.flatnonzero(self.term_by_column == term_index), model_columns
        )
        return None if column_index is None else int(self.term_by_column[column_index])

    def mark_proxies(self, term_indices: Iterable[int], model_terms: Collection[int]) -> Self:
        """Return the dataset with noise terms relabelled as proxies where they act as such.

        A term in `term_indices` is relabelled if it replaces a true term that `model_terms` omits.
        """
        proxies = {}
        for index in term_indices:
            term = self.terms[index]
            if term.role != TermRole.NOISE:
                continue
            replaced_index = self.find_replaced_term(index, model_terms)
            if replaced_index is not None:
                proxies[index] = replace(
                    term, role=TermRole.PROXY, proxied_term_index=replaced_index
                )
        if not proxies:
            return self
        terms = [proxies.get(index, term) for index, term in enumerate(self.terms)]
        return replace(self, terms=terms)

    def force_terms(self, names: Sequence[str]) -> Self:
        """Return the dataset with the terms called `names` forced into every model."""
        forced_indices = set(find_forced_terms(names, lambda: (term.name for term in self.terms)))
        if not forced_indices:
            return self
        terms = [
            replace(term, is_forced=True) if index in forced_indices else term
            for index, term in enumerate(self.terms)
        ]
        return replace(self, terms=terms)

    @cached_property
    def forced_mask(self) -> Floats:
        """A mask, (columns,), that is 1 at the first column of each forced term and else 0."""
        mask = np.zeros(len(self.x))
        mask[self.first_column_indices] = [term.is_forced for term in self.terms]
        return mask

    @cached_property
    def forced_column_mask(self) -> NDArray[np.bool_]:
        """A mask, (columns,), that is True at every column of each forced term."""
        return np.repeat([term.is_forced for term in self.terms], self.term_widths)

    def get_column_label(self, column_index: int) -> str:
        """Return a column's label, such as "age" or "region[north]"."""
        term_index = int(self.term_by_column[column_index])
        offset = column_index - int(self.first_column_indices[term_index])
        return self.terms[term_index].column_labels[offset]

    def list_column_labels(self) -> list[str]:
        """Return the labels of all columns, in the order of `x`."""
        return [label for term in self.terms for label in term.column_labels]

    def get_row_order(self, method: Method) -> Ints:
        """Return all row indices: permuted by `row_order` if `method` may split the rows."""
        may_split_rows = (
            method.tuning_criterion
            or method.build_parameters().splits_sample
            or method.runs_in_python
        )
        if may_split_rows and self.row_order is not None:
            return self.row_order
        return np.arange(len(self.y))

    def drop_term(self, term_index: int) -> Self:
        """Return the dataset without one term and its columns."""
        terms = [term for index, term in enumerate(self.terms) if index != term_index]
        return replace(self, terms=terms, x=self.x[self.term_by_column != term_index])

    def get_term_columns(self, term_index: int) -> Floats:
        """Return a view of one term's part of `x`, (term width, rows)."""
        start = self.first_column_indices[term_index]
        return self.x[start : start + self.term_widths[term_index]]

    def get_term_values(self, term_index: int) -> Floats:
        """Return a term's value in each row. For a categorical term that is the level's index."""
        columns = self.get_term_columns(term_index)
        return columns[0] if len(columns) == 1 else np.arange(1.0, len(columns) + 1) @ columns

    def get_holdout_columns(self, column_indices: Sequence[int]) -> Floats:
        """Return columns of the holdout, (columns, holdout rows), drawing any that are not drawn.

        This method is thread-safe.
        """
        assert self.replicate_data is not None
        with HOLDOUT_LOCK:
            for column_index in column_indices:
                ensure_column_drawn(self.replicate_data, self.replicate_data.holdout, column_index)
        return self.replicate_data.holdout.x[list(column_indices)]

    def get_holdout(self) -> tuple[Floats, Floats]:
        """Return a generated replicate's whole holdout: x, (columns, rows), and y, (rows,)."""
        assert self.replicate_data is not None
        return self.get_holdout_columns(range(len(self.x))), self.replicate_data.holdout.response.y


def find_proxy_labels(data: DataSettings) -> set[str]:
    """Return the labels of the proxy columns, for `data` whose true columns are fixed.

    They are then the same in every replicate, so one very small replicate is enough to find them.
    """
    small_data = data.model_copy(update={"observations": 4, "holdout": 2, "validation": None})
    terms = generate_dataset(0, small_data, 0).terms
    return {label for term in terms if term.role == TermRole.PROXY for label in term.column_labels}


def generate_dataset(
    seed: int,
    data: DataSettings,
    replicate_index: int,
    generate: CustomGenerator | None = None,
    needs_validation_rows: bool = False,
) -> Dataset:
    """Return exactly the data that a batch draws for one replicate of the cell `data`.

    `generate` replaces the built-in generator. If `needs_validation_rows`, a validation sample is
    drawn too.
    """
    required_bytes = estimate_replicate_bytes(data)
    if required_bytes > _MAX_UNCHECKED_BYTES:
        require_memory(required_bytes)
    replicate_data = allocate_replicate_data(
        data, needs_validation_rows or data.validation is not None
    )
    (key,) = generate_replicate_keys(seed, data, replicate_index, 1)
    if generate:
        draw_custom_replicate(replicate_data, key, data, generate)
    else:
        draw_replicate(replicate_data, key)
    first_columns = data.term_widths.cumsum() - data.term_widths
    covariance = CandidateCovariance(replicate_data, is_empirical=bool(generate))
    if data.design.may_have_proxies or generate:
        proxy_mask = covariance.find_proxies(first_columns).tolist()
    else:
        proxy_mask = [False] * len(first_columns)
    true_mask = replicate_data.true_model.is_true[first_columns].tolist()
    terms = [
        Term.from_candidate(
            candidate, TermRole.TRUE if is_true else TermRole.PROXY if is_proxy else TermRole.NOISE
        )
        for candidate, is_true, is_proxy in zip(
            data.list_candidates(), true_mask, proxy_mask, strict=True
        )
    ]
    return Dataset(
        terms,
        replicate_data.training.x,
        replicate_data.training.response,
        data.family,
        data.design.get_response_name(data),
        data,
        replicate_data,
        has_independent_rows=data.design.has_independent_rows,
        random_key=tuple(key.tolist()),
    )
