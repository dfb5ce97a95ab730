"""Define the statistical terms that the narration of a trace introduces."""

from stepaway.engine.families.family import Family

AUC_DEFINITION = "the chance that an event outranks a non-event"
SIGN_PROBABILITY_DEFINITION = (
    "P(sign) is the posterior probability that an estimate's sign is right."
)


def define_error_measure(family: Family) -> str:
    """Return a sentence that says what the measure of error of `family` is."""
    if family.is_binary:
        return "Log loss measures error in predicted probabilities."
    return "RMSE is the typical size of a prediction error."
