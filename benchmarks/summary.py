"""TWAS from summary statistics, beside S-PrediXcan."""

import numpy as np
import polars as pl

from benchmarks.inputs import gene_models, linked_blocks, variant_table, write_bed, write_gwas
from benchmarks.timing import Row, command, grexkit, location, measure

N_PEOPLE, N_VARIANTS, N_ROWS = 500, 250_000, 1_200_000
PANELS = {"MASHR-sized": 2, "elastic-net-sized": 30}  # variants per gene
COLUMNS = {"snp": "rsid", "effect_allele": "effect_allele", "non_effect_allele": "other_allele"}
COLUMNS |= {"beta": "beta", "se": "standard_error"}


def run(folder):
    metaxcan = [location("GREXKIT_PEER_PYTHON"), location("GREXKIT_METAXCAN") / "software/SPrediXcan.py"]
    rng = np.random.default_rng(0)
    prefix = write_bed(folder / "panel", N_VARIANTS, N_PEOPLE, linked_blocks(N_VARIANTS, N_PEOPLE, rng))
    gwas = write_gwas(folder / "gwas.tsv.gz", N_ROWS, rng)
    columns = [word for meaning, name in COLUMNS.items() for word in (f"--{meaning}_column", name)]
    for kind, per_gene in PANELS.items():
        models = folder / kind
        if not models.exists():
            gene_models(variant_table(N_VARIANTS), 12_800, per_gene, rng).write_csv(
                folder / "tissue.tsv", separator="\t"
            )
            command("convert", weights=folder / "tissue.tsv", to="predictdb", ld=prefix, out=models)
        files, output = {"weights": models / "tissue.db", "ld": models / "tissue.txt.gz"}, folder / "metaxcan.csv"
        options = ["--model_db_path", files["weights"], "--covariance", files["ld"], "--gwas_file", gwas]
        theirs = measure(*metaxcan, *options, *columns, "--output_file", output, "--overwrite", "--throw")
        ours = grexkit("twas", **files, sumstats=gwas, as_published=True, report=False, out=folder / "ours")
        both = pl.read_csv(folder / "ours/results.tsv", separator="\t", null_values="NA")
        both = both.join(pl.read_csv(output, null_values="NA"), on="gene")
        job = f"12,800 {kind} models, GWAS of {N_ROWS:,} rows"
        yield Row(job, "S-PrediXcan", theirs.cpu, ours, f"z differs by {(both['z'] - both['zscore']).abs().max():.0e}")
