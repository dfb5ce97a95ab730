"""The response of a set of rows, with the parts that only some families have."""

from typing import NamedTuple

import numpy as np

from stepaway.engine.numerics.kernel import Floats, Ints, kernel
from stepaway.engine.numerics.linalg import add_product, gather_values


class Response(NamedTuple):
    """The response values of a set of rows, with an optional offset and event indicator.

    Each part is (rows,), or has length 0 if the family has no such part. In a workspace the arrays
    may be longer than the rows in use. A kernel takes the row count from the vector of predictions
    or of indices that it is given.
    """

    y: Floats
    offset: Floats = np.zeros(0)  # a known term of the linear predictor, such as log(time at risk)
    event: Floats = np.zeros(0)  # 1 where `y` is the time of an event, and 0 where it is censored


def allocate_response_like(template: Response, row_count: int) -> Response:
    """Return zeros for `row_count` rows, in each part that `template` has."""
    optional_parts = (np.zeros(row_count if len(part) else 0) for part in template[1:])
    return Response(np.zeros(row_count), *optional_parts)


def slice_response(response: Response, row_indices: Ints | slice) -> Response:
    """Return each part that `response` has, at `row_indices`. Kernels use `gather_response`."""
    return Response(*(part[row_indices] if len(part) else part for part in response))


@kernel
def gather_response(out: Response, source: Response, row_indices: Ints) -> None:
    """Copy `source` at `row_indices` into the leading rows of each part that `out` has."""
    row_count = len(row_indices)
    gather_values(out.y[:row_count], source.y, row_indices)
    if len(out.offset):
        gather_values(out.offset[:row_count], source.offset, row_indices)
    if len(out.event):
        gather_values(out.event[:row_count], source.event, row_indices)


@kernel
def add_offset(linear_predictor: Floats, response: Response) -> None:
    """Add the offset of `response`, if it has one, to `linear_predictor`, in place."""
    if len(response.offset):
        add_product(linear_predictor, 1.0, response.offset)
