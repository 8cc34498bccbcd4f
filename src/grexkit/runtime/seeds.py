"""Random streams that depend on what they are for, not on when or where they are drawn."""

import hashlib

import numpy as np


def generator(seed: int, *key: object) -> np.random.Generator:
    """The random stream of one named piece of work, such as ``generator(seed, "network", gene, repeat)``."""
    digest = hashlib.sha256("\0".join(map(str, (seed, *key))).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest))
