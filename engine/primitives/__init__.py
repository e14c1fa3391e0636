"""The few coarse steps that operators are written on.

Each is defined by tensor code, which scripts, exports and differentiates. Where none of that is needed,
`dispatch.primitive` runs a fused kernel in its place. Per-cloud parameters are float64; points keep their type.
"""

from .affine import dense, linear, linear_normals, rotation, scale_shift, scale_then_turn
from .blend import blend
from .draws import (
    between,
    bits,
    choice,
    choice_table,
    directions,
    integers,
    normal,
    normal_between,
    permutation,
    split,
    uniform,
)
from .farthest import farthest_points
from .glue import beside, either, exponential, joined, padded, typed_like
from .grid import distances, heights
from .masks import carve, mark_ball, mark_lowest, marked_rows, marked_share, splice, tally
from .matching import matching, matching_plan
from .mixing import beta, beta_table, interpolated, other_rows, soft_targets
from .neighbours import neighbours, within
from .rows import take, thin
from .sphere import unit_sphere
from .waves import waves

__all__ = [
    "beside",
    "beta",
    "beta_table",
    "between",
    "bits",
    "blend",
    "carve",
    "choice",
    "choice_table",
    "dense",
    "directions",
    "distances",
    "either",
    "exponential",
    "farthest_points",
    "heights",
    "integers",
    "interpolated",
    "joined",
    "linear",
    "linear_normals",
    "mark_ball",
    "mark_lowest",
    "marked_rows",
    "marked_share",
    "matching",
    "matching_plan",
    "neighbours",
    "normal",
    "normal_between",
    "other_rows",
    "padded",
    "permutation",
    "rotation",
    "scale_shift",
    "scale_then_turn",
    "soft_targets",
    "splice",
    "split",
    "take",
    "tally",
    "thin",
    "typed_like",
    "uniform",
    "unit_sphere",
    "waves",
    "within",
]
