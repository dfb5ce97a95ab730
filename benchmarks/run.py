"""Print the tables of docs/benchmarks.md: `make bench`, or `make bench ONLY="peers app"`."""

import os
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))

from app import benchmark_app, benchmark_keys
from audits import benchmark_audits
from batches import benchmark_scaling
from first_release import compare_with_first_release
from r_tables import audit_r_tables
from remedies import benchmark_remedies
from replicates import benchmark_designs, benchmark_shapes, compare_with_peers
from servers import benchmark_servers
from stepper import benchmark_stepper
from verdicts import measure_verdict_rates

from stepaway.engine.jit.builds import ALL_BUILDS
from stepaway.engine.jit.compiler import ensure_compiled, make_compile_notifier

# The keys are the section names that docs/benchmarks.md lists for ONLY.
SECTIONS = {
    "first_release": compare_with_first_release,
    "peers": compare_with_peers,
    "remedies": benchmark_remedies,
    "designs": benchmark_designs,
    "shapes": benchmark_shapes,
    "scaling": benchmark_scaling,
    "servers": benchmark_servers,
    "app": benchmark_app,
    "keys": benchmark_keys,
    "stepper": benchmark_stepper,
    "audits": benchmark_audits,
    "verdicts": measure_verdict_rates,
    "r_tables": audit_r_tables,
}

if __name__ == "__main__":
    ensure_compiled(ALL_BUILDS, make_compile_notifier())
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        os.environ["STEPAWAY_DATA"] = directory
        for section_name in sys.argv[1:] or SECTIONS:
            SECTIONS[section_name]()
