"""Random streams: named seeds, and a generator small enough for a microcontroller.

The generator is SplitMix64 (Steele, Lea and Flood, 2014). A stream is one 64-bit counter, held in
an array so that it is saved with the rest of a scheme's state.
"""

import math
import zlib

import numpy as np

from motewise._runtime.arrays import Streams
from motewise._runtime.compiling import kernel

STRIDE = np.uint64(0x9E3779B97F4A7C15)


def _seed_sequence(seed: int, purpose: tuple[str | int, ...]) -> np.random.SeedSequence:
    key = [zlib.crc32(part.encode()) if isinstance(part, str) else part for part in purpose]
    return np.random.SeedSequence(seed, spawn_key=key)


def generator(seed: int, *purpose: str | int) -> np.random.Generator:
    """NumPy's generator for one purpose, such as `(seed, "layout", run)`."""
    return np.random.default_rng(_seed_sequence(seed, purpose))


def new_streams(count: int, seed: int, *purpose: str | int) -> Streams:
    """`count` independent streams for one purpose."""
    return np.asarray(_seed_sequence(seed, purpose).generate_state(count, np.uint64), np.uint64)


@kernel(allocates=False)
def scramble(counter: np.uint64) -> np.uint64:
    """The 64 random bits that belong to a counter's value."""
    bits = (counter ^ (counter >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel(allocates=False)
def next_bits(streams: Streams, index: int) -> np.uint64:
    """Advance stream `index` and return 64 random bits."""
    streams[index] += STRIDE
    return scramble(streams[index])


@kernel(allocates=False)
def uniform_of(bits: np.uint64) -> float:
    """The number in [0, 1) that 64 random bits stand for."""
    return float(np.int64(bits >> np.uint64(11))) * 2.0**-53


@kernel(allocates=False)
def next_uniform(streams: Streams, index: int) -> float:
    """A number in [0, 1) from stream `index`.

    >>> 0 <= next_uniform(new_streams(3, seed=0), 2) < 1
    True
    """
    return uniform_of(next_bits(streams, index))


@kernel(allocates=False)
def next_below(streams: Streams, index: int, bound: int) -> int:
    """An integer in [0, bound) from stream `index`, for a bound far below 2^32.

    >>> next_below(new_streams(3, seed=0), 2, 6) in range(6)
    True
    """
    scaled = (next_bits(streams, index) >> np.uint64(32)) * np.uint64(bound)
    return int(np.int64(scaled >> np.uint64(32)))


@kernel(allocates=False)
def next_complex_normal(streams: Streams, index: int) -> complex:
    """A draw of CN(0, 1), by Marsaglia's polar method. Each part has variance 1/2."""
    while True:
        real = 2.0 * next_uniform(streams, index) - 1.0
        imaginary = 2.0 * next_uniform(streams, index) - 1.0
        square = real * real + imaginary * imaginary
        if 0.0 < square < 1.0:
            scale = math.sqrt(-math.log(square) / square)
            return complex(real * scale, imaginary * scale)


@kernel(allocates=False)
def branch(streams: Streams, index: int, parent: int, child: int) -> None:
    """Restart stream `index` as the `child`-th offspring of stream `parent`, left unchanged."""
    streams[index] = scramble(streams[parent] + np.uint64(child) * STRIDE)
