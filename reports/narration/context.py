"""Define the context of a trace's narration: display names, and whether the truth is visible."""

from collections.abc import Sequence
from dataclasses import dataclass

from stepaway.engine.trace.dataset import TermRole
from stepaway.engine.trace.frames import ModelState, Trace
from stepaway.reports.numbers import format_list, format_number


def format_model_error(trace: Trace, state: ModelState, sample: str, digits: int = 3) -> str:
    """Return the family's error on `sample`: "in" for the training rows or "out" for the holdout.

    The round-off error of a perfect fit is shown as 0.
    """
    family = trace.dataset.family
    if sample == "in" and family.is_perfect_fit(state.fit_measures, 1e-12):
        return "0"
    return format_number(state.fit_measures[f"{family.error_metric}_{sample}"], digits)


@dataclass(frozen=True, eq=False)
class NarrationContext:
    """Holds a trace, with the names to display and whether its true model may be revealed."""

    trace: Trace
    term_names: Sequence[str]  # display names, by term index
    hides_truth: bool = False  # omit everything that depends on the true model or the holdout
    response_alias: str = ""  # if not empty, it replaces the response's name
    is_brief: bool = False  # omit details, because the whole narration does not fit on screen

    @property
    def error_name(self) -> str:
        """Return the name of the family's measure of error, such as "RMSE" or "log loss"."""
        return self.trace.dataset.family.labels.error_name

    @property
    def response_name(self) -> str:
        """Return the response's display name."""
        return self.response_alias or self.trace.dataset.response_name

    def get_truth(self, term_index: int) -> TermRole | None:
        """Return the term's role, or None if it is hidden or unknown."""
        return None if self.hides_truth else self.trace.dataset.terms[term_index].role

    @property
    def shows_truth(self) -> bool:
        """Return whether the data were generated, and their truth and holdout are not hidden."""
        return not self.hides_truth and self.trace.dataset.replicate_data is not None

    def format_terms(self, term_indices: Sequence[int], max_items: int = 4) -> str:
        """Return the terms' display names, joined by `format_list`."""
        return format_list([self.term_names[index] for index in term_indices], max_items)

    def get_column_label(self, column_index: int) -> str:
        """Return the column's label, with its term's display name in place of the original name."""
        dataset = self.trace.dataset
        term_index = int(dataset.term_by_column[column_index])
        suffix = dataset.get_column_label(column_index).removeprefix(dataset.terms[term_index].name)
        return self.term_names[term_index] + suffix

    def get_proxied_name(self, term_index: int, state: ModelState) -> str:
        """Return the name of the true term that the proxy at `term_index` stands for in `state`.

        That is the one it replaces there, or else the one that gives it most of its correlation.
        """
        proxied_index = self.trace.dataset.find_proxied_term(term_index, state.term_indices)
        assert proxied_index is not None
        return self.term_names[proxied_index]

    def describe_truth(self, term_index: int, state: ModelState) -> str:
        """Return the term's role as a phrase to follow "it is", or "" if hidden or unknown."""
        truth = self.get_truth(term_index)
        if truth == TermRole.PROXY:
            return f"a proxy for {self.get_proxied_name(term_index, state)}"
        noise_text = "noise" if self.shows_truth else "a decoy"
        return {TermRole.TRUE: "a true variable", TermRole.NOISE: noise_text, None: ""}[truth]

    def describe_entered_term(self, term_index: int, state: ModelState) -> str:
        """Return a sentence on the role of a term that has just entered, or "" if not visible."""
        dataset = self.trace.dataset
        role_text = self.describe_truth(term_index, state)
        if self.is_brief or self.get_truth(term_index) != TermRole.PROXY:
            return f"It is {role_text}." if role_text else ""
        if dataset.find_proxied_term(term_index, state.term_indices) in state.term_indices:
            return f"It is only {role_text}, which is already in."
        if dataset.find_replaced_term(term_index, state.term_indices) is None:
            return f"It is only {role_text}, and adds little to this model."
        return f"It is only {role_text}, which is still outside."

    def describe_removed_term(self, term_index: int, state: ModelState) -> str:
        """Return the end of a sentence on a removed term: any visible role, and a full stop."""
        truth = self.get_truth(term_index)
        if truth == TermRole.TRUE:
            return ", but it is a true variable."
        return f"; it was {self.describe_truth(term_index, state)}." if truth else "."
