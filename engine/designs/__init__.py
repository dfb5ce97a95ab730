"""Register the designs: the distributions from which candidates are drawn."""

from stepaway.engine.designs.design import Design
from stepaway.engine.numerics.kernel import make_kernel_switch
from stepaway.engine.registry import load_components

__all__ = ["DESIGNS", "Design", "multiply_by_unit_covariance", "transform_design_column"]

_MODULES = ["independent", "random_walk", "autoregressive", "blocks", "matrix", "table", "function"]
DESIGNS = load_components(__name__, _MODULES, Design)  # type: ignore[type-abstract]

# Each takes an index into `DESIGNS`, followed by the arguments of that design's kernel.
transform_design_column = make_kernel_switch([design.transform_column for design in DESIGNS])
multiply_by_unit_covariance = make_kernel_switch(
    [design.multiply_by_covariance for design in DESIGNS]
)
