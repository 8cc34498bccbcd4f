"""A polygenic score judged in people who were in its GWAS, with and without the overlap taken out."""

import tempfile
from collections.abc import Iterator

import numpy as np
import polars as pl
from scipy import stats

import grexkit
from grexkit.genetics.scoring import score_dense
from grexkit.runtime.arrays import Floats
from grexkit.runtime.seeds import generator
from verification.genomes import Genome, gwas_z, polygenic_traits
from verification.loci import Locus
from verification.rules import above, at_most, mean, share
from verification.settings import Settings
from verification.tables import Table

REGIONS, HERITABILITY = 30, 0.2
TRAITS = {0: 100, HERITABILITY: 20}
OTHERS, TARGET, PANEL = 16_000, 4_000, 2_000
ADJUSTMENTS = {
    "The target left out of the GWAS": None,
    "Not adjusted": {},
    "`--shared-people`": {"shared_people": TARGET},
    "`--remove-overlap`": {"remove_overlap": True},
}


def run(settings: Settings) -> Iterator[Table]:
    rng = generator(settings.seed, "overlap")
    genome = Genome([Locus.draw(rng) for _ in range(REGIONS)])
    calls = [locus.region.genotypes(TARGET + OTHERS, rng) for locus in genome.loci]
    target = grexkit.GenotypeArray(np.vstack([block[:, :TARGET] for block in calls]), genome.variants, range(TARGET))
    with tempfile.TemporaryDirectory() as store:
        grexkit.ld(genotypes=genome.cohort(PANEL, rng)[0], window_cm=1, reach=0, out=store, threads=1)
        null, heritable = (
            _correlations(polygenic_traits(calls, settings.genes(n), h2, rng), calls, target, store)
            for h2, n in TRAITS.items()
        )
    rows = []
    for k, (name, options) in enumerate(ADJUSTMENTS.items()):
        z = np.arctanh(null[:, k]) * np.sqrt(TARGET - 3)
        rejected = np.abs(z) > stats.norm.isf(0.025)
        rate = above(rejected, 0.05) if options == {} else share(rejected) if k == 3 else at_most(rejected, 0.05)
        r2 = mean(heritable[:, k] ** 2)
        rows.append({"GWAS": name, "Null: mean z": mean(z), "Null: rejected at 0.05": rate, "Heritable: r²": r2})
    yield Table(
        f"{TARGET:,} of a GWAS's {TARGET + OTHERS:,} people; {len(null)} null and {len(heritable)} other traits",
        rows,
    )


def _correlations(traits: Floats, calls: list[np.ndarray], target: grexkit.GenotypeArray, store: str) -> Floats:
    """Of each trait with each adjustment's score, in the target."""
    is_target = np.arange(traits.shape[1]) < TARGET
    samples = {"whole": is_target | True, "others": ~is_target, "target": is_target}
    z = {name: gwas_z(calls, traits, np.tile(sample, (len(traits), 1))) for name, sample in samples.items()}
    found = np.empty((len(traits), len(ADJUSTMENTS)))
    for t, trait in enumerate(traits):
        gwas = {name: target.variants.with_columns(z=z[name][t], n=sample.sum()) for name, sample in samples.items()}
        for k, options in enumerate(ADJUSTMENTS.values()):
            options = {"sumstats": gwas["others" if options is None else "whole"], **(options or {})}
            options |= {"target_sumstats": gwas["target"]} if len(options) > 1 else {}
            fit = grexkit.prs(ld=store, method="ldpred2-inf", h2=HERITABILITY, qc=False, threads=1, **options)
            rows = target.variants.with_row_index().join(fit.variants, on="position", maintain_order="left")
            score = score_dense(target, rows["index"].cast(pl.Int64).to_numpy(), rows["weight"].to_numpy()[None])[0]
            found[t, k] = np.corrcoef(score[0], trait[:TARGET])[0, 1]
    return found
