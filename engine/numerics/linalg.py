"""Vector and matrix operations on the leading part of preallocated arrays.

Compiled code uses these loops and never BLAS, so workers cannot oversubscribe it and results do
not depend on its thread count. A matrix may be larger than needed: the vectors set the sizes.

A function marked `elementwise` takes its output vector as an extra first argument, as in
`multiply_values(out, left, right)`. Its first vector sets the number of elements processed.
"""

import numpy as np

from stepaway.engine.numerics.kernel import (
    Floats,
    Ints,
    Values,
    elementwise,
    in_place,
    primitive,
    summed,
)

TIE_TOLERANCE = 1e-9  # relative difference below which two statistics differ only by rounding
_TILE_LENGTH = 256
_CHUNK_LENGTH = 32
_MAGNITUDE_MASK = 0x7FFF_FFFF_FFFF_FFFF  # every bit of a float64 except its sign


def allocate_aligned_zeros(row_count: int, length: int) -> Floats:
    """Return a matrix of zeros that starts on a 64-byte boundary, for SIMD loads.

    Its shape is (`row_count`, `length` rounded up to a multiple of 4).
    """
    stride = -(-length // 4) * 4
    buffer = np.zeros(row_count * stride + 8)
    start = -buffer.ctypes.data % 64 // 8
    return buffer[start : start + row_count * stride].reshape(row_count, stride)


@summed
def dot(left: Values, right: Values) -> Values:
    """Return Σ left × right, over the length of `left`."""
    return left * right


@summed
def compute_weighted_dot(weight: Values, left: Values, right: Values) -> Values:
    """Return Σ weight × left × right, over the length of `weight`."""
    return weight * left * right


@summed
def sum_values(value: Values) -> Values:
    """Return the sum of a vector's elements."""
    return value


@elementwise
def assign_values(value: Values) -> Values:
    """Fill the output vector with `value`, a scalar or a vector."""
    return value


@elementwise
def multiply_values(left: Values, right: Values) -> Values:
    """Fill the output vector with left × right."""
    return left * right


@elementwise
def subtract_values(left: Values, right: Values) -> Values:
    """Fill the output vector with left − right."""
    return left - right


@in_place
def scale_values(value: Values, factor: Values) -> Values:
    """Multiply `value` by `factor`, in place."""
    return value * factor


@in_place
def add_product(value: Values, left: Values, right: Values) -> Values:
    """Add left × right to `value`, in place."""
    return value + left * right


def _where(condition: bool, if_true: float, if_false: float) -> float:
    return if_true if condition else if_false


@primitive(_where)
def where(condition: Values, if_true: Values, if_false: Values) -> Values:
    """Return `if_true` where `condition` holds and `if_false` elsewhere, inside a formula."""
    return np.where(condition, if_true, if_false)


def _compute_blocked_matvec(out: Floats, matrix: Floats, vector: Floats, is_reversed: bool) -> None:
    # The product is memory-bound. Six rows at a time share each load of the vector, and fill the
    # registers. They come from six bands of the matrix. The rows of a chunk are read in ascending
    # order even if `is_reversed`, since the processor prefetches only sequential streams.
    band_size = len(out) // 6
    chunk_count = -(-band_size // _CHUNK_LENGTH)
    stride = np.uint64(band_size)  # unsigned indices need no check for negative values
    for chunk in range(chunk_count):
        start = _CHUNK_LENGTH * (chunk_count - 1 - chunk if is_reversed else chunk)
        for row_a in range(np.uint64(start), np.uint64(min(start + _CHUNK_LENGTH, band_size))):
            row_b = row_a + stride
            row_c = row_a + stride + stride
            row_d = row_c + stride
            row_e = row_c + stride + stride
            row_f = row_c + stride + stride + stride
            a = matrix[row_a]
            b = matrix[row_b]
            c = matrix[row_c]
            d = matrix[row_d]
            e = matrix[row_e]
            f = matrix[row_f]
            sum_a = 0.0
            sum_b = 0.0
            sum_c = 0.0
            sum_d = 0.0
            sum_e = 0.0
            sum_f = 0.0
            for i in range(len(vector)):
                sum_a += a[i] * vector[i]
                sum_b += b[i] * vector[i]
                sum_c += c[i] * vector[i]
                sum_d += d[i] * vector[i]
                sum_e += e[i] * vector[i]
                sum_f += f[i] * vector[i]
            out[row_a] = sum_a
            out[row_b] = sum_b
            out[row_c] = sum_c
            out[row_d] = sum_d
            out[row_e] = sum_e
            out[row_f] = sum_f
    for row in range(6 * band_size, len(out)):
        out[row] = dot(vector, matrix[row])


@primitive(_compute_blocked_matvec)
def compute_blocked_matvec(out: Floats, matrix: Floats, vector: Floats, is_reversed: bool) -> None:
    """Fill `out` with matrix @ vector, reading chunks of rows from last to first if `is_reversed`.

    A caller that multiplies a large matrix repeatedly alternates `is_reversed`, so that each pass
    starts with the chunks that the previous pass left in the CPU cache.
    """
    matvec(out, matrix, vector)


@primitive(lambda out, matrix, vector: compute_blocked_matvec(out, matrix, vector, False))
def matvec(out: Floats, matrix: Floats, vector: Floats) -> None:
    """Fill `out` with matrix @ vector."""
    np.matmul(matrix[: len(out), : len(vector)], vector, out=out)


def _sum_weighted_squares(out: Floats, matrix: Floats, weights: Floats) -> None:
    for row in range(len(out)):
        out[row] = compute_weighted_dot(weights, matrix[row], matrix[row])


@primitive(_sum_weighted_squares)
def sum_weighted_squares(out: Floats, matrix: Floats, weights: Floats) -> None:
    """Fill each out[i] with Σⱼ weights[j] × matrix[i, j]²."""
    block = matrix[: len(out), : len(weights)]
    np.einsum("ij,ij,j->i", block, block, weights, out=out)


def _add_weighted_rows(target: Floats, factor: float, weights: Floats, matrix: Floats) -> None:
    unrolled_row_count = len(weights) - len(weights) % 4
    for row in range(0, unrolled_row_count, 4):
        a = matrix[row]
        b = matrix[row + 1]
        c = matrix[row + 2]
        d = matrix[row + 3]
        wa = weights[row]
        wb = weights[row + 1]
        wc = weights[row + 2]
        wd = weights[row + 3]
        for i in range(len(target)):
            target[i] += factor * (wa * a[i] + wb * b[i] + wc * c[i] + wd * d[i])
    for row in range(unrolled_row_count, len(weights)):
        add_product(target, factor * weights[row], matrix[row])


@primitive(_add_weighted_rows)
def add_weighted_rows(target: Floats, factor: float, weights: Floats, matrix: Floats) -> None:
    """Add factor × (weights @ matrix) to `target`, in place."""
    target += factor * (weights @ matrix[: len(weights), : len(target)])


def _add_outer_product(matrix: Floats, factor: float, left: Floats, right: Floats) -> None:
    for row in range(len(left)):
        add_product(matrix[row, : len(right)], factor * left[row], right)


@primitive(_add_outer_product)
def add_outer_product(matrix: Floats, factor: float, left: Floats, right: Floats) -> None:
    """Add factor × outer(left, right) to `matrix`, in place."""
    matrix[: len(left), : len(right)] += np.outer(factor * left, right)


def _fill_cross_products(
    out: Floats, left: Floats, right: Floats, row_count: int, length: int
) -> None:
    # Four rows of `left` (a to d) by three of `right` (u to w) fill the registers, and one tile of
    # all the rows stays in the CPU cache.
    last_row = row_count - 1
    for row in range(row_count):
        assign_values(out[row, : min(row + 4, row_count)], 0.0)
    for start in range(0, length, _TILE_LENGTH):
        stop = min(start + _TILE_LENGTH, length)
        for i in range(0, row_count, 4):
            a = left[i, start:stop]
            b = left[min(i + 1, last_row), start:stop]
            c = left[min(i + 2, last_row), start:stop]
            d = left[min(i + 3, last_row), start:stop]
            for j in range(0, min(i + 4, row_count), 3):
                u = right[j, start:stop]
                v = right[min(j + 1, last_row), start:stop]
                w = right[min(j + 2, last_row), start:stop]
                au = 0.0
                av = 0.0
                aw = 0.0
                bu = 0.0
                bv = 0.0
                bw = 0.0
                cu = 0.0
                cv = 0.0
                cw = 0.0
                du = 0.0
                dv = 0.0
                dw = 0.0
                for k in range(len(a)):
                    au += a[k] * u[k]
                    av += a[k] * v[k]
                    aw += a[k] * w[k]
                    bu += b[k] * u[k]
                    bv += b[k] * v[k]
                    bw += b[k] * w[k]
                    cu += c[k] * u[k]
                    cv += c[k] * v[k]
                    cw += c[k] * w[k]
                    du += d[k] * u[k]
                    dv += d[k] * v[k]
                    dw += d[k] * w[k]
                sums = (au, av, aw), (bu, bv, bw), (cu, cv, cw), (du, dv, dw)
                for row in range(i, min(i + 4, row_count)):
                    for column in range(j, min(j + 3, row + 1)):
                        out[row, column] += sums[row - i][column - j]


@primitive(_fill_cross_products)
def fill_cross_products(
    out: Floats, left: Floats, right: Floats, row_count: int, length: int
) -> None:
    """Fill the lower triangle of `out` with left @ right.T. The upper triangle is unspecified.

    It uses the leading (`row_count`, `length`) block of `left` and of `right`.
    """
    out[:row_count, :row_count] = left[:row_count, :length] @ right[:row_count, :length].T


def _sum_column_squares(out: Floats, matrix: Floats) -> None:
    assign_values(out, 0.0)
    for row in range(len(out)):
        add_product(out, matrix[row], matrix[row])


@primitive(_sum_column_squares)
def sum_column_squares(out: Floats, matrix: Floats) -> None:
    """Fill `out` with the squared column norms of the leading square block of `matrix`."""
    block = matrix[: len(out), : len(out)]
    np.einsum("ij,ij->j", block, block, out=out)


def _copy_strided(out: Floats, source: Floats) -> None:
    for i in range(len(out)):
        out[i] = source[i]


@primitive(_copy_strided)
def copy_strided(out: Floats, source: Floats) -> None:
    """Copy `source` to `out`, of equal length. Either may be strided, as a matrix column is."""
    out[:] = source


def _gather_values(out: Floats, source: Floats, indices: Ints) -> None:
    for i in range(len(out)):
        out[i] = source[indices[i]]


@primitive(_gather_values)
def gather_values(out: Floats, source: Floats, indices: Ints) -> None:
    """Fill `out` with source[indices]."""
    out[:] = source[indices]


def _scatter_values(out: Floats, indices: Ints, values: Floats) -> None:
    for i in range(len(indices)):
        out[indices[i]] = values[i]


@primitive(_scatter_values)
def scatter_values(out: Floats, indices: Ints, values: Floats) -> None:
    """Set out[indices] to the leading elements of `values`."""
    out[indices] = values[: len(indices)]


def _clear_strided(out: Floats) -> None:
    for i in range(len(out)):
        out[i] = 0.0


@primitive(_clear_strided)
def clear_strided(out: Floats) -> None:
    """Fill `out` with zeros. It may be strided, as a matrix column is."""
    out[:] = 0.0


def _compute_cumulative_sum(values: Floats, initial_value: float) -> None:
    total = initial_value
    for i in range(len(values)):
        total += values[i]
        values[i] = total


@primitive(_compute_cumulative_sum)
def compute_cumulative_sum(values: Floats, initial_value: float) -> None:
    """Overwrite `values` with `initial_value` plus their cumulative sum."""
    values[0] += initial_value
    np.cumsum(values, out=values)


def _find_max(values: Floats) -> float:
    # A maximum of integers vectorises. Floats are ordered as their bit patterns are, once the
    # magnitude bits of the negative ones are flipped.
    bits = values.view(np.int64)
    max_bits = -_MAGNITUDE_MASK
    for i in range(len(bits)):
        max_bits = max(max_bits, bits[i] ^ (_MAGNITUDE_MASK if bits[i] < 0 else 0))
    return np.int64(max_bits ^ (_MAGNITUDE_MASK if max_bits < 0 else 0)).view(np.float64)


@primitive(_find_max)
def find_max(values: Floats) -> float:
    """Return the largest element of `values`."""
    return float(values.max())


def _find_max_abs(values: Floats) -> float:
    # A maximum of integers vectorises, and magnitudes are ordered as their bit patterns are.
    bits = values.view(np.int64)
    max_bits = 0
    for i in range(len(bits)):
        max_bits = max(max_bits, bits[i] & _MAGNITUDE_MASK)
    return np.int64(max_bits).view(np.float64)


@primitive(_find_max_abs)
def find_max_abs(values: Floats) -> float:
    """Return the largest absolute value in `values`."""
    return float(np.abs(values).max())


@summed
def _count_at_least(value: Values, threshold: float) -> Values:
    return value >= threshold


def _find_first_at_least(values: Floats, threshold: float) -> int:
    # A loop with an early exit does not vectorise, so a long vector is first bisected by counting.
    start = 0
    stop = len(values)
    while stop - start > 2 * _CHUNK_LENGTH:
        middle = (start + stop) // 2
        if _count_at_least(values[start:middle], threshold):
            stop = middle
        else:
            start = middle
    for i in range(start, stop):
        if values[i] >= threshold:
            return i
    return 0


@primitive(_find_first_at_least)
def find_first_at_least(values: Floats, threshold: float) -> int:
    """Return the index of the first value that is at least `threshold`, or 0 if there is none."""
    return int((values >= threshold).argmax())
