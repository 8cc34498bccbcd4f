"""The multi-tissue test, beside MulTiXcan.

MulTiXcan is given expression that is predicted already. grexkit starts from genotypes.
"""

import numpy as np
import polars as pl

import grexkit as library
from benchmarks.inputs import gene_models, linked_blocks, people_table, variant_table, write_bed
from benchmarks.timing import Row, grexkit, location, measure

N_PEOPLE, N_VARIANTS, N_GENES, N_PEER_GENES, N_TISSUES = 20_000, 20_000, 2_000, 200, 13


def run(folder):
    metaxcan = [location("GREXKIT_PEER_PYTHON"), location("GREXKIT_METAXCAN") / "software/MulTiXcan.py"]
    rng, variants = np.random.default_rng(0), variant_table(N_VARIANTS)
    prefix = write_bed(folder / "cohort", N_VARIANTS, N_PEOPLE, linked_blocks(N_VARIANTS, N_PEOPLE, rng))
    people = people_table(N_PEOPLE).select(FID="IID", IID="IID")
    people.with_columns(y=rng.normal(size=N_PEOPLE)).write_csv(folder / "trait.tsv", separator="\t")
    tissues = [gene_models(variants, N_GENES, 2, rng).with_columns(tissue=pl.lit(f"T{t}")) for t in range(N_TISSUES)]
    pl.concat(tissues).write_csv(folder / "weights.tsv", separator="\t")
    (folder / "predicted").mkdir(exist_ok=True)
    for number, weights in enumerate(tissues):
        predicted = library.predict(genotypes=prefix, weights=weights.head(2 * N_PEER_GENES)).predictions
        people.hstack(predicted.drop("IID")).write_csv(folder / f"predicted/T{number}.txt", separator="\t")

    output = folder / "metaxcan.txt"
    output.unlink(missing_ok=True)
    options = ["--expression_folder", folder / "predicted", "--expression_pattern", "(.*).txt", "--output", output]
    options += [
        "--input_phenos_file",
        folder / "trait.tsv",
        "--input_phenos_column",
        "y",
        "--pc_condition_number",
        "30",
    ]
    theirs = measure(*metaxcan, *options, "--throw")
    files = {"weights": folder / "weights.tsv", "phenotypes": folder / "trait.tsv", "out": folder / "ours"}
    ours = grexkit("twas", genotypes=prefix, **files, trait="y", tests=["multi-tissue"], report=False)
    both = pl.read_csv(folder / "ours/results.tsv", separator="\t").join(pl.read_csv(output, separator="\t"), on="gene")
    job = f"Multi-tissue test, {N_TISSUES} tissues, {N_PEOPLE:,} people, per gene"
    check = f"p differs by {(both['p'] - both['pvalue']).abs().max():.0e}"
    yield Row(job, "MulTiXcan", theirs.cpu / N_PEER_GENES, ours.per(N_GENES), check)
