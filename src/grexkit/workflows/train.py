"""``grexkit train``."""

from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from grexkit.genetics.genes import look_up
from grexkit.genetics.genotypes import Cohort, Genotypes, summarise, take_people
from grexkit.genetics.harmonise import CONFLICTING, Matching, candidates, check_overlap, conflicting_copies, harmonise
from grexkit.genetics.panel import GenotypePanel
from grexkit.genetics.people import shuffled_ranks
from grexkit.genetics.polygenicity import estimate_phi
from grexkit.genetics.regions import PositionIndex
from grexkit.genetics.scoring import ScoreMatrix
from grexkit.genetics.variants import chromosome_order, variant_labels
from grexkit.genetics.weights import ENTRY, MODEL, QTL, Weights, conform
from grexkit.io import expression as expression_format
from grexkit.io import weights_folder
from grexkit.io.missing_codes import MissingCodes
from grexkit.io.tables import bare_name
from grexkit.methods.twas.stage1 import (
    FEWEST_PEOPLE,
    FILTERS,
    GeneModel,
    Method,
    Recipe,
    adjust_expression,
    filter_variants,
    fit_gene,
    marginal_tests,
)
from grexkit.runtime.account import Account
from grexkit.runtime.arrays import Floats, Ints
from grexkit.runtime.errors import InputError, examples
from grexkit.runtime.tasks import run_tasks
from grexkit.workflows.inputs import (
    File,
    GenotypesInput,
    Names,
    TableInput,
    TablesInput,
    listed,
    load_expression,
    load_genes,
    load_genotypes,
    require,
)
from grexkit.workflows.options import public
from grexkit.workflows.recording import recorded
from grexkit.workflows.samples import Covariates, load_sample
from grexkit.workflows.selection import extracted, load_kept

_GENES_PER_TASK = 16
_PEOPLE_FOR_LD = 2_000
_TERM_COLUMNS = {
    "n_variants": pl.Int64(),
    "f_stat": pl.Float64(),
    "cv_r2": pl.Float64(),
    "cv_p": pl.Float64(),
    "r2": pl.Float64(),
}
_QTL = {"gene": pl.String(), "row": pl.UInt32(), **{name: QTL[name] for name in ("z", "se", "n")}}
_FIT = pl.Schema(
    {
        "status": pl.String(),
        "n": pl.Int64(),
        "n_window": pl.Int64(),
        **_TERM_COLUMNS,
        **{f"{name}_quadratic": dtype for name, dtype in _TERM_COLUMNS.items()},
        **{name: MODEL[name] for name in ("linear", "quadratic", "joint", "covariance")},
    }
)


@dataclass(frozen=True)
class Training:
    """What :func:`train` returns: the models, the tables of its folder, and the content of ``run.json``."""

    weights: Weights
    genes: pl.DataFrame
    dropped: pl.DataFrame
    record: dict[str, Any]


@public
def train(
    *,
    genotypes: GenotypesInput,
    expression: TableInput,
    out: File | None = None,
    keep: TableInput | None = None,
    genes: TableInput | None = None,
    covariates: TablesInput | None = None,
    covariate_names: Names | None = None,
    categorical: Names | None = None,
    missing_codes: Names | None = None,
    method: Method = "stepwise",
    tissue: str | None = None,
    build: str | None = None,
    extract: TableInput | None = None,
    restrict_to: GenotypesInput | None = None,
    window: int = 100_000,
    min_maf: float = 0.05,
    min_hwe_p: float = 0.001,
    max_missing: float = 0.05,
    max_r: float = 0.8,
    candidates: int = 50,
    shared_candidates: bool = False,
    min_f: float = 10,
    min_variants: int = 2,
    folds: int = 5,
    as_published: bool = False,
    seed: int = 0,
    threads: int | None = None,
    force: bool = False,
) -> Training:
    """Train a model of each gene's or protein's level, and of its square, from the variants around it.

    Parameters
    ----------
    expression
        A BED file (chromosome, start, end, gene, then people), a gene-by-person matrix, or a table with IID and a
        column per gene. Each gene is trained on the people who have a value for it.
    out
        The folder to write to, which is then a weights folder.
    genes
        Gene positions as GTF, BED, or a table with gene, chromosome, start and end. They replace a BED file's own.
    covariate_names
        The covariates to use, which may be terms such as age^2 and sex*age; by default, every column.
    missing_codes
        Values of expression and covariates that mean missing: -9 for every column, or age=-3 for one.
    method
        How to choose and weight variants.
    tissue
        The name of these models in results; by default, that of the expression file.
    build
        The genome build, to be stored with the weights.
    extract
        Use only the variants in this list of IDs: extract.txt from qc, or the GWAS that the models are for.
    restrict_to
        The genotypes that the models will be applied to. Only variants that they have are used.
    window
        How many bases before a gene's start and after its end to search.
    min_maf
        Use variants with a minor allele frequency above this.
    min_hwe_p
        Use autosomal variants with a Hardy-Weinberg p-value above this; 0 turns the test off.
    max_missing
        Use variants with at most this share of calls missing, and fill those with the mean.
    max_r
        Stepwise: prune variants until all absolute correlations are below this.
    candidates
        Stepwise: start from this many variants, those most correlated with the outcome.
    shared_candidates
        Stepwise: start the models of expression and of its square from the union of their candidates.
    min_f
        Stepwise: keep a model if its F statistic is above this.
    min_variants
        Stepwise: keep a model if it has at least this many variants.
    folds
        The number of cross-validation folds.
    as_published
        Drop every variant that has a missing call, as the papers do.
    seed
        Decides the folds.
    """
    arguments = dict(locals())
    recipe = Recipe(**{field.name: arguments[field.name] for field in fields(Recipe)})
    recipe = replace(recipe, max_missing=0) if as_published else recipe
    _check(recipe, window)
    inputs = ("genotypes", "keep", "expression", "genes", "covariates", "extract", "restrict_to")
    with recorded("train", arguments, inputs=inputs, writes=("genes.tsv", *weights_folder.FILES)) as run:
        account = run.account
        codes, measured = MissingCodes(listed(missing_codes)), load_expression(expression, listed(missing_codes))
        places = _place_genes(measured, genes, account)
        cohort = load_kept(genotypes, keep, account)
        adjustment = Covariates(covariates, listed(covariate_names), listed(categorical), codes)
        sample = load_sample(cohort.people, measured.people, measured.values, adjustment, account)
        order = np.argsort(shuffled_ranks(cohort.people.ids[sample.in_genotypes], seed))
        cohort = cohort.subset(sample.in_genotypes[order])
        account.count("People trained on", len(order))

        windows = _find_windows(places, cohort, window, extract, restrict_to, account)
        trainer = _Trainer(
            cohort, measured.values, sample.in_file[order], sample.covariates.take(order, axis=1), recipe
        )
        jobs = list(zip(places["index"], places["chromosome"], windows, strict=True))
        tasks = [jobs[start : start + _GENES_PER_TASK] for start in range(0, len(jobs), _GENES_PER_TASK)]
        results = list(run_tasks(trainer, tasks, threads=run.threads, label="Training", keep=run.finished_tasks))

        tissue = tissue or ("expression" if isinstance(expression, pl.DataFrame) else bare_name(Path(expression)))
        fits = pl.DataFrame([fit for result in results for fit in result["fits"]], _FIT).fill_nan(None)
        fits = places.hstack(fits).with_columns(tissue=pl.lit(tissue))
        weights = _collect_weights(fits, results, cohort, build, run.threads)
        table = _account_for(fits, results, cohort, measured.people.source, account)
        run.write("genes.tsv", table)
        if run.output:
            weights_folder.write_weights_folder(weights, run.output.staging)
    return Training(weights, table, run.account.dropped, run.record)


@dataclass(frozen=True)
class _Trainer:
    """Trains a few genes. People are in random order, and ``columns`` finds them in ``expression``."""

    genotypes: Genotypes
    expression: Floats
    columns: Ints
    covariates: Floats
    recipe: Recipe

    def __call__(self, jobs: Sequence[tuple[int, str | None, Ints]]) -> dict[str, list[Any]]:
        result: dict[str, list[Any]] = {"fits": [], "entries": [], "filtered": [], "qtl": []}
        for index, chromosome, rows in jobs:
            levels = self.expression[index, self.columns]
            people = np.flatnonzero(~np.isnan(levels))
            fit = {"n": len(people), "n_window": len(rows)}
            result["fits"].append(fit | self._train(index, chromosome, rows, levels[people], people, result))
        return result

    def _train(
        self, index: int, chromosome: str | None, rows: Ints, levels: Floats, people: Ints, result: dict[str, list[Any]]
    ) -> dict[str, Any]:
        if chromosome is None:
            return {"status": "its position is unknown"}
        if len(rows) == 0:
            return {"status": "no variant lies in its window"}
        if len(people) < max(FEWEST_PEOPLE, len(self.covariates) + 10, 2 * self.recipe.folds):
            return {"status": "it was measured in too few people"}
        if (outcomes := adjust_expression(levels, take_people(self.covariates, people))) is None:
            return {"status": "its level is constant, or the covariates explain it"}
        dosages = self.genotypes.read(rows, people)
        failures = filter_variants(dosages, self.recipe, autosomal=chromosome not in ("X", "Y", "MT"))
        fails = failures.any(axis=0)
        result["filtered"] += zip(rows[fails].tolist(), failures.argmax(axis=0)[fails].tolist(), strict=True)
        if fails.all():
            return {"status": "no variant in its window passes the filters"}
        rows, dosages = rows[~fails], dosages[~fails]
        model = fit_gene(dosages, outcomes, self.recipe)
        if not model.linear.problem:
            statistics = marginal_tests(dosages, outcomes[0], len(self.covariates))
            result["qtl"].append((index, len(people), _as_text(rows.astype("<u4")), _as_text(statistics.astype("<f4"))))
        for number, term in enumerate((model.linear, model.quadratic)):
            frequencies = summarise(dosages[term.variants]).means / 2
            columns = rows[term.variants].tolist(), term.weights.tolist(), frequencies.tolist()
            result["entries"] += [(index, number, *entry) for entry in zip(*columns, strict=True)]
        return _describe(model)


def _as_text(values: NDArray[Any]) -> str:
    """Finished tasks are kept as JSON, in which millions of numbers would be slow."""
    return b64encode(values.tobytes()).decode()


def _qtl_statistics(fits: pl.DataFrame, results: Sequence[dict[str, Any]], variants: pl.DataFrame) -> pl.LazyFrame:
    """A row for each gene and variant of its window, which is spelt out only as it is written or read."""
    names, parts = dict(fits["index", "gene"].rows()), [pl.DataFrame(schema=_QTL)]
    for index, n, rows, statistics in (gene for result in results for gene in result["qtl"]):
        z, se = np.frombuffer(b64decode(statistics), "<f4").reshape(2, -1)
        parts.append(
            pl.DataFrame(
                {"gene": names[index], "row": np.frombuffer(b64decode(rows), "<u4"), "z": z, "se": se, "n": n}, _QTL
            )
        )
    table = pl.concat(parts).lazy().join(variants.lazy().with_row_index("row"), on="row", maintain_order="left")
    return table.select(QTL.names())


def _describe(model: GeneModel) -> dict[str, Any]:
    linear, quadratic, joint, covariance = model
    fit: dict[str, Any] = {"linear": not linear.problem, "quadratic": not quadratic.problem, "joint": joint}
    fit["status"] = (
        (linear.problem or "ok") if quadratic.problem or not linear.problem else "only its square is predicted"
    )
    fit["covariance"] = None if covariance is None else covariance.ravel().tolist()
    for suffix, term in (("", linear), ("_quadratic", quadratic)):
        values = len(term.variants), term.f_stat, term.cv.r2, term.cv.p, term.r2
        fit |= {name + suffix: value for name, value in zip(_TERM_COLUMNS, values, strict=True)}
    return fit


def _check(recipe: Recipe, window: int) -> None:
    require(window >= 0, "--window cannot be negative.")
    require(0 <= recipe.min_maf < 0.5, "--min-maf must be at least 0 and below 0.5.")
    require(0 <= recipe.min_hwe_p < 1, "--min-hwe-p must be at least 0 and below 1.")
    require(0 <= recipe.max_missing < 1, "--max-missing must be at least 0 and below 1.")
    require(0 < recipe.max_r <= 1, "--max-r must be above 0 and at most 1.")
    require(1 <= recipe.candidates <= 1000, "--candidates must be from 1 to 1000.")
    require(3 <= recipe.folds <= 20, "--folds must be from 3 to 20.")


def _place_genes(measured: expression_format.Expression, genes: TableInput | None, account: Account) -> pl.DataFrame:
    """The genes in order along the genome, with their ``index`` in the expression matrix."""
    places, source = measured.genes, measured.people.source
    if genes is not None:
        annotation = load_genes(genes)
        found = look_up(places["gene"], annotation)
        if (n_placed := found["start"].count()) == 0:
            raise InputError(
                f"No gene of {source} ({examples(places['gene'])}) has a position in --genes "
                f"({examples(annotation['gene'])}). Name the genes alike in both."
            )
        if "start" in places.columns:
            if n_placed < len(places):
                account.note(f"{len(places) - n_placed:,} genes have no position in --genes and keep that in {source}.")
            found = found.with_columns(found[name].fill_null(places[name]) for name in ("chromosome", "start", "end"))
        places = places.select("gene").hstack(found)
    elif "start" not in places.columns:
        raise InputError(f"{source} does not say where its genes are. Add --genes with their positions.")
    account.count(f"Genes in {source}", len(places))
    return places.with_row_index("index").sort(*chromosome_order(), "start", "gene", nulls_last=True)


def _find_windows(
    places: pl.DataFrame,
    cohort: Cohort,
    flank: int,
    extract: TableInput | None,
    restrict_to: GenotypesInput | None,
    account: Account,
) -> list[Ints]:
    """The usable variants around each gene, in order of position."""
    index, nothing = PositionIndex(cohort.variants), np.zeros(0, dtype=np.int64)
    windows = [
        nothing if chromosome is None else index.between(chromosome, start - flank, end + flank)
        for chromosome, start, end in places.select("chromosome", "start", "end").rows()
    ]
    is_usable = np.zeros(len(cohort.variants), dtype=bool)
    for rows in windows:
        is_usable[rows] = True
    if not is_usable.any():
        raise InputError(
            f"No variant of {cohort.people.source} lies near any gene. The genes are on chromosome "
            f"{examples(places['chromosome'].unique(maintain_order=True))} and the variants on "
            f"{examples(cohort.variants['chromosome'].unique(maintain_order=True))}. Check chromosomes and builds."
        )
    is_usable &= np.isin(np.arange(len(is_usable)), extracted(cohort.variants, cohort.people.source, extract, account))
    cis = np.flatnonzero(is_usable)
    require(len(cis) > 0, "No variant of --extract lies near any gene. Check it.")
    cohort.prefetch(cis)
    account.count("Variants near a gene", len(cis))

    def leave_out(rows: Ints, reason: str | pl.Series) -> None:
        is_usable[rows] = False
        account.drop("variant", variant_labels(cohort.variants[rows]), cohort.people.source, reason)

    leave_out(conflicting_copies(GenotypePanel(cohort), cis), CONFLICTING)
    if restrict_to is not None:
        target, variants = load_genotypes(restrict_to, account), cohort.variants[cis]
        target.prefetch(candidates(variants, target.variants))
        variants = variants.with_columns(frequency=pl.lit(None, pl.Float64))
        matches = harmonise(variants, cohort.people.source, GenotypePanel(target), Matching(), account)
        check_overlap(matches, cohort.people.source, GenotypePanel(target), Matching(min_overlap=0), account)
        lost = matches["row"].is_null()
        leave_out(cis[lost.to_numpy()], f"in {target.people.source}: " + matches["status"].filter(lost))
    return [rows[is_usable[rows]] for rows in windows]


def _collect_weights(
    fits: pl.DataFrame, results: Sequence[dict[str, Any]], cohort: Cohort, build: str | None, threads: int
) -> Weights:
    models = fits.filter(pl.col("linear") | pl.col("quadratic"))
    if models.is_empty():
        reasons = fits["status"].value_counts(sort=True).rows()
        raise InputError(
            f"No gene has a usable model ({examples(f'{count:,}: {reason}' for reason, count in reasons)}). "
            "Check that the files' IDs name the same people, and that genes and genotypes are on one genome build."
        )
    schema = {"index": pl.UInt32, "term": pl.Int8, "row": pl.Int64, "weight": pl.Float64, "frequency": pl.Float64}
    entries = pl.DataFrame([entry for result in results for entry in result["entries"]], schema, orient="row")
    entries = entries.join(models.select("index").with_row_index("model"), on="index", maintain_order="left")
    entries = entries.hstack(cohort.variants[entries["row"]].select(pl.exclude(entries.columns)))
    models = models.hstack(_polygenic_sensitivity(entries, len(models), cohort, threads))
    return Weights(
        models["tissue"][0],
        conform(models, MODEL),
        conform(entries, ENTRY),
        build,
        qtl=_qtl_statistics(fits, results, cohort.variants),
    )


def _polygenic_sensitivity(entries: pl.DataFrame, n_models: int, cohort: Cohort, threads: int) -> pl.DataFrame:
    """Each term's ``phi``, from the first of the people, who are in random order."""
    columns = entries.sort("row").select(2 * pl.col("model").cast(pl.Int64) + pl.col("term"), "row", "weight")
    scores, rows, weights = (column.to_numpy() for column in columns)
    matrix = ScoreMatrix(scores, rows, weights, np.full(len(rows), np.nan), np.zeros(2 * n_models))
    phi = estimate_phi(cohort.subset(np.arange(min(len(cohort.people.ids), _PEOPLE_FOR_LD))), matrix, threads)
    return pl.DataFrame(phi.reshape(-1, 2), ["phi", "phi_quadratic"], orient="row").fill_nan(None)


def _account_for(
    fits: pl.DataFrame, results: Sequence[dict[str, Any]], cohort: Cohort, source: str, account: Account
) -> pl.DataFrame:
    """Record what was left out, and return ``genes.tsv``."""
    filtered = np.unique([pair for result in results for pair in result["filtered"]], axis=0).reshape(-1, 2).astype(int)
    reasons = pl.Series(FILTERS).gather(filtered[:, 1])
    account.drop("variant", variant_labels(cohort.variants[filtered[:, 0]]), cohort.people.source, reasons)
    failed = fits.filter(~(pl.col("linear") | pl.col("quadratic")).fill_null(False))
    account.drop("gene", failed["gene"], source, failed["status"])
    account.count("Genes with a model of expression", fits["linear"].sum())
    account.count("Genes with a model of its square", fits["quadratic"].sum())
    first = ["gene", "n_variants", "f_stat", "cv_r2", "status", "symbol", "chromosome", "start", "end"]
    rest = [name for name in _FIT if name not in (*first, "linear", "quadratic", "joint", "covariance")]
    return fits.select(*first, *rest)
