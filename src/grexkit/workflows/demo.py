"""``grexkit demo``."""

from pathlib import Path

import polars as pl

from grexkit.runtime.account import logger
from grexkit.workflows.inputs import File
from grexkit.workflows.simulate import simulate
from grexkit.workflows.train import train
from grexkit.workflows.twas import Twas, twas


def demo(*, out: File, seed: int = 0, threads: int | None = None, force: bool = False) -> Twas:
    """Simulate a study, analyse it and write its report.

    The folder gets the results, with the simulated files in its folder data and the trained models in weights.

    Parameters
    ----------
    out
        The folder to write to.
    seed
        Decides the simulated study and its analysis.
    threads
        How many threads to use; by default, all that this job is allowed.
    force
        Replace other results in the folder.
    """
    data, weights = Path(out, "data"), Path(out, "weights")
    truth = simulate(out=data, seed=seed, threads=threads, force=force).truth
    train(
        genotypes=data / "eqtl",
        expression=data / "expression.bed.gz",
        genes=data / "genes.tsv",
        covariates=data / "eqtl_covariates.tsv",
        tissue="simulated",
        out=weights,
        seed=seed,
        threads=threads,
        force=force,
    )
    analysis = twas(
        genotypes=data / "cohort",
        weights=weights,
        phenotypes=data / "phenotypes.tsv",
        trait=["trait", "disease"],
        covariates=data / "covariates.tsv",
        train_genotypes=data / "biobank",
        train_phenotypes=data / "biobank_phenotypes.tsv",
        train_trait="proxy1",
        train_covariates=data / "biobank_covariates.tsv",
        out=out,
        seed=seed,
        threads=threads,
        force=force,
    )
    hits = analysis.results.filter(pl.col("bonferroni") < 0.05, trait="trait")
    for gene, shape in truth.filter(pl.col("shape") != "none").select("gene", "shape").rows():
        logger.info(
            "Planted %s effect of %s, found by: %s", shape, gene, ", ".join(hits.filter(gene=gene)["test"]) or "none"
        )
    return analysis
