"""Find proxies: nuisance candidates that are correlated with the signal Xβ."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from stepaway.engine.fitting.codes import COLLINEARITY_TOLERANCE
from stepaway.engine.generate.replicate import ReplicateData, multiply_by_covariance
from stepaway.engine.numerics.kernel import Floats, Ints

_PROXY_CORRELATION_THRESHOLD = 0.1  # an absolute correlation with the signal
_MIN_CORRELATION_Z_SCORE = 4.0  # standard errors that an empirical correlation must reach
_MAX_CONDITIONING_COLUMNS = 200  # a larger model is represented by its most correlated columns


@dataclass(frozen=True, eq=False)
class CandidateCovariance:
    """The covariance Σ of a replicate's columns.

    It is the design's population covariance or, if `is_empirical`, the covariance of the training
    and holdout rows together.
    """

    replicate_data: ReplicateData
    is_empirical: bool
    _covariance_rows: dict[int, Floats] = field(default_factory=dict, repr=False)

    @cached_property
    def _centred_x(self) -> Floats:
        x = np.hstack([self.replicate_data.training.x, self.replicate_data.holdout.x])
        return np.asarray(x - x.mean(axis=1, keepdims=True))

    @cached_property
    def standard_deviations(self) -> Floats:
        """The standard deviation of each column; 1 for one that is empirically constant."""
        if self.is_empirical:
            return np.asarray(
                np.where(self._centred_x.any(axis=1), self._centred_x.std(axis=1), 1.0)
            )
        parameters = self.replicate_data.generator_parameters
        leading_variances = parameters.design_parameters.covariance.diagonal()
        unscaled_sds = np.ones(len(self.replicate_data.training.x))
        unscaled_sds[: len(leading_variances)] = np.sqrt(leading_variances)
        return parameters.sigma_x * unscaled_sds

    @cached_property
    def _signal_covariances(self) -> Floats:
        """Σβ, the covariance of each column with the signal."""
        return self._multiply_by_covariance(self.replicate_data.true_model.coefficients.copy())

    def _multiply_by_covariance(self, vector: Floats) -> Floats:
        if self.is_empirical:
            return np.asarray(
                self._centred_x @ (vector @ self._centred_x) / self._centred_x.shape[1]
            )
        product = np.zeros(len(vector))
        multiply_by_covariance(self.replicate_data, vector, product)
        return product

    @cached_property
    def _min_correlation(self) -> float:
        """The smallest correlation that is neither sampling error nor rounding error."""
        return (
            _MIN_CORRELATION_Z_SCORE / self._centred_x.shape[1] ** 0.5
            if self.is_empirical
            else 1e-6
        )

    def _get_covariance_row(self, column_index: int) -> Floats:
        if column_index not in self._covariance_rows:
            unit_vector = np.eye(1, len(self.replicate_data.training.x), column_index)[0]
            self._covariance_rows[column_index] = self._multiply_by_covariance(unit_vector)
        return self._covariance_rows[column_index]

    def find_proxies(self, first_column_indices: Ints) -> NDArray[np.bool_]:
        """Return a mask of the terms, true ones included, that are correlated with the signal.

        Terms start at `first_column_indices`. One of a term's columns must have an absolute
        correlation of at least 0.1, or half the smallest standardised true effect if that is less.
        """
        coefficients = self.replicate_data.true_model.coefficients
        signal_sd = max(float(coefficients @ self._signal_covariances), 0) ** 0.5
        if not signal_sd:
            return np.zeros(len(first_column_indices), bool)
        effect_sizes = np.abs(coefficients * self.standard_deviations)
        min_effect = effect_sizes[coefficients != 0].min() / signal_sd
        threshold = max(min(_PROXY_CORRELATION_THRESHOLD, min_effect / 2), self._min_correlation)
        correlations = np.abs(self._signal_covariances) / (self.standard_deviations * signal_sd)
        return np.asarray(np.maximum.reduceat(correlations, first_column_indices) >= threshold)

    def find_proxied_column(self, column_indices: Ints) -> int:
        """Return the index of the true column for which a term's `column_indices` are a proxy.

        Of those columns, take the j that is most correlated with the signal. The result is the k
        whose Σⱼₖ βₖ contributes most to that covariance.
        """
        scaled_correlations = np.abs(self._signal_covariances / self.standard_deviations)
        proxy_index = column_indices[scaled_correlations[column_indices].argmax()]
        coefficients = self.replicate_data.true_model.coefficients
        contributions = self._get_covariance_row(proxy_index) * coefficients
        return int((contributions * np.sign(self._signal_covariances[proxy_index])).argmax())

    def find_missed_column(self, column_indices: Ints, model_indices: Ints) -> int | None:
        """Return the missed true column for which `column_indices` are a proxy, or None.

        The model has the columns `model_indices`. A column is a proxy if its partial correlation
        with the signal, given the model, is at least 0.1. The result is the index of the true
        column that contributes most to the largest such correlation.
        """
        missed_effects = self.replicate_data.true_model.coefficients.copy()
        missed_effects[model_indices] = 0.0
        if not missed_effects.any():
            return None
        signal_covariances = self._multiply_by_covariance(missed_effects)
        term_covariances = np.array([self._get_covariance_row(index) for index in column_indices])
        signal_variance = float(missed_effects @ signal_covariances)
        variances = self.standard_deviations[column_indices] ** 2
        if len(model_indices) > _MAX_CONDITIONING_COLUMNS:
            scaled_covariances = np.vstack(
                [
                    signal_covariances / signal_variance**0.5,
                    term_covariances / variances[:, None] ** 0.5,
                ]
            )
            abs_correlations = np.abs(scaled_covariances / self.standard_deviations)
            max_correlations = abs_correlations[:, model_indices].max(axis=0)
            model_indices = model_indices[np.argsort(-max_correlations)[:_MAX_CONDITIONING_COLUMNS]]
        partial_signal_variance = signal_variance
        if len(model_indices):
            # Subtract what the model explains: Σ − Σ_·M Σ_MM⁻¹ Σ_M·, on standardised columns.
            model_sds = self.standard_deviations[model_indices]
            model_covariances = np.array([self._get_covariance_row(i) for i in model_indices])
            model_covariances /= model_sds[:, None]
            targets = np.column_stack(
                [model_covariances @ missed_effects, model_covariances[:, column_indices]]
            )
            weights = np.linalg.lstsq(
                model_covariances[:, model_indices] / model_sds, targets, COLLINEARITY_TOLERANCE
            )[0]
            partial_signal_variance -= float(weights[:, 0] @ targets[:, 0])
            term_covariances = term_covariances - weights[:, 1:].T @ model_covariances
        partial_variances = term_covariances[np.arange(len(column_indices)), column_indices]
        unaliased_mask = partial_variances > COLLINEARITY_TOLERANCE * variances
        is_signal_explained = partial_signal_variance <= COLLINEARITY_TOLERANCE * signal_variance
        if is_signal_explained or not unaliased_mask.any():
            return None
        contributions = term_covariances[unaliased_mask] * missed_effects
        correlations = contributions.sum(axis=1) / np.sqrt(
            partial_variances[unaliased_mask] * partial_signal_variance
        )
        max_index = np.abs(correlations).argmax()
        if abs(correlations[max_index]) < max(_PROXY_CORRELATION_THRESHOLD, self._min_correlation):
            return None
        return int((contributions[max_index] * np.sign(correlations[max_index])).argmax())
