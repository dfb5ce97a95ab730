"""Define the keys of `[data]` that all families and designs can read."""

from typing import Literal

from pydantic import Field

from stepaway.engine.settings import (
    MAX_CANDIDATES,
    MAX_ROWS,
    Choice,
    Effect,
    PositiveNumber,
    Settings,
    StrictInteger,
    StrictNumber,
)


class SharedDataSettings(Settings):
    """Every cell has these keys. `DataSettings` adds the components' keys and the joint checks."""

    observations: StrictInteger = Field(
        100, ge=4, le=MAX_ROWS, description="training rows, used to fit the model"
    )
    holdout: StrictInteger = Field(
        100, ge=2, le=MAX_ROWS, description="new rows, which the model is tested on"
    )
    candidates: StrictInteger = Field(
        100, ge=1, le=MAX_CANDIDATES, description="variables to choose from"
    )
    true_variables: StrictInteger = Field(5, ge=0, description="candidates that really matter")
    process: str = Field("independent", description="how candidates are drawn")
    correlation: StrictNumber = Field(0.5, gt=-1, lt=1, description="between correlated candidates")
    structure: str = Field("autoregressive", description="which candidates are correlated, and how")
    response: str = Field("linear", description="a number, or a yes-or-no event")
    sigma_x: PositiveNumber = Field(5.0, description="SD of a candidate, or of its steps")
    sigma_y: PositiveNumber = Field(20.0, description="SD of the response's noise")
    snr: PositiveNumber | None = Field(None, description="or signal variance over noise variance")
    r_squared: StrictNumber | None = Field(
        None, ge=1e-6, lt=1, description="or the signal's share of all variance"
    )
    base_rate: StrictNumber = Field(0.5, ge=0.001, le=0.999, description="share of logistic events")
    effect: Effect = Field(default_factory=Effect, description="the true coefficients")
    centre: bool = Field(False, description="centre each sample on its own means")
    validation: StrictInteger | None = Field(
        None, ge=2, le=MAX_ROWS, description="rows of a third sample, for tuning"
    )
    combine: Choice[Literal["none", "first", "second"]] = Field(
        "none", description="replace this true variable by the sum of the first two"
    )

    @property
    def signal_to_noise(self) -> float | None:
        """Var(signal) / Var(noise), from `r_squared` or `snr`; None if neither is set."""
        return self.r_squared / (1 - self.r_squared) if self.r_squared else self.snr
