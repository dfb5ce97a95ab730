"""Score the terms that the user marked in blind mode, and describe the result."""

from collections.abc import Set
from dataclasses import dataclass
from typing import Self

from stepaway.engine.trace.dataset import Dataset, TermRole
from stepaway.reports.numbers import format_count

MAX_POINTS = 100


@dataclass(frozen=True)
class BlindScore:
    """The counts of a model's terms by role, and of those that were marked as believed true."""

    true_count: int
    nuisance_count: int
    marked_true_count: int
    marked_proxy_count: int
    marked_noise_count: int
    missed_count: int  # true terms that are not in the model
    is_nuisance_all_noise: bool  # no candidate can be a proxy

    @classmethod
    def from_marks(cls, dataset: Dataset, model_terms: Set[int], marked_terms: Set[int]) -> Self:
        """Return the score for `marked_terms`, a subset of `model_terms`, on generated data."""
        assert dataset.data_settings is not None
        true_terms = set(dataset.true_term_indices)
        marked_roles = [dataset.terms[term].role for term in marked_terms]
        return cls(
            true_count=len(model_terms & true_terms),
            nuisance_count=len(model_terms - true_terms),
            marked_true_count=marked_roles.count(TermRole.TRUE),
            marked_proxy_count=marked_roles.count(TermRole.PROXY),
            marked_noise_count=marked_roles.count(TermRole.NOISE),
            missed_count=len(true_terms - model_terms),
            is_nuisance_all_noise=dataset.data_settings.is_nuisance_all_noise,
        )

    @property
    def marked_nuisance_count(self) -> int:
        return self.marked_proxy_count + self.marked_noise_count

    @property
    def nuisance_label(self) -> str:
        """The word for the terms that are not true."""
        return "noise" if self.is_nuisance_all_noise else "nuisance"

    @property
    def points(self) -> int | None:
        """Youden's index as a percentage, and at least 0. Marking no term or all terms scores 0.

        It is None unless the model has both true and nuisance terms.
        """
        if not (self.true_count and self.nuisance_count):
            return None
        true_positive_rate = self.marked_true_count / self.true_count
        false_positive_rate = self.marked_nuisance_count / self.nuisance_count
        return max(round(MAX_POINTS * (true_positive_rate - false_positive_rate)), 0)

    def describe_round(self) -> str:
        """Return sentences on the score, the marks, and any true terms that the search missed."""
        if self.points is None:
            quantifier = "every" if self.true_count else "no"
            text = f"This round has no score, because {quantifier} variable in the model is true."
        else:
            text = f"You scored {self.points} of {MAX_POINTS}."
        text += f" {self._describe_marks()}"
        if self.missed_count:
            text += f" The search missed {format_count(self.missed_count, 'true variable')}."
        return text

    def _describe_marks(self) -> str:
        if not (self.marked_true_count or self.marked_nuisance_count):
            return "You marked no variable."
        parts = []
        if self.true_count:
            true_text = format_count(self.true_count, "true variable")
            parts.append(f"{self.marked_true_count:,} of {true_text}")
        if self.nuisance_count:
            nuisance_text = format_count(self.nuisance_count, f"{self.nuisance_label} variable")
            parts.append(f"{self.marked_nuisance_count:,} of {nuisance_text}")
        roles = []
        if self.marked_proxy_count:
            noun = "proxy" if self.marked_proxy_count == 1 else "proxies"
            roles.append(f"{self.marked_proxy_count:,} {noun}")
        if self.marked_noise_count and not self.is_nuisance_all_noise:
            roles.append(f"{self.marked_noise_count:,} noise")
        role_text = f" ({', '.join(roles)})" if roles else ""
        return f"You marked {' and '.join(parts)}{role_text}."
