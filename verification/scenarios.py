"""Run `grexkit.twas` on many simulated genes and traits."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

import grexkit
from grexkit.methods.twas.catalogue import COMBINED
from verification.loci import People, trained_loci
from verification.settings import Settings
from verification.traits import Trait

TRAINING_TRAITS = 3
EVERY_MODEL = {"min_f": 0}
"""Training options that keep weak models of squared expression, nearly all of which the default F filter drops."""


def run_twas(people: People, weights: grexkit.Weights, traits: pl.DataFrame, **options: Any) -> pl.DataFrame:
    """Test every trait of a table: ``trait test p``, with null for a test that could not be made.

    With several training traits, DeLIVR's p-values are those combined over them.
    """
    names = traits.drop("IID").columns
    twas = grexkit.twas(
        genotypes=people.genotypes, weights=weights, phenotypes=traits, trait=names, threads=1, **options
    )
    return twas.results.filter(pl.col("trained_on").fill_null(COMBINED) == COMBINED).select("trait", "test", "p")


def draw_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


@dataclass(frozen=True)
class Scenario:
    """Independent genes, each with its own stage 1, cohorts and sample splits, and several traits.

    Attributes
    ----------
    name
        Decides the random draws, with the seed.
    draws
        The number of traits per gene.
    training_people
        The size of DeLIVR's training cohort, if there is one.
    train_options, twas_options
        Departures from the defaults of `grexkit.train` and `grexkit.twas`.
    """

    name: str
    trait: Trait
    genes: int
    draws: int
    people: int
    training_people: int = 0
    train_options: Mapping[str, Any] = field(default_factory=dict)
    twas_options: Mapping[str, Any] = field(default_factory=dict)

    def run(self, settings: Settings) -> pl.DataFrame:
        """The rows of `run_twas` for every gene."""
        return pl.concat(self._genes(settings))

    def _genes(self, settings: Settings) -> Iterator[pl.DataFrame]:
        loci = trained_loci(settings.seed, self.name, settings.genes(self.genes), **self.train_options)
        for locus, weights, rng in loci:
            people = locus.people(self.people, rng)
            traits = self._traits(people, self.draws, rng)
            options = {"seed": draw_seed(rng), **self.twas_options}
            if self.training_people:
                training = locus.people(self.training_people, rng, "training")
                taught = self._traits(training, TRAINING_TRAITS, rng)
                options |= {
                    "train_genotypes": training.genotypes,
                    "train_phenotypes": taught,
                    "train_trait": taught.drop("IID").columns,
                }
            yield run_twas(people, weights, traits, **options)

    def _traits(self, people: People, n: int, rng: np.random.Generator) -> pl.DataFrame:
        return people.table({f"trait{i}": self.trait(people, rng) for i in range(n)})
