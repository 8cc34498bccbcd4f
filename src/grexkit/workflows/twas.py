"""``grexkit twas``."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from grexkit.genetics.alignment import NO_CHROMOSOME, align
from grexkit.genetics.genotypes import Cohort
from grexkit.genetics.panel import GenotypePanel
from grexkit.genetics.people import shuffled_ranks
from grexkit.genetics.weights import Weights
from grexkit.io.missing_codes import MissingCodes
from grexkit.io.people_tables import IID, TraitType
from grexkit.methods.twas.scan import Scan, plan_batches, tabulate
from grexkit.methods.twas.stage2 import ASSOCIATION_TESTS, NETWORK_TESTS, TESTS, Outcome, Test
from grexkit.runtime.account import Account
from grexkit.runtime.errors import InputError, examples
from grexkit.runtime.tasks import run_tasks
from grexkit.workflows.inputs import (
    File,
    GenotypesInput,
    MatchOn,
    Names,
    TableInput,
    TablesInput,
    WeightsInput,
    listed,
    load_genotypes,
    load_matching,
    load_table,
    load_weights,
    model_names,
    require,
)
from grexkit.workflows.recording import recorded
from grexkit.workflows.results import finish_results
from grexkit.workflows.samples import Covariates, check_fit, load_traits
from grexkit.workflows.training_cohort import load_lessons

_INPUTS = (
    *("genotypes", "weights", "phenotypes", "covariates", "fasta"),
    *("train_genotypes", "train_phenotypes", "train_covariates"),
)
_WRITES = ("results.tsv", "curves.tsv", "variants.tsv", "report.html", "figures")


@dataclass(frozen=True)
class Twas:
    """What :func:`twas` returns: the tables of its folder, and the content of ``run.json``."""

    results: pl.DataFrame
    curves: pl.DataFrame
    variants: pl.DataFrame
    dropped: pl.DataFrame
    record: dict[str, Any]


def twas(
    *,
    genotypes: GenotypesInput,
    weights: WeightsInput,
    phenotypes: TableInput,
    trait: Names,
    out: File | None = None,
    covariates: TablesInput | None = None,
    covariate_names: Names | None = None,
    categorical: Names | None = None,
    missing_codes: Names | None = None,
    trait_type: TraitType = "auto",
    tests: Sequence[Test] | None = None,
    train_genotypes: GenotypesInput | None = None,
    train_phenotypes: TablesInput | None = None,
    train_trait: Names | None = None,
    train_covariates: TablesInput | None = None,
    window: int = 100_000,
    match_on: MatchOn = "auto",
    min_overlap: float = 0.2,
    fasta: File | None = None,
    absent_as_reference: bool = False,
    as_published: bool = False,
    report: bool = True,
    seed: int = 0,
    threads: int | None = None,
    force: bool = False,
) -> Twas:
    """Test predicted expression or protein levels against traits: linear, quadratic and DeLIVR.

    DeLIVR fits its curves in part of the cohort and tests them in the rest, unless a training cohort is given.

    Parameters
    ----------
    genotypes
        PLINK 1 or 2 prefix or file, BGEN, VCF or BCF; several for several chromosomes.
    weights
        Folders from train, PredictDB files, PGS Catalog files, or tables with the columns gene, chromosome,
        position, effect_allele, other_allele and weight.
    phenotypes
        A table with IID and the traits.
    trait
        The columns to test, all in one pass.
    out
        The folder to write to.
    covariates
        Tables with a row or a column per person.
    covariate_names
        The covariates to use, which may be terms such as age^2 and sex*age; by default, every column but the traits.
    categorical
        Covariates whose numbers stand for categories. Text is always categorical.
    missing_codes
        Values of traits and covariates that mean missing: -9 for every column, or status=0 for one.
    trait_type
        By default a trait is binary if it is coded 0/1, 1/2, or in words such as case and control.
    tests
        By default, all that the weights allow. combined is the Cauchy combination of the association tests.
    train_genotypes
        The genotypes of a training cohort for DeLIVR; by default, other people in --genotypes.
    train_phenotypes
        Tables of the training cohort's traits. Several tables each give a trait named after the file or its folder.
    train_trait
        The columns to train on. Each gives its own p-value, and together they give one more.
    train_covariates
        Covariates of the training cohort. Every column is used.
    window
        How many bases around a gene the nonlinearity tests take additive effects from.
    match_on
        Match variants by position and alleles, by ID and alleles, or by the first of these that works.
    min_overlap
        Stop if less than this share of the variants match.
    fasta
        The reference genome, to settle indels whose alleles are given the other way round.
    absent_as_reference
        Take everyone to have the reference allele at sites that the genotypes lack. Needs --fasta.
    as_published
        Use the papers' nonlinearity tests, which reject on linear genes; Wald tests for binary traits; and no cap
        on the p-values that are combined.
    report
        Write report.html and the figures.
    seed
        Decides the sample splits and the networks' starting weights.
    threads
        How many threads to use; by default, all that this job is allowed.
    force
        Replace other results in the folder.
    """
    arguments = dict(locals())
    require(window >= 0, "--window cannot be negative.")
    require(bool(listed(trait)), "No trait was named. Name its column with --trait.")
    require(
        train_phenotypes is not None or (train_genotypes, train_trait, train_covariates) == (None, None, None),
        "A training cohort needs its traits. Add --train-phenotypes.",
    )
    with recorded("twas", arguments, inputs=_INPUTS, writes=_WRITES) as run:
        account, codes = run.account, MissingCodes(listed(missing_codes))
        matching = load_matching(match_on, min_overlap, fasta, absent_as_reference)
        models = load_weights(weights, account)
        chosen = _choose_tests(tests, models, as_published, account)
        fits_curves = any(test in chosen for test in NETWORK_TESTS)
        require(fits_curves or train_phenotypes is None, "Only DeLIVR uses a training cohort. Add delivr to --tests.")

        everyone = load_genotypes(genotypes, account)
        adjustment = Covariates(covariates, listed(covariate_names), listed(categorical), codes)
        split = fits_curves and train_phenotypes is None
        cohort, outcomes = _load_outcomes(
            everyone, phenotypes, listed(trait), trait_type, adjustment, seed, split, account
        )
        cohorts, lessons = [cohort], []
        if train_phenotypes is not None:
            cohorts.append(everyone if train_genotypes is None else load_genotypes(train_genotypes, account))
            sources, names, adjustment = (
                listed(train_phenotypes),
                listed(train_trait),
                Covariates(train_covariates, missing_codes=codes),
            )
            lessons = load_lessons(
                cohorts[1], sources, names, listed(trait), trait_type, cohort.people, adjustment, seed, account
            )

        panels = [GenotypePanel(one) for one in cohorts]
        alignments = align(models, panels, matching, account)
        scan = Scan(cohorts, outcomes, lessons, chosen, seed, as_published)
        batches = plan_batches(scan, alignments, window)
        done = list(run_tasks(scan, batches, threads=run.threads, label="Testing", keep=run.finished_tasks))
        if uncalled := [row for result in done for row in result["uncalled"]]:  # constants, which changed no test
            alignments = align(models, panels, matching, account, uncalled)
        rows, curves = tabulate(scan, alignments[0].models, done)
        results = finish_results(rows)
        _account_for(results, alignments[0].models, account)
        hits = results.filter(pl.col("fdr") < 0.05)
        curves = curves.join(hits, on=["gene", "tissue", "trait"], how="semi", maintain_order="left")
        variants = pl.concat(alignment.variants for alignment in alignments)

        for name, table in (("results.tsv", results), ("curves.tsv", curves), ("variants.tsv", variants)):
            run.write(name, table)
        if run.output and report:
            from grexkit.report.twas import write_twas_report

            write_twas_report(run.output.staging, results, curves, run.record, account.dropped)
    return Twas(results, curves, variants, account.dropped, run.record)


def _choose_tests(
    tests: Sequence[Test] | None, weights: Sequence[Weights], as_published: bool, account: Account
) -> Collection[Test]:
    if as_published:
        account.warn("As published, the nonlinearity tests also reject on genes whose effect is purely linear.")
    if chosen := listed(tests):
        require(
            set(chosen) <= set(TESTS),
            f"There is no test {examples(set(chosen) - set(TESTS))}. Choose from {', '.join(TESTS)}.",
        )
        require(
            "combined" not in chosen or any(test in chosen for test in ASSOCIATION_TESTS),
            f"combined needs tests to combine. Add some of {', '.join(ASSOCIATION_TESTS)} to --tests.",
        )
        return chosen
    if any(one.models["quadratic"].any() or one.models["joint"].any() for one in weights):
        return TESTS
    skipped = ["quadratic", "linear-quadratic"] + ["nonlinear"] * as_published
    account.note(f"The weights have no models of squared expression, so there are no {', '.join(skipped)} tests.")
    return [test for test in TESTS if test not in skipped]


def _load_outcomes(
    cohort: Cohort,
    phenotypes: TableInput,
    names: Sequence[str],
    kind: TraitType,
    covariates: Covariates,
    seed: int,
    split: bool,
    account: Account,
) -> tuple[Cohort, list[Outcome]]:
    """The people who can be tested, and the null models of their traits."""
    table = load_table(phenotypes, "phenotypes", IID)
    sample, traits = load_traits(cohort.people, table, names, kind, covariates, account)
    cohort, outcomes = cohort.subset(sample.in_genotypes), []
    for trait in traits:
        has_value = ~np.isnan(trait.values)
        order = np.argsort(shuffled_ranks(cohort.people.ids.filter(has_value), seed))
        outcome = Outcome.fit(trait.name, trait.values, sample.covariates, order, binary=trait.binary)
        check_fit(outcome.null, trait, sample, table.source, account)
        account.note(f"{trait.name} is tested with a {'logistic' if trait.binary else 'linear'} model.")
        outcomes.append(outcome.split(trait.values, order, seed) if split else outcome)
    return cohort, outcomes


def _account_for(results: pl.DataFrame, models: pl.DataFrame, account: Account) -> None:
    if results["p"].count() == 0:
        reasons = results["status"].value_counts(sort=True)["status"]
        raise InputError(f"No gene could be tested: {examples(reasons)}. Check --weights and --tests.")
    by_model = results.group_by("gene", "tissue").agg(tested=pl.col("p").is_not_null().any(), reason=pl.first("status"))
    models = models.join(by_model, on=["gene", "tissue"], how="left", maintain_order="left")
    models = models.with_columns(name=model_names(models))
    untested = models.filter(~pl.col("tested").fill_null(False))
    account.drop("gene", untested["name"], "the weights", untested["reason"].fill_null(NO_CHROMOSOME))
    account.count("Models tested", len(models) - len(untested))
    account.count(
        "Models with a Bonferroni-significant test",
        results.filter(pl.col("bonferroni") < 0.05).n_unique(["gene", "tissue"]),
    )
