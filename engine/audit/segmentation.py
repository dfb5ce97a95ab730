"""Distinguish contiguous, unlabelled groups of rows from an autocorrelated time series.

Both make adjacent rows similar. Both models are fitted, and the lower penalised deviance decides.
Throughout, `ranks` holds standardised ranks, (variables, rows), and `starts` holds the index of
each segment's first row.
"""

from itertools import product

import numpy as np
lazy from scipy.fft import dct

from stepaway.engine.numerics.kernel import Floats, Ints
from stepaway.engine.sampling.row_structure import compute_group_means

_CHANGEPOINT_PENALTY = 4.0  # added to the deviance for each segment of free length
_MIN_MEAN_SEGMENT_LENGTH = 4  # shorter segments of free length would fit any data
_AR_COEFFICIENTS = (0.2, 0.4, 0.6, 0.8, 0.9, 1.0)
_NOISE_VARIANCE_RATIOS = (0, 1, 4, 16, 64, 256, 1024)  # white noise over AR innovations


def detect_segments(ranks: Floats) -> Ints | None:
    """Return each row's segment index if the variables' means shift together, and else None.

    Segments of free length and of each equal length are compared with no segments and with a time
    series model.
    """
    ranks = ranks[ranks.any(axis=1)]
    row_count = ranks.shape[1]
    # For normal values, the median squared difference is 0.91 times the variance.
    within_variances = np.median(np.diff(ranks) ** 2, axis=1) / 0.91
    within_variances = np.where(
        within_variances > 0, within_variances, (np.diff(ranks) ** 2).mean(axis=1) / 2
    )
    for _ in range(2):
        starts = _merge_adjacent_segments(ranks, within_variances)
        within_variances = _compute_within_variance(ranks, starts)
    segmentations: list[tuple[Ints, float]] = []  # the starts and the penalty of each
    if row_count >= _MIN_MEAN_SEGMENT_LENGTH * len(starts):
        segmentations.append((starts, _CHANGEPOINT_PENALTY * len(starts)))
    segmentations += [
        (np.arange(0, row_count, length), _CHANGEPOINT_PENALTY)
        for length in range(2, 200)
        if row_count % length == 0
    ]
    segmentations.append((np.zeros(1, np.int64), 0.0))
    deviances = [
        penalty + _compute_segment_deviance(ranks, starts) for starts, penalty in segmentations
    ]
    best_starts = segmentations[int(np.argmin(deviances))][0]
    if len(best_starts) < 2 or min(deviances) > _compute_series_deviance(ranks):
        return None
    return _build_segment_labels(best_starts, row_count)


def _build_segment_labels(starts: Ints, row_count: int) -> Ints:
    return np.repeat(np.arange(len(starts)), np.diff(starts, append=row_count))


def _compute_within_variance(ranks: Floats, starts: Ints) -> Floats:
    """Return each variable's pooled variance within segments."""
    labels = _build_segment_labels(starts, ranks.shape[1])
    squares = ((ranks - compute_group_means(labels, ranks)[:, labels]) ** 2).sum(axis=1)
    return np.asarray(squares / max(len(labels) - len(starts), 1))


def _compute_random_effect_costs(sums: Floats, sizes: Ints, within_variances: Floats) -> Floats:
    """Return, for each segment, the change in deviance from giving it a normal random intercept.

    `sums` is (variables, segments). The intercepts have variance 1 − `within_variances`.
    """
    within = np.clip(within_variances, 1e-3, 0.99)[:, None]
    total = within + sizes * (1 - within)
    return np.asarray(
        (np.log(total / within) - sums**2 * (1 - within) / (within * total)).sum(axis=0)
    )


def _merge_adjacent_segments(ranks: Floats, within_variances: Floats) -> Ints:
    """Return the starts found by merging single rows while that lowers the penalised deviance."""
    row_count = ranks.shape[1]
    starts = np.arange(row_count)
    while True:
        sums = np.add.reduceat(ranks, starts, axis=1)
        sizes = np.diff(starts, append=row_count)
        separate_costs = _compute_random_effect_costs(sums, sizes, within_variances)
        merged_costs = _compute_random_effect_costs(
            sums[:, :-1] + sums[:, 1:], sizes[:-1] + sizes[1:], within_variances
        )
        gains = separate_costs[:-1] + separate_costs[1:] + _CHANGEPOINT_PENALTY - merged_costs
        # Break ties alternately, so that a run of equal rows halves in each pass.
        gains += 1e-9 * (np.arange(len(gains)) % 2)
        # Merge each pair whose gain is positive and a local maximum.
        merge_mask = (gains > np.r_[0, gains[:-1]].clip(0)) & (gains >= np.r_[gains[1:], 0])
        if not merge_mask.any():
            return starts
        starts = starts[np.r_[True, ~merge_mask]]


def _compute_segment_deviance(ranks: Floats, starts: Ints) -> float:
    """Return the deviance of a model with a random intercept for each segment and variable."""
    row_count = ranks.shape[1]
    within_variances = np.clip(_compute_within_variance(ranks, starts), 1e-3, 0.99)
    sums = np.add.reduceat(ranks, starts, axis=1)
    sizes = np.diff(starts, append=row_count)
    return float(
        row_count * (np.log(within_variances) + 1 / within_variances).sum()
        + _compute_random_effect_costs(sums, sizes, within_variances).sum()
    )


def _compute_series_deviance(ranks: Floats) -> float:
    """Return the deviance of the best AR(1) plus white noise model, summed over the variables.

    It uses the Whittle likelihood of the discrete cosine transform, on a grid of parameters.
    """
    row_count = ranks.shape[1]
    periodogram = dct(ranks, norm="ortho")[:, 1:] ** 2
    frequencies = np.pi * np.arange(1, row_count) / row_count
    deviances = []
    for coefficient, noise_ratio in product(_AR_COEFFICIENTS, _NOISE_VARIANCE_RATIOS):
        spectrum = noise_ratio + 1 / (1 + coefficient**2 - 2 * coefficient * np.cos(frequencies))
        scales = periodogram @ (1 / spectrum) / (row_count - 1)
        deviances.append(row_count * (np.log(scales) + np.log(spectrum).mean() + 1))
    return float((np.min(deviances, axis=0) + 1).sum())
