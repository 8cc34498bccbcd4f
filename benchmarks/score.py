"""Scores from PLINK files, beside PLINK 2's ``--score``."""

import numpy as np
import polars as pl

from benchmarks.inputs import gene_models, linked_blocks, variant_table, write_bed
from benchmarks.timing import Row, grexkit, measure, program

JOBS = (  # people, variants, scores, weights per score
    (20_000, 20_000, 1, None),
    (200_000, 20_000, 1, None),
    (20_000, 20_000, 200, 30),
    (50_000, 60_000, 600, 30),
    (20_000, 20_000, 200, None),
)


def run(folder):
    plink, rng = program("plink2"), np.random.default_rng(0)
    for n_people, n_variants, n_scores, per_score in JOBS:
        prefix, variants = folder / f"cohort_{n_people}_{n_variants}", variant_table(n_variants)
        write_bed(prefix, n_variants, n_people, linked_blocks(n_variants, n_people, rng))
        if not prefix.with_suffix(".pgen").exists():
            measure(plink, "--bfile", prefix, "--make-pgen", "--out", prefix)
        if per_score:
            weights = gene_models(variants, n_scores, per_score, rng)
        else:
            weights = variants.join(pl.select(gene=pl.format("S{}", pl.int_range(n_scores))), how="cross")
            weights = weights.with_columns(weight=rng.normal(size=len(weights)).round(6))
        weights.write_csv(folder / "weights.tsv", separator="\t")
        wide = weights.pivot("gene", index=["id", "effect_allele"], values="weight").fill_null(0)
        if per_score:  # as the scores of a genome are usually given to PLINK: one row for every variant
            wide = (
                variants.select("id", "effect_allele").join(wide, on=["id", "effect_allele"], how="left").fill_null(0)
            )
        wide.write_csv(folder / "wide.tsv", separator="\t")

        for suffix, flag in ((".bed", "--bfile"), (".pgen", "--pfile")):
            score = ["--score", folder / "wide.tsv", "1", "2", "header-read", "cols=scoresums"]
            columns = ["--score-col-nums", f"3-{2 + n_scores}" if n_scores > 1 else "3"]
            theirs = measure(plink, flag, prefix, *score, *columns, "--threads", "1", "--out", folder / "plink")
            ours = grexkit(
                "predict", genotypes=f"{prefix}{suffix}", weights=folder / "weights.tsv", out=folder / "ours"
            )
            expected = pl.read_csv(folder / "plink.sscore", separator="\t", infer_schema=False).drop("#IID").cast(float)
            predicted = pl.read_parquet(folder / "ours/predictions.parquet").select(wide.columns[2:]).to_numpy()
            error = np.abs(predicted - expected.to_numpy()).max() / np.abs(predicted).max()
            kind = f"{n_scores} gene models" if per_score else f"{n_scores} dense score{'s' * (n_scores > 1)}"
            job = f"{kind}, {n_people:,} people, {n_variants:,} variants, `{suffix}`"
            yield Row(job, "PLINK 2", theirs.cpu, ours, f"differ by {error:.0e}")
