"""A user's Python function draws the data. See `generate/custom_generator.py`."""

from stepaway.engine.designs.independent import Independent


class CustomGeneratorDesign(Independent):
    """A placeholder whose kernels never run, since the user's function fills each replicate."""

    process = "function"
    is_builtin = False
    data_keys = ("sigma_x", "correlation")  # the user's function may read them
    no_covariance_reason = "a function's rows have no known covariance"


COMPONENTS = [CustomGeneratorDesign()]
