"""The integer codes that kernels pass, and the stop reasons that users see for them."""

from enum import StrEnum

from stepaway.engine.numerics.kernel import kernel

# The action of a `Move`: what one check of a search did.
ENTER, REMOVE, NO_ENTRY, NO_REMOVAL = range(4)

# Stop codes. Run files store these numbers: add new ones at the end.
(
    RUNNING,
    NOTHING_QUALIFIES,
    NO_CANDIDATES,
    NO_DEGREES_OF_FREEDOM,
    PERFECT_FIT,
    CYCLE,
    SEPARATION,
    NO_CONVERGENCE,
    NO_SEARCH,
    TOO_FEW_EVENTS,
    SIZE_REACHED,
    TUNED,
) = range(12)


class StopReason(StrEnum):
    """Why a search stopped. The members are in the order of the stop codes."""

    RUNNING = "running"
    NOTHING_QUALIFIES = "nothing qualifies"
    NO_CANDIDATES = "no candidates left"
    NO_DEGREES_OF_FREEDOM = "no degrees of freedom left"
    PERFECT_FIT = "perfect fit"
    CYCLE = "cycle"
    SEPARATION = "separation"
    NO_CONVERGENCE = "no convergence"
    NO_SEARCH = "no stepwise search"
    TOO_FEW_EVENTS = "too few events"
    SIZE_REACHED = "size reached"
    TUNED = "chosen by tuning"

    @property
    def is_normal(self) -> bool:
        """Whether the method ended by its own stopping rule, or ran out of candidates."""
        normal_codes = NOTHING_QUALIFIES, NO_CANDIDATES, NO_SEARCH, SIZE_REACHED, TUNED
        return STOP_REASONS.index(self) in normal_codes


STOP_REASONS = tuple(StopReason)  # indexed by stop code

NO_TERM = -1  # in place of a term's index, where there is no such term
UNTESTABLE = -1.0  # the statistic of a term that is absent, collinear or out of degrees of freedom
# A column is collinear if the model explains all but this proportion of its sum of squares.
COLLINEARITY_TOLERANCE = 1e-10


@kernel
def is_fit_failure(status_code: int) -> bool:
    """Return whether the stop code that fitting a model returned means it has no estimates."""
    return status_code not in (RUNNING, PERFECT_FIT)
