"""The patches to numba's linker only shorten compilation.

Each script registers kernels with numba for good, so it needs a process of its own.
"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from problems import make_study

from stepaway.engine.batch.chunk import simulate_outcomes

METHODS = [{}, {"procedure": "backward", "criterion": "aic"}, {"procedure": "split"}]
FIT_SCRIPT = """
import sys

import numba
import numpy as np
from stepaway.engine.families import FAMILIES
from stepaway.engine.fitting.model import add_term, clear_model, refit_model, update_estimates
from stepaway.engine.fitting.response import Response
from stepaway.engine.fitting.sample import allocate_sample, load_sample
from stepaway.engine.jit import linking, registration
from stepaway.engine.jit.references import make_reference


def fit_all_columns(fit_record, x, response, row_indices):
    fit = make_reference(fit_record)
    load_sample(fit.sample, x, make_reference(response), row_indices)
    clear_model(fit, 0)
    for term in range(len(x)):
        add_term(fit, term)
    refit_model(fit)
    update_estimates(fit)


if sys.argv[1] == "patched":
    linking.patch_numba_linking()
registration.register_kernels(includes_tuning=False)
fit_all_columns.__qualname__ = linking.ENTRY_PREFIX + "test"
values = np.random.default_rng(0).normal(size=(21, 101))
fit = FAMILIES["linear"].allocate_fit(allocate_sample([1] * 20, Response(np.zeros(101))))
numba.njit(_nrt=False)(fit_all_columns)(fit, values[1:], Response(values[0]), np.arange(101))
np.save(sys.argv[1], [fit.model.coefficients, fit.model.variances])
"""
BATCH_SCRIPT = f"""
import pathlib
import sys

sys.path.append({str(Path(__file__).parents[1] / "support")!r})
import numpy as np
from problems import make_study
from stepaway.engine.batch import chunk
from stepaway.engine.jit import entry_points, registration
from stepaway.engine.jit.builds import Build

registration.register_kernels(includes_tuning=False)
entry_point = entry_points.load_entry_point(Build("linear", "batch"), pathlib.Path("cache"))
chunk.get_entry_point = lambda build: entry_point
np.save("unpatched", chunk.simulate_outcomes(make_study(methods={METHODS}, candidates=30), 0, 200))
"""


def assert_equal_to_unpatched(patched):
    """LLVM may vectorise a sum differently, which changes only its rounding."""
    np.testing.assert_allclose(patched, np.load("unpatched.npy"), rtol=1e-9, atol=1e-12)


def test_a_compiled_fit_is_the_same_without_the_linker_patches():
    for variant in ("patched", "unpatched"):
        subprocess.run([sys.executable, "-c", FIT_SCRIPT, variant], check=True)
    patched = np.load("patched.npy")
    assert patched.all()
    assert_equal_to_unpatched(patched)


@pytest.mark.skipif("STEPAWAY_SLOW" not in os.environ, reason="it compiles for two minutes")
@pytest.mark.usefixtures("compiled")
def test_a_whole_batch_is_the_same_without_the_linker_patches():
    subprocess.run([sys.executable, "-c", BATCH_SCRIPT], check=True)
    assert_equal_to_unpatched(simulate_outcomes(make_study(methods=METHODS, candidates=30), 0, 200))
