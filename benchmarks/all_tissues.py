"""A gzipped GWAS of 20 million rows against 49 tissues of MASHR-sized models, on two cores."""

import numpy as np
import polars as pl

from benchmarks.inputs import gene_models, linked_blocks, variant_table, write_bed, write_gwas
from benchmarks.timing import command, whole_job_row

N_PEOPLE, N_VARIANTS, N_ROWS, N_TISSUES, N_GENES = 500, 1_000_000, 20_000_000, 49, 12_000


def run(folder):
    rng, variants, models, store = np.random.default_rng(0), variant_table(N_VARIANTS), folder / "models", folder / "ld"
    prefix = write_bed(folder / "panel", N_VARIANTS, N_PEOPLE, linked_blocks(N_VARIANTS, N_PEOPLE, rng))
    gwas = write_gwas(folder / "gwas.tsv.gz", N_ROWS, rng)
    if not models.exists():
        command("ld", genotypes=prefix, window_cm=0.5, reach=0, precision="int8", threads=2, out=store)
        tissues = [
            gene_models(variants, N_GENES, 2, rng).with_columns(tissue=pl.lit(f"T{t}")) for t in range(N_TISSUES)
        ]
        pl.concat(tissues).write_csv(folder / "tissues.tsv", separator="\t")
        command("convert", weights=folder / "tissues.tsv", to="predictdb", ld=store, out=models)

    shared = {"sumstats": gwas, "weights": sorted(models.glob("*.db")), "threads": 2, "out": folder / "results"}
    size = f"{N_ROWS:,} GWAS rows, {N_TISSUES} tissues of {N_GENES:,} genes"
    yield whole_job_row(
        f"`twas`, {size}, covariance files", command("twas", **shared, ld=sorted(models.glob("*.txt.gz")))
    )
    cost = command("twas", **shared, ld=store, tests=["linear", "multi-tissue"])
    yield whole_job_row("The same with an LD folder of a million variants, imputation and `multi-tissue`", cost)
