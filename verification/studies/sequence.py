"""Sequence features from the tiny Enformer: accuracy and tests on pure noise, and a planted regulatory variant."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from scipy import stats

import grexkit
from grexkit.runtime.seeds import generator
from verification.rules import FALSE_ALARM, above, at_most, mean, share
from verification.settings import Settings
from verification.tables import Check, Table

PEOPLE, GENES, NOISE_TRAITS, PLANTED_TRAITS, ENRICHED_TRAITS = 246, 8, 100, 30, 500
EXPLAINED = (0.05, 0.1, 0.2)


def run(settings: Settings) -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as scratch:
        data, features = Path(scratch, "data"), Path(scratch, "features")
        truth = grexkit.sequence_simulate(out=data, people=PEOPLE, genes=GENES, seed=settings.seed).truth
        files = {"genotypes": data / "phased.vcf", "fasta": data / "reference.fa", "genes": data / "genes.tsv"}
        grexkit.sequence_features(**files, model=data / "model", out=features, threads=1)
        study = _Study(grexkit.read_features(features), truth.filter("causal")["position"].item(), settings)
        yield from study.noise()
        yield study.enrichment_level()
        yield study.planted()


class _Study:
    def __init__(self, stored, position, settings):
        window = stored.windows(0)[0]
        self.stored, self.position, self.settings, self.ids = stored, position, settings, stored.people.ids
        self.broken = stats.zscore(window.genotypes[:, window.sites == position].ravel())
        self.rng = generator(settings.seed, "sequence")

    def traits(self, explained=0.0):
        measured = np.sqrt(explained) * self.broken + np.sqrt(1 - explained) * self.rng.normal(size=PEOPLE)
        people = self.ids.with_columns(measured=measured, ill=1 * (measured > 0), age=self.rng.normal(size=PEOPLE))
        return {
            "features": self.stored.folder,
            "phenotypes": people,
            "covariates": people.select("IID", "age"),
            "threads": 1,
        }

    def noise(self):
        results, differences = [], []
        for draw in range(self.settings.genes(NOISE_TRAITS)):
            scans = self.ids.select(pl.col("IID").alias("Measure:volume")).with_columns(
                **{f"Left-{name}": self.rng.normal(4000, 300, PEOPLE) for name in ("Hippocampus", "Amygdala")}
            )
            found = grexkit.sequence_associate(
                **self.traits(), trait="ill", imaging=scans, impute_imaging=True, stack=True, repeats=1, seed=draw
            )
            results.append(found.results.with_columns(draw=draw))
            differences.append(found.differences.drop_nulls("p_familywise").with_columns(draw=draw))
        models = {
            "auROC, `sequence`": {"predictors": "sequence", "trait": "ill"},
            "auROC, `genotypes`": {"predictors": "genotypes", "trait": "ill"},
            "auROC, `sequence+imputed imaging`": {"predictors": "sequence+imputed imaging"},
            "auROC, all genes stacked": {"predictors": "sequence", "gene": "all genes"},
            "r, `sequence`, a brain measure": {"predictors": "sequence", "region": "hippocampus"},
        }
        rows, results = [], pl.concat(results)
        for name, selection in models.items():
            chance, own = 0.5 * name.startswith("auROC"), results.filter(**selection)
            own = own if "gene" in selection else own.filter(pl.col("gene") != "all genes")
            by_draw = own.group_by("draw").agg(pl.mean("value") - chance)["value"].to_numpy()
            one_each = own.filter(pl.int_range(pl.len()).over("draw") == pl.col("draw") % pl.len().over("draw"))
            misses = ((one_each["lower"] > chance) | (one_each["upper"] < chance)).to_numpy()
            is_chance = bool(stats.ttest_1samp(by_draw, 0).pvalue > FALSE_ALARM)
            rows.append(
                {
                    "Model": name,
                    "Above chance": Check(mean(by_draw), is_chance),
                    "Intervals that miss chance": at_most(misses, 0.05),
                }
            )
        yield Table(f"{len(by_draw)} traits of pure noise, {PEOPLE} people, {GENES} genes", rows)
        best = pl.concat(differences).group_by("draw", "metric").agg(pl.min("p_familywise") <= 0.05)
        families = {"auroc": "A binary trait's genes", "pearson": "All genes and brain measures"}
        rows = [
            {
                "Family": name,
                "Any P of 0.05 or less": at_most(best.filter(metric=metric)["p_familywise"].to_numpy(), 0.05),
            }
            for metric, name in families.items()
        ]
        yield Table("`sequence associate` on the same noise", rows)

    def enrichment_level(self):
        rows = []
        for trait in ("measured", "ill"):
            draws = range(self.settings.genes(ENRICHED_TRAITS))
            found = [
                grexkit.sequence_enrich(**self.traits(), trait=trait, permutations=199, seed=draw) for draw in draws
            ]
            features, bins = (
                np.array([getattr(one, name)["p"].drop_nulls().sample(1, seed=k)[0] for k, one in enumerate(found)])
                for name in ("results", "bins")
            )
            rows.append(
                {
                    "Trait": "Binary" if trait == "ill" else "Quantitative",
                    "A feature's p under 0.05": at_most(features < 0.05, 0.05),
                    "A bin's": at_most(bins < 0.05, 0.05),
                    "Any hit": at_most(np.array([one.results["hit"].any() for one in found]), 0.05),
                }
            )
        return Table(f"`sequence enrich` on {len(draws)} traits of pure noise", rows)

    def planted(self):
        rows = []
        for explained in EXPLAINED:
            events = []
            for draw in range(self.settings.genes(PLANTED_TRAITS)):
                options = self.traits(explained) | {"trait": "measured", "seed": draw}
                gains = grexkit.sequence_associate(**options, repeats=1).differences.filter(
                    gene="SIMR1", predictors="sequence"
                )
                enriched = grexkit.sequence_enrich(**options, permutations=199)
                top = enriched.bins.filter(gene="SIMR1", importance=1).row(0, named=True)
                events.append(
                    (
                        gains.filter(baseline="covariates")["p_familywise"].item() <= 0.05,
                        gains.filter(baseline="genotypes")["lower"].item() > 0,
                        enriched.results.filter(gene="SIMR1")["hit"].any(),
                        top["start"] - 16 <= self.position <= top["end"] + 16,
                    )
                )
            predicted, better, hit, near = np.transpose(events)
            rule = (lambda found: above(found, 0.05)) if explained == max(EXPLAINED) else share
            rows.append(
                {
                    "Variance explained": f"{explained:.0%}",
                    "`associate` finds the gene": rule(predicted),
                    "and beats genotypes": share(better),
                    "`enrich` finds it": rule(hit),
                    "Its top bin is within one of the variant": share(near),
                }
            )
        return Table("A variant that breaks a motif", rows)
