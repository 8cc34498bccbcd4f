"""LDpred2-auto on a genome of 1.1 million variants."""

import numpy as np
import polars as pl

from benchmarks.inputs import linked_blocks, with_map, write_bed
from benchmarks.timing import command, whole_job_row

N_VARIANTS, N_PANEL, N_GWAS, H2, CAUSAL_SHARE = 1_100_000, 2_000, 400_000, 0.3, 0.01
CM_PER_VARIANT = 0.0032  # 3,500 cM in all


def write_genome(folder):
    """A panel and ``gwas.tsv``, unless an earlier run has written them."""
    folder.mkdir(exist_ok=True)
    rng, effects = np.random.default_rng(0), []

    def with_gwas(blocks):
        """Draw each block's z-scores from its own LD, with noise that has the same correlation."""
        for calls in blocks:
            centred = calls - calls.mean(axis=1, keepdims=True)
            sds = np.maximum(centred.std(axis=1), 0.01)
            root = centred / (sds[:, None] * np.sqrt(N_PANEL))
            beta = rng.normal(0, np.sqrt(H2 / N_VARIANTS / CAUSAL_SHARE), len(calls)) * (
                rng.random(len(calls)) < CAUSAL_SHARE
            )
            z = root @ (np.sqrt(N_GWAS) * beta @ root + rng.normal(size=N_PANEL))
            effects.append(np.array([z, np.ones(len(z))]) / (sds * np.sqrt(N_GWAS)))
            yield calls

    prefix = write_bed(folder / "panel", N_VARIANTS, N_PANEL, with_gwas(linked_blocks(N_VARIANTS, N_PANEL, rng)))
    if effects:
        beta, se = np.hstack(effects)
        gwas = with_map(prefix, CM_PER_VARIANT, n_chromosomes=22).drop("cm").with_columns(beta=beta, se=se, n=N_GWAS)
        gwas.with_columns(pl.col("beta", "se").round(8)).write_csv(folder / "gwas.tsv", separator="\t")
    return prefix


def run(folder):
    prefix = write_genome(folder)
    cost = command("prs", sumstats=folder / "gwas.tsv", ld=prefix, chains=30, out=folder / "ours", threads=2)
    chains = pl.read_csv(folder / "ours/chains.tsv", separator="\t", null_values="NA").filter(status="kept")
    found = f"h² {chains['h2'].mean():.3f} and causal share {chains['p'].mean():.4f}, of {H2} and {CAUSAL_SHARE}"
    yield whole_job_row("LDpred2-auto from genotypes, 1,100,000 variants, 30 chains, with the report", cost, found)
