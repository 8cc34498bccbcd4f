"""Ways to draw a trait at a locus. Each has unit variance, or is 0 or 1."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy import optimize, special

from grexkit.methods.simulate import Shape, draw_effect
from grexkit.runtime.arrays import Floats
from verification.loci import People

Trait: TypeAlias = Callable[[People, np.random.Generator], Floats]

CASE_SHARE = 0.01
N_PLEIOTROPIC = 5


def with_noise(signal: Floats, rng: np.random.Generator, spread: Floats | float = 1.0) -> Floats:
    """Add normal noise, in proportion to each person's ``spread``, to bring the variance to 1."""
    scale = np.sqrt((1 - signal.var()) / np.mean(np.square(spread)))
    return signal + scale * spread * rng.normal(size=len(signal))


def scaled(values: Floats, variance: float) -> Floats:
    return (values - values.mean()) / values.std() * np.sqrt(variance)


def no_effect(people: People, rng: np.random.Generator) -> Floats:
    return rng.normal(size=len(people.ids))


def linear(people: People, rng: np.random.Generator, *, variance: float) -> Floats:
    """Genetic expression explains ``variance``; the effect of the rest of expression is part of the noise."""
    return with_noise(scaled(people.genetic_expression, variance), rng)


def pleiotropic(people: People, rng: np.random.Generator, *, variance: float) -> Floats:
    """As `linear`, and random variants of the window explain as much again, directly."""
    variants = rng.choice(people.locus.window(), N_PLEIOTROPIC, replace=False)
    direct = rng.normal(size=N_PLEIOTROPIC) @ people.haplotypes.genotypes(variants)
    return with_noise(scaled(people.genetic_expression, variance) + scaled(direct, variance), rng)


def heteroscedastic(people: People, rng: np.random.Generator, *, variance: float, log_sd: float) -> Floats:
    """As `linear`, and the log of the noise's SD rises by ``log_sd`` per SD of genetic expression."""
    genetic = scaled(people.genetic_expression, 1)
    return with_noise(np.sqrt(variance) * genetic, rng, np.exp(log_sd * genetic))


def caused(people: People, rng: np.random.Generator, *, shape: Shape, variance: float) -> Floats:
    """A function of all of expression, its genetic part and the rest, explains ``variance``."""
    effect = draw_effect(people.locus.region, people.locus.gene, rng, shape=shape, variance=variance)
    return with_noise(effect(people.expression(rng)), rng)


def rare_disease(people: People, rng: np.random.Generator, *, odds_ratio: float) -> Floats:
    """The log odds are linear in genetic expression, with ``odds_ratio`` per SD."""
    log_odds = np.log(odds_ratio) * scaled(people.genetic_expression, 1)
    levels, counts = np.unique(log_odds, return_counts=True)
    baseline = optimize.brentq(lambda b: np.average(special.expit(b + levels), weights=counts) - CASE_SHARE, -20, 0)
    return (rng.random(len(log_odds)) < special.expit(baseline + log_odds)).astype(float)
