"""Figures that are computed exactly, without simulation.

The parameter names of `EXACT_FUNCTIONS` appear in the manual and in lesson error messages.
"""

import math
import tomllib
from collections import deque
from collections.abc import Callable
from pathlib import Path

from stepaway.engine.aggregation.sums import Estimate
from stepaway.scenarios.figures import Comparison
from stepaway.scenarios.schema import Expectation


def compute_streak_probability(flips: int, length: int) -> float:
    """Return the probability of at least `length` equal outcomes in a row in `flips` fair flips."""
    if length <= 1 or length > flips:
        return float(length <= flips)
    # A first long streak ends at flip n if it fills the last `length` flips, the flip before them
    # differs, and no long streak had ended by then. So P(n) = P(n − 1) + (1 − P(n − length)) · q,
    # with q = 0.5^length. The deque holds the last `length` values of P.
    recent_probabilities = deque([0.0] * (length - 1) + [0.5 ** (length - 1)], maxlen=length)
    for _ in range(flips - length):
        recent_probabilities.append(
            recent_probabilities[-1] + (1 - recent_probabilities[0]) * 0.5**length
        )
    return recent_probabilities[-1]


def compute_median_streak(flips: int) -> int:
    """Return the greatest streak length that has probability at least 0.5 in `flips` flips."""
    length = 1
    while compute_streak_probability(flips, length + 1) >= 0.5:
        length += 1
    return length


def count_possible_models(candidates: int, size: int) -> int:
    """Return the number of models with 1 to `size` of the `candidates` variables."""
    return sum(math.comb(candidates, k) for k in range(1, min(size, candidates) + 1))


def count_forward_fits(candidates: int, size: int) -> int:
    """Return the number of models that forward selection fits to reach `size` variables."""
    return sum(candidates - k for k in range(min(size, candidates)))


def compute_inverse_error_rate(level: float, samples: int) -> float:
    """Return N such that 1 in N noise variables is significant in all of `samples` samples.

    The samples are independent, and each is tested at significance `level`: N = level^(−samples).
    """
    return level**-samples


EXACT_FUNCTIONS: dict[str, Callable[..., float]] = {
    "streak_chance": compute_streak_probability,
    "likely_streak": compute_median_streak,
    "possible_models": count_possible_models,
    "forward_fits": count_forward_fits,
    "one_in": compute_inverse_error_rate,
}


def compare_exact_figures() -> list[Comparison]:
    """Compare the published figures in exact.toml with exact values, to the printed digits."""
    document = tomllib.loads(Path(__file__).with_name("exact.toml").read_text("utf-8"))
    return [
        Comparison(
            label,
            Expectation(metric=function, value=value, source=document["source"]),
            Estimate(float(EXACT_FUNCTIONS[function](*arguments)), 0.0),
            False,
            precision / 2,
        )
        for label, function, arguments, value, precision in document["figures"]
    ]
