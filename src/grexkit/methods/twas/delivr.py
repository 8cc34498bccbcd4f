"""DeLIVR: fit a curve in some people and test it in others (He et al. 2023, 2025)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from grexkit.methods.twas.bins import GRID_STEPS, bin_values
from grexkit.methods.twas.network import N_BINS, TRAIN, UNUSED, VALIDATE, Network, fit_network
from grexkit.runtime.arrays import Floats, Ints
from grexkit.runtime.seeds import generator

TEST_SHARES = (0.40, 0.50, 0.55)
"""Of one cohort, in each repeat. A training cohort of its own is fitted as many times, with nobody set aside."""
VALIDATION_SHARE = 0.10


@dataclass(frozen=True)
class Lesson:
    """A trait to fit curves to.

    Attributes
    ----------
    people
        Where the people with the trait are in their cohort.
    y
        Their trait, adjusted for covariates.
    roles
        Their part in each repeat, shape (repeats, people). Those who are `UNUSED` are left to test on.
    """

    name: str
    people: Ints
    y: Floats
    roles: NDArray[np.uint8]

    @classmethod
    def plan(cls, name: str, people: Ints, y: Floats, shuffled: Ints, seed: int, *, split: bool) -> "Lesson":
        """Draw the roles. ``shuffled`` puts the people in an order that does not depend on any file's."""
        roles = np.full((len(TEST_SHARES), len(people)), TRAIN, dtype=np.uint8)
        for repeat, test_share in enumerate(TEST_SHARES):
            order = generator(seed, "roles", repeat).permutation(shuffled)
            n_validate, n_test = round(VALIDATION_SHARE * len(people)), round(test_share * split * len(people))
            roles[repeat, order[:n_validate]] = VALIDATE
            roles[repeat, order[n_validate : n_validate + n_test]] = UNUSED
        return cls(name, people, y, roles)


class Curves(NamedTuple):
    """One network per repeat, and the scale of predicted expression that they were fitted on."""

    networks: Sequence[Network]
    mean: float
    sd: float

    def __call__(self, x: Floats) -> Floats:
        """Evaluate each network at predictions from any cohort; shape (repeats, people)."""
        bins = bin_values(x, GRID_STEPS + 1)
        values = np.array([network((bins.centres - self.mean) / self.sd) for network in self.networks])
        values -= (values @ bins.counts / len(x))[:, None]
        return values.take(bins.index, axis=1)


def fit_curves(x: Floats, lesson: Lesson, seed: int, gene: str) -> Curves | None:
    """Fit a network for each repeat to a cohort's predictions; None if they do not vary."""
    x = x if len(x) == len(lesson.people) else x[lesson.people]
    mean, sd = float(x.mean()), float(x.std())
    if sd <= 1e-12 * abs(mean):
        return None
    bins = bin_values((x - mean) / sd, N_BINS)
    streams = (generator(seed, "network", gene, repeat) for repeat in range(len(lesson.roles)))
    return Curves(
        [fit_network(bins, lesson.y, *repeat) for repeat in zip(lesson.roles, streams, strict=True)], mean, sd
    )
