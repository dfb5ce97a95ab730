"""Provide random streams with direct access to any replicate and any holdout column.

A `SeedSequence` seeds a PCG64 that yields a key of three words for each replicate. The key is the
state of NumPy's SFC64, whose fourth word is a counter. Substream k of a replicate starts that
counter at k · 2**40 + 1, so no two substreams overlap. Each holdout column has its own substream:
it is drawn only if a model uses it, and all methods see the same values.
"""

import ctypes
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stepaway.engine.numerics.kernel import Floats, Ints, kernel, primitive
from stepaway.engine.shared_data_settings import SharedDataSettings

type Words = NDArray[np.uint64]

METHOD_SUBSTREAM = 2**23  # far above the data's substreams, of which there are about 2 × columns
_KEY_WORD_COUNT = 3
_WARM_UP_DRAW_COUNT = 18  # outputs discarded after seeding; NumPy itself discards 12


class RandomStream(NamedTuple):
    """An SFC64 generator whose state kernels can read and overwrite."""

    generator: np.random.Generator
    state: Words  # (4,) a view of the generator's state: building a new generator would cost 15 µs
    key: Words  # (3,) the current replicate's key
    saved_state: Words  # (4,) a copy of `state`, to restore later
    warm_up_buffer: Floats  # receives the discarded outputs


def allocate_stream() -> RandomStream:
    """Return a new stream. Set its `key` and call `select_substream` before drawing."""
    bit_generator = np.random.SFC64(0)
    state_address = bit_generator.ctypes.state_address
    state = np.ctypeslib.as_array((ctypes.c_uint64 * 4).from_address(state_address))
    expected_state = bit_generator.state["state"]["state"]
    assert (state == expected_state).all(), "NumPy changed the layout of SFC64"
    return RandomStream(
        generator=np.random.Generator(bit_generator),
        state=state,
        key=np.zeros(_KEY_WORD_COUNT, np.uint64),
        saved_state=state.copy(),
        warm_up_buffer=np.zeros(_WARM_UP_DRAW_COUNT),
    )


def generate_replicate_keys(
    seed: int, data: SharedDataSettings, start_index: int, replicate_count: int
) -> Words:
    """Return the keys, (replicate_count, 3), of consecutive replicates from `start_index`.

    Cells with equal `observations` and `candidates` get the same keys (common random numbers).
    """
    key_generator = np.random.PCG64(
        np.random.SeedSequence(seed, spawn_key=(data.observations, data.candidates))
    )
    key_generator.advance(_KEY_WORD_COUNT * start_index)
    words = key_generator.random_raw(_KEY_WORD_COUNT * replicate_count)
    return words.reshape(replicate_count, _KEY_WORD_COUNT)


@kernel
def copy_words(out: Words, source: Words) -> None:
    """Copy `source` into the leading elements of `out`."""
    for i in range(len(source)):
        out[i] = source[i]


@kernel
def select_substream(stream: RandomStream, substream: int) -> None:
    """Reset the generator to the start of `substream` of the replicate `stream.key`."""
    copy_words(stream.state, stream.key)
    stream.state[_KEY_WORD_COUNT] = (substream << 40) + 1
    fill_uniform(stream.warm_up_buffer, stream.generator)


def _fill_uniform(out: Floats, generator: np.random.Generator) -> None:
    for i in range(len(out)):
        out[i] = generator.random()


@primitive(_fill_uniform)
def fill_uniform(out: Floats, generator: np.random.Generator) -> None:
    """Fill `out` with uniform draws on [0, 1)."""
    generator.random(out=out)


@kernel
def sample_without_replacement(uniforms: Floats, pool: Ints) -> None:
    """Replace each uniform on [0, 1) by (i + ½) / len(`pool`), for distinct random indices i.

    It is a partial Fisher–Yates shuffle, in time proportional to len(`uniforms`). Indices repeat
    only after all have been drawn. `pool` holds 0, 1, 2, … on entry and on return.
    """
    pool_size = len(pool)
    for start in range(0, len(uniforms), pool_size):
        draw_count = min(pool_size, len(uniforms) - start)
        for i in range(draw_count):
            j = i + int(uniforms[start + i] * (pool_size - i))
            pool[i], pool[j] = pool[j], pool[i]
            uniforms[start + i] = (pool[i] + 0.5) / pool_size
        for i in range(draw_count):
            if pool[i] >= draw_count:
                pool[pool[i]] = pool[i]
            pool[i] = i


@primitive("stepaway.engine.jit.ziggurat:fill_normal")
def fill_normal(out: Floats, stream: RandomStream, standard_deviation: float) -> None:
    """Fill `out` with normal draws of mean 0.

    The compiled version steps NumPy's generator itself, which gives the same draws to the last bit
    in a third of the time.
    """
    stream.generator.standard_normal(out=out)
    out *= standard_deviation
