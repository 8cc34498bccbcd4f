"""A genome of independent regions with a gene each, polygenic traits on it, and their GWAS."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import stats

import grexkit
from grexkit.runtime.arrays import Floats, Mask
from verification.loci import STAGE_1_PEOPLE, Locus


@dataclass(frozen=True)
class Genome:
    loci: list[Locus]

    @property
    def variants(self) -> pl.DataFrame:
        positions = np.concatenate([k * 1_000_000 + locus.region.positions for k, locus in enumerate(self.loci)])
        alleles = {"effect_allele": "A", "other_allele": "G"}
        return pl.DataFrame({"chromosome": "1", "position": positions, **alleles})

    def cohort(self, n: int, rng: np.random.Generator) -> tuple[grexkit.GenotypeArray, list[Floats]]:
        """Genotypes, and each gene's expression in two tissues."""
        people = [locus.region.haplotypes(n, rng) for locus in self.loci]
        levels = [
            np.array([one.gene.expression(some, rng) for one, some in zip(self.loci, people, strict=True)])
            for _ in range(2)
        ]
        return grexkit.GenotypeArray(np.vstack([some.genotypes() for some in people]), self.variants, range(n)), levels

    def train(self, rng: np.random.Generator) -> list[grexkit.Weights]:
        genotypes, tissues = self.cohort(STAGE_1_PEOPLE, rng)
        bounds = [
            (f"G{k}", "1", k * 1_000_000 + one.gene.start, k * 1_000_000 + one.gene.end)
            for k, one in enumerate(self.loci)
        ]
        genes = pl.DataFrame(bounds, ["gene", "chromosome", "start", "end"], orient="row")
        tables = [
            genotypes.people.ids.hstack(pl.DataFrame(levels.T, genes["gene"].to_list(), orient="row"))
            for levels in tissues
        ]
        options = {"genotypes": genotypes, "genes": genes, "min_f": 0, "threads": 1}
        return [grexkit.train(**options, expression=table, tissue=f"T{t}").weights for t, table in enumerate(tables)]


def polygenic_traits(calls: list[np.ndarray], n_traits: int, heritability: float, rng: np.random.Generator) -> Floats:
    """Shape (traits, people), with variance 1."""
    genetic = sum(rng.standard_normal((n_traits, len(block)), np.float32) @ standardised(block) for block in calls)
    genetic *= np.sqrt(heritability / sum(map(len, calls)))
    return genetic + rng.normal(scale=np.sqrt(1 - heritability), size=genetic.shape)


def standardised(block: np.ndarray) -> Floats:
    return np.nan_to_num(stats.zscore(block.astype(np.float32), axis=1))


def gwas_z(calls: list[np.ndarray], traits: Floats, sampled: Mask) -> Floats:
    """Score statistics of shape (traits, variants), each trait in its own sample of the people."""
    y = np.where(sampled, traits - np.mean(traits, axis=1, where=sampled, keepdims=True), 0)
    y = (y / np.linalg.norm(y, axis=1, keepdims=True)).astype(np.float32)
    return np.hstack([y @ standardised(block).T for block in calls]).astype(float)
