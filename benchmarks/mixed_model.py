"""The pleiotropy mixed model, beside nlme.

nlme is charged for one fit. grexkit is charged for the whole command, divided by the number of genes.
"""

import numpy as np
import polars as pl

import grexkit as library
from benchmarks.inputs import gene_models, linked_blocks, people_table, variant_table, write_bed
from benchmarks.timing import PEER_SCRIPTS, Row, grexkit, measure, program, reported

N_PEOPLE, N_VARIANTS, N_GENES, PER_GENE = 100_000, 5_000, 1_000, 10


def run(folder):
    rng = np.random.default_rng(0)
    prefix = write_bed(folder / "cohort", N_VARIANTS, N_PEOPLE, linked_blocks(N_VARIANTS, N_PEOPLE, rng))
    weights = gene_models(variant_table(N_VARIANTS), N_GENES, PER_GENE, rng)
    weights.write_csv(folder / "weights.tsv", separator="\t")
    first = weights.head(PER_GENE)
    calls = library.open_genotypes(prefix).read(first["position"].to_numpy() // 1000 - 1)
    x = first["weight"].to_numpy() @ calls
    y = 0.03 * x + rng.normal(0, 0.03, PER_GENE) @ calls + rng.normal(size=N_PEOPLE)
    people_table(N_PEOPLE).with_columns(y=y).write_csv(folder / "trait.tsv", separator="\t")
    pl.DataFrame({"y": y, "x": x}).hstack(pl.DataFrame(calls.T, orient="row")).write_csv(
        folder / "gene.tsv", separator="\t"
    )

    ((theirs, *expected),) = reported(measure(program("Rscript"), PEER_SCRIPTS / "lme.R", folder / "gene.tsv"))
    files = {"weights": folder / "weights.tsv", "phenotypes": folder / "trait.tsv", "out": folder / "ours"}
    ours = grexkit("twas", genotypes=prefix, **files, trait="y", tests=["lme"], as_published=True, report=False)
    results = pl.read_csv(folder / "ours/results.tsv", separator="\t", null_values="NA")
    error = np.abs(results.filter(gene=first["gene"][0], test="lme")["effect", "se"].to_numpy() / expected - 1).max()
    job = f"Mixed model, {PER_GENE} variants, {N_PEOPLE:,} people, per gene"
    yield Row(job, "`nlme::lme`", theirs, ours.per(N_GENES), f"effect and error differ by {error:.0e}")
