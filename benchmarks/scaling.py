"""How time and memory grow with people and with genes."""

import shutil

import numpy as np
import polars as pl

from benchmarks.inputs import gene_models, linked_blocks, people_table, variant_table, write_bed
from benchmarks.timing import command, whole_job_row

TISSUES = 13
SIZES = ((50_000, 300), (500_000, 300), (10_000, 2_000), (10_000, 20_000))


def run(folder):
    for n_people, n_genes in SIZES:
        rng, n_variants, own = np.random.default_rng(0), 10 * n_genes, folder / f"{n_people}-{n_genes}"
        own.mkdir(exist_ok=True)
        prefix, tissues = (
            write_bed(own / "cohort", n_variants, n_people, linked_blocks(n_variants, n_people, rng)),
            TISSUES if n_genes < 1000 else 1,
        )
        for tissue in range(tissues):
            gene_models(variant_table(n_variants), n_genes, 10, rng).write_csv(
                own / f"tissue{tissue}.tsv", separator="\t"
            )
        people_table(n_people).select("IID", y=pl.Series(rng.normal(size=n_people))).write_csv(
            own / "traits.tsv", separator="\t"
        )
        files = {"genotypes": prefix, "weights": sorted(own.glob("tissue*.tsv")), "out": own / "ours", "threads": 2}
        size = f"{n_people:,} people, {n_genes:,} genes in {tissues} tissue{'s' * (tissues > 1)}"
        yield whole_job_row(f"`predict`, {size}", command("predict", **files))
        shutil.rmtree(own / "ours")
        yield whole_job_row(
            f"`twas --tests linear`, {size}",
            command("twas", **files, phenotypes=own / "traits.tsv", trait="y", tests="linear", report=False),
        )
