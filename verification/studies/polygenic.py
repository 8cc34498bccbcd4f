"""Variance control under a polygenic null, for quantitative and case-control traits, and imputation's level.

Every variant has a small effect of its own and no gene has any. The genome has one gene in each of its independent
regions, the LD comes from other people than the GWAS, and the tests run through `grexkit.twas`.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import stats

import grexkit
from grexkit.genetics.polygenicity import genome_share, observed_heritability
from grexkit.runtime.arrays import Floats, Mask
from grexkit.runtime.seeds import generator
from verification.loci import STAGE_1_PEOPLE, Locus
from verification.rules import LEVELS, above, at_most, share
from verification.settings import Settings
from verification.tables import Table

REGIONS, TRAITS, HERITABILITY = 30, 100, 0.3
POPULATION, GWAS_PEOPLE, PANEL_PEOPLE = 40_000, 10_000, 2_000
PREVALENCE, CONTROLS_PER_CASE, DISEASES = 0.05, 4, 50
TESTS = ["linear", "quadratic", "linear-quadratic", "multi-tissue"]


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


def polygenic_traits(calls: list[np.ndarray], n_traits: int, rng: np.random.Generator) -> Floats:
    """Shape (traits, people), with variance 1."""
    genetic = sum(rng.standard_normal((n_traits, len(block)), np.float32) @ standardised(block) for block in calls)
    genetic *= np.sqrt(HERITABILITY / sum(map(len, calls)))
    return genetic + rng.normal(scale=np.sqrt(1 - HERITABILITY), size=genetic.shape)


def standardised(block: np.ndarray) -> Floats:
    return np.nan_to_num(stats.zscore(block.astype(np.float32), axis=1))


def gwas_z(calls: list[np.ndarray], traits: Floats, sampled: Mask) -> Floats:
    """Score statistics of shape (traits, variants), each trait in its own sample of the people."""
    y = np.where(sampled, traits - np.mean(traits, axis=1, where=sampled, keepdims=True), 0)
    y = (y / np.linalg.norm(y, axis=1, keepdims=True)).astype(np.float32)
    return np.hstack([y @ standardised(block).T for block in calls]).astype(float)


def run(settings: Settings) -> Iterator[Table]:
    rng = generator(settings.seed, "polygenic")
    genome = Genome([Locus.draw(rng) for _ in range(REGIONS)])
    weights, variants = genome.train(rng), genome.variants
    calls = [locus.region.genotypes(POPULATION, rng) for locus in genome.loci]
    with tempfile.TemporaryDirectory() as store:
        grexkit.ld(genotypes=genome.cohort(PANEL_PEOPLE, rng)[0], window_cm=0.5, reach=1_000_000, out=store, threads=1)

        def test(all_z: Floats, *, missing: float = 0, **options: object) -> pl.DataFrame:
            tables = (variants.with_columns(z=z).filter(rng.uniform(size=len(z)) >= missing) for z in all_z)
            runs = (grexkit.twas(weights=weights, sumstats=gwas, ld=store, threads=1, **options) for gwas in tables)
            results = pl.concat((one.results for one in runs), how="diagonal")
            return results.filter(pl.col("tissue") != "T1").drop_nulls("p")

        studied = [block[:, :GWAS_PEOPLE] for block in calls]
        traits = polygenic_traits(studied, settings.genes(TRAITS), rng)
        everyone = np.ones(traits.shape, dtype=bool)
        yield corrected_levels(test(gwas_z(studied, traits, everyone), n=GWAS_PEOPLE, tests=TESTS))
        noise = gwas_z(studied, rng.normal(size=traits.shape), everyone)
        yield imputed_levels(test(noise, missing=0.4, n=GWAS_PEOPLE, tests=TESTS, variance_control=False))

        liabilities = polygenic_traits(calls, settings.genes(DISEASES), rng)
        cases = round(PREVALENCE * POPULATION)
        is_case = stats.rankdata(-liabilities, axis=1) <= cases
        sampled = is_case | (np.cumsum(~is_case, axis=1) <= CONTROLS_PER_CASE * cases)
        counts = {"cases": cases, "controls": CONTROLS_PER_CASE * cases}
        results = test(gwas_z(calls, is_case * 1.0, sampled), **counts, tests=["linear"])
        yield case_control_scales(
            results.join(weights[0].models["gene", "phi"], on="gene"), genome_share(variants), **counts
        )


def corrected_levels(results: pl.DataFrame) -> Table:
    rows = []
    for (test,), part in results.group_by("test", maintain_order=True):
        raw, p = part["p_raw"].fill_null(part["p"]).to_numpy(), part["p"].to_numpy()
        rates = {f"Corrected, at {level}": at_most(p < level, level) for level in LEVELS}
        rows.append({"Test": f"`{test}`", "Draws": f"{len(p):,}", "Raw, at 0.05": above(raw < 0.05, 0.05), **rates})
    return Table("A polygenic quantitative trait, with heritability from LD score regression", rows)


def imputed_levels(results: pl.DataFrame) -> Table:
    rows = []
    for (test,), part in results.group_by("test", maintain_order=True):
        rates = {f"Rejected at {level}": at_most(part["p"].to_numpy() < level, level) for level in LEVELS}
        rows.append({"Test": f"`{test}`", "Draws": f"{len(part):,}", **rates})
    return Table("No effect, an outside LD panel, and 40% of z-scores missing and imputed", rows)


def case_control_scales(results: pl.DataFrame, covered: float, cases: int, controls: int) -> Table:
    """Each choice of N and h2, by how near it brings the mean chi-square to 1."""
    total, effective = cases + controls, 4 / (1 / cases + 1 / controls)
    observed = observed_heritability(HERITABILITY, PREVALENCE)
    products = {
        "None": 0,
        "Total N, liability scale": total * HERITABILITY,
        "Effective N, liability scale": effective * HERITABILITY,
        "Total N, observed scale of a balanced study": total * observed,
        "Effective N, observed scale of a balanced study": effective * observed,
    }
    raw, phi = results["z_raw"].fill_null(results["z"]).to_numpy(), results["phi"].to_numpy() / covered
    scores = {name: raw / np.sqrt(1 + phi * product) for name, product in products.items()}
    scores["Effective N, LD score regression"] = results["z"].to_numpy()
    rows = []
    for name, z in scores.items():
        rejected = np.abs(z) > stats.norm.isf(0.025)
        is_ours = name in list(scores)[-2:]
        rate = at_most(rejected, 0.05) if is_ours else share(rejected)
        rows.append({"N and heritability": name, "Mean chi-square": f"{np.mean(z**2):.2f}", "Rejected at 0.05": rate})
    return Table(f"A polygenic disease: {cases:,} cases, {controls:,} controls, {len(results):,} draws", rows)
