"""The study of He et al. 2025 on two cores: 3,880 genes, 367,182 + 10,454 people, three training traits."""

from itertools import starmap

from benchmarks.timing import command, whole_job_row


def prepare(folder, genes):
    """Simulate the study, unless an earlier run has, and train its models."""
    data = folder / "data"
    if not (data / "run.json").exists():
        command("simulate", preset="biobank", genes=genes, threads=2, out=data)
    files = {"expression": data / "expression.bed.gz", "covariates": data / "eqtl_covariates.tsv"}
    return command("train", genotypes=data / "eqtl", **files, threads=2, out=folder / "weights")


def twas_options(folder):
    files = {"genotypes": "cohort", "phenotypes": "phenotypes.tsv", "covariates": "covariates.tsv"}
    files |= {"train_genotypes": "biobank", "train_phenotypes": "biobank_phenotypes.tsv"}
    files |= {"train_covariates": "biobank_covariates.tsv"}
    options = {option: folder / "data" / name for option, name in files.items()}
    return options | {"weights": folder / "weights", "trait": "trait", "out": folder / "results"}


def run(folder):
    costs = {"`train`, 3,880 genes, 600 people": prepare(folder, genes=3_880)}
    for trait, kind in (("trait", "quantitative"), ("disease", "binary")):
        options = twas_options(folder) | {"trait": trait, "train_trait": ["trait", "proxy1", "proxy2"]}
        costs[f"`twas`, the default tests and the report, {kind}"] = command("twas", **options, threads=2)
    yield from starmap(whole_job_row, costs.items())
