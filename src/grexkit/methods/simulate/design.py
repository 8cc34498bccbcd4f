"""The sizes and strengths of a simulated study."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

from grexkit.methods.simulate.population import REGION_VARIANTS

Preset: TypeAlias = Literal["demo", "biobank"]


@dataclass(frozen=True, kw_only=True)
class Design:
    """What to simulate. Change a preset with `dataclasses.replace`.

    Attributes
    ----------
    people, training_people, expression_people
        Sizes of the study cohort, the biobank and the cohort with measured expression.
    most_causal_genes
        Fewer are causal in a small genome: at most one in every other region.
    effect_variance
        The share of the trait's variance that each causal gene explains.
    heritability, causal_heritability
        Ranges of the cis heritability of null and of causal genes.
    """

    people: int
    training_people: int
    expression_people: int
    genes: int
    genes_per_region: int
    most_causal_genes: int
    effect_variance: float
    heritability: tuple[float, float]
    causal_heritability: tuple[float, float]

    @property
    def n_regions(self) -> int:
        """How many regions the genes need."""
        return math.ceil(self.genes / self.genes_per_region)

    @property
    def n_variants(self) -> int:
        """How many variants those regions hold."""
        return self.n_regions * REGION_VARIANTS

    @property
    def n_causal_genes(self) -> int:
        """How many genes act on the trait."""
        return min(self.most_causal_genes, math.ceil(self.n_regions / 2))


PRESETS: dict[Preset, Design] = {
    "demo": Design(
        people=20_000,
        training_people=40_000,
        expression_people=600,
        genes=100,
        genes_per_region=6,
        most_causal_genes=8,
        effect_variance=0.04,
        heritability=(0.05, 0.5),
        causal_heritability=(0.35, 0.5),
    ),
    "biobank": Design(
        people=10_454,
        training_people=367_182,
        expression_people=600,
        genes=3_880,
        genes_per_region=22,
        most_causal_genes=20,
        effect_variance=0.025,
        heritability=(0.2, 0.55),
        causal_heritability=(0.4, 0.55),
    ),
}
