"""Predicted expression from VCF and BGEN, beside MetaXcan's ``Predict.py``.

Both formats are checked against MetaXcan's answer from the VCF. With bgen-reader 4, whose row numbers start again in
each partition, it reads the wrong variants from a BGEN file.
"""

import sqlite3
from contextlib import closing

import numpy as np
import polars as pl

from benchmarks.inputs import gene_models, linked_blocks, variant_table, write_bed
from benchmarks.timing import Row, grexkit, location, measure, program

N_PEOPLE, N_VARIANTS, N_GENES = 20_000, 4_000, 200


def run(folder):
    metaxcan = [location("GREXKIT_PEER_PYTHON"), location("GREXKIT_METAXCAN") / "software/Predict.py"]
    rng = np.random.default_rng(0)
    prefix = write_bed(folder / "cohort", N_VARIANTS, N_PEOPLE, linked_blocks(N_VARIANTS, N_PEOPLE, rng))
    for export in (["vcf", "bgz"], ["bgen-1.2", "bits=8", "ref-first"]):
        measure(program("plink2"), "--bfile", prefix, "--export", *export, "id-paste=iid", "--out", prefix)
    prefix.with_suffix(".sample").unlink()
    model = write_predictdb(gene_models(variant_table(N_VARIANTS), N_GENES, 60, rng), folder / "model.db")

    for suffix, options in ((".vcf.gz", ["--vcf_mode", "genotyped"]), (".bgen", ["--bgen_use_rsid"])):
        genotypes, output = f"{prefix}{suffix}", folder / f"metaxcan{suffix}.txt"
        output.unlink(missing_ok=True)
        options += [f"--{suffix.split('.')[1]}_genotypes", genotypes, "--prediction_output", output, "--throw"]
        theirs = measure(*metaxcan, "--model_db_path", model, *options)
        ours = grexkit("predict", genotypes=genotypes, weights=model, format="tsv", out=folder / "ours")
        predicted = pl.read_csv(folder / "ours/predictions.tsv", separator="\t").drop("IID")
        expected = pl.read_csv(folder / "metaxcan.vcf.gz.txt", separator="\t")[predicted.columns]
        error = np.abs(predicted.to_numpy() - expected.to_numpy()).max()
        job = f"{N_GENES} genes, {N_PEOPLE:,} people, {N_VARIANTS:,} variants, `{suffix}`"
        yield Row(job, "MetaXcan", theirs.cpu, ours, f"differ by {error:.0e}")


def write_predictdb(weights, path):
    path.unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE weights (rsid, gene, weight, ref_allele, eff_allele)")
        rows = weights["id", "gene", "weight", "other_allele", "effect_allele"].rows()
        database.executemany("INSERT INTO weights VALUES (?, ?, ?, ?, ?)", rows)
        performance = ", ".join(f'"pred.perf.{name}"' for name in ("R2", "pval", "qval"))
        database.execute(f'CREATE TABLE extra (gene, genename, "n.snps.in.model", {performance})')
        database.executemany("INSERT INTO extra VALUES (?1, ?1, ?2, 0, 0, 0)", weights["gene"].value_counts().rows())
    return path
