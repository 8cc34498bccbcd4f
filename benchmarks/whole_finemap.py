"""Fine-mapping a genome of 1.1 million variants and 10,000 genes."""

import numpy as np
import polars as pl

from benchmarks.inputs import gene_models
from benchmarks.timing import command, whole_job_row
from benchmarks.whole_prs import write_genome

N_GENES = 10_000


def run(folder):
    """The GWAS is that of ``whole_prs``: 11,000 causal variants, and no causal gene."""
    prefix = write_genome(genome := folder.parent / "whole_prs")
    variants = pl.read_csv(genome / "gwas.tsv", separator="\t").drop("beta", "se", "n")
    gene_models(variants, N_GENES, 20, np.random.default_rng(0)).write_csv(folder / "weights.tsv", separator="\t")
    files = {"sumstats": genome / "gwas.tsv", "ld": prefix, "weights": folder / "weights.tsv"}
    cost = command("finemap", **files, out=folder / "ours", threads=2)
    results, loci = (
        pl.read_csv(folder / f"ours/{name}.tsv", separator="\t", null_values="NA", infer_schema_length=None)
        for name in ("results", "loci")
    )
    found = (
        f"{len(loci):,} loci; {(results['gene_pip'] > 0.8).sum()} genes above 0.8, of "
        f"{(results['p'] < 0.05 / N_GENES).sum():,} marginal hits, none causal"
    )
    yield whole_job_row(
        f"`finemap` from genotypes, {len(variants):,} variants, {N_GENES:,} genes, with the report", cost, found
    )
