"""GSVA of one tissue, beside Bioconductor's."""

import numpy as np
import polars as pl

from benchmarks.timing import PEER_SCRIPTS, Row, command, grexkit, kept, measure, program, reported
from benchmarks.transcriptome import write_study

PEER_PEOPLE, PEER_GENES = 40, 200


def run(folder):
    rscript, study = program("Rscript"), folder.parent / "whole_pathways"
    study.mkdir(exist_ok=True)
    write_study(study)
    sets = sorted(study.glob("*.gmt"))
    (folder / "sets.gmt").write_text("".join(f"{path.stem}:{line}" for path in sets for line in path.open()))
    command("predict", genotypes=study / "cohort", weights=study / "tissue00.tsv", out=folder / "predicted")
    predicted = pl.read_parquet(folder / "predicted/predictions.parquet")
    noise = pl.DataFrame(
        np.random.default_rng(0).normal(size=(len(predicted), predicted.width - 1)), predicted.columns[1:], orient="row"
    )
    measured = predicted.select("IID").hstack((predicted.drop("IID") + noise).select(pl.all().round(5)))
    measured.write_csv(folder / "measured.tsv", separator="\t")

    for kind, table, path in (
        ("predicted", predicted, "predicted/predictions.parquet"),
        ("measured", measured, "measured.tsv"),
    ):
        table.head(PEER_PEOPLE).write_csv(folder / "few_people.tsv", separator="\t")
        table[:, : 1 + PEER_GENES].write_csv(folder / "few_genes.tsv", separator="\t")
        words = rscript, PEER_SCRIPTS / "gsva.R", folder, folder / f"{kind}.csv"
        kernel, walk = kept(folder / f"{kind}.json", lambda words=words: reported(measure(*words))[0])
        theirs = kernel * (table.width - 1) / PEER_GENES + walk * len(table) / PEER_PEOPLE

        command(
            "gsva",
            expression=folder / "few_people.tsv",
            gene_sets=folder / "sets.gmt",
            as_published=True,
            out=folder / "few",
        )
        expected = pl.read_csv(folder / f"{kind}.csv")
        found = pl.read_csv(folder / "few/scores.tsv", separator="\t").select(expected.columns)
        check = f"scores of {PEER_PEOPLE} people differ by {np.abs(found.to_numpy() - expected.to_numpy()).max():.0e}"
        ours = grexkit("gsva", expression=folder / path, gene_sets=sets, out=folder / "ours")
        yield Row(
            f"GSVA, {kind} expression, 12,000 genes, 2,722 people, 3,552 sets",
            "GSVA, extrapolated",
            theirs,
            ours,
            check,
        )
