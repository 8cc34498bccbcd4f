"""Linear and logistic GWAS, beside PLINK 2's ``--glm``."""

import numpy as np
import polars as pl

from benchmarks.inputs import linked_blocks, people_table, write_bed
from benchmarks.timing import Row, grexkit, measure, program

N_COVARIATES = 10
JOBS = ((20_000, 20_000, "linear"), (200_000, 20_000, "linear"), (20_000, 20_000, "logistic"))
JOBS += ((50_000, 40_000, "logistic"),)


def run(folder):
    plink, rng = program("plink2"), np.random.default_rng(0)
    for n_people, n_variants, model in JOBS:
        prefix = folder / f"cohort_{n_people}_{n_variants}"
        write_bed(prefix, n_variants, n_people, linked_blocks(n_variants, n_people, np.random.default_rng(1)))
        covariates, ids = rng.normal(size=(N_COVARIATES, n_people)).round(4), people_table(n_people).select("IID")
        trait = (0.2 * covariates.sum(axis=0) + rng.logistic(size=n_people)).round(4)
        ids = ids.select(pl.col("IID").alias("FID"), "IID")
        ids.hstack(pl.DataFrame(covariates.T)).write_csv(folder / "covariates.tsv", separator="\t")
        trait = trait if model == "linear" else 1 + (trait > 1)
        ids.with_columns(y=trait).write_csv(folder / "trait.tsv", separator="\t")

        files = ["--pheno", folder / "trait.tsv", "--covar", folder / "covariates.tsv", "--out", folder / "plink"]
        theirs = measure(
            plink, "--bfile", prefix, *files, "--glm", "hide-covar", "no-firth", "omit-ref", "--threads", 1
        )
        tables = {"phenotypes": folder / "trait.tsv", "covariates": folder / "covariates.tsv"}
        ours = grexkit("gwas", genotypes=prefix, trait="y", **tables, out=folder / "ours", report=False)
        expected = pl.read_csv(folder / f"plink.y.glm.{model}", separator="\t", null_values="NA")
        found = pl.read_csv(folder / "ours/sumstats.tsv", separator="\t", null_values="NA")
        both = found.join(expected.select("^[TZ]_STAT$", rsid="ID"), on="rsid")
        job = f"{model.capitalize()} GWAS, {n_people:,} people, {n_variants:,} variants, {N_COVARIATES} covariates"
        yield Row(job, "PLINK 2", theirs.cpu, ours, f"z differs by {(both['z'] - both[:, -1]).abs().max():.0e}")
