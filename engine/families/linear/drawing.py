"""Draw a linear response: the signal Xβ plus normal noise."""

import math
from typing import NamedTuple

import numpy as np

from stepaway.engine.families.family import calibrate_response, draw_response
from stepaway.engine.fitting.response import Response
from stepaway.engine.numerics.kernel import Floats


class NoiseParameters(NamedTuple):
    """The settings that determine the noise's standard deviation."""

    sigma: float
    signal_to_noise: float  # a ratio of variances; it overrides `sigma` unless it is 0


@draw_response.register(NoiseParameters)
def _draw_response(
    parameters: NoiseParameters, response: Response, noise_sd: float, generator: np.random.Generator
) -> None:
    signal = response.y
    for row in range(len(signal)):
        signal[row] += noise_sd * generator.standard_normal()


@calibrate_response.register(NoiseParameters)
def _compute_noise_sd(parameters: NoiseParameters, signal: Floats, signal_variance: float) -> float:
    """Return √(`signal_variance` / `signal_to_noise`), or `sigma` if that ratio is not set."""
    ratio = parameters.signal_to_noise
    return math.sqrt(max(signal_variance, 0.0) / ratio) if ratio else parameters.sigma
