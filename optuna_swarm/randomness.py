"""Random streams that depend on the seed and on what they are for, never on earlier draws."""

import zlib

import numpy as np


def stream(seed: int, *purpose: int | str) -> np.random.Generator:
    # Python's hash of a string differs between processes.
    key = [zlib.crc32(part.encode()) if isinstance(part, str) else part for part in purpose]
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))
