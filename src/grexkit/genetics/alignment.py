"""Put weights on the rows of a set of genotypes, and account for every one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from grexkit.genetics.harmonise import ABSENT, Matching, candidates, check_overlap, harmonise
from grexkit.genetics.panel import Panel
from grexkit.genetics.scoring import ScoreMatrix
from grexkit.genetics.variants import VARIANT, variant_labels
from grexkit.genetics.weights import LINEAR, QUADRATIC, Weights
from grexkit.runtime.account import Account
from grexkit.runtime.arrays import Floats
from grexkit.runtime.errors import InputError

NO_VARIANTS = "none of its variants is in the genotypes"
NO_CHROMOSOME = "its chromosome is not in the genotypes"
_TERM = ["model", "term"]


@dataclass(frozen=True)
class Alignment:
    """Models that are ready to be scored.

    Attributes
    ----------
    models
        The weights' own columns, with ``start`` and ``end`` moved to the genotypes' build, and: ``n_linear``,
        ``n_quadratic`` and ``n_joint``, the variants found for each term and for either; ``n_model_variants``;
        ``variance_kept``, the share of the linear term's variance that they carry, LD aside; ``position``; and
        ``covered``, false for a model on chromosomes that the genotypes lack.
    entries
        ``model term row weight entry swapped fill``, where the weight is for the allele that the genotypes count.
        ``entry`` is its place in the model's ``covariance``, and null for one that only completes the count of a
        reference allele.
    offsets
        The constant of each model and term, shape (models, 2).
    variants
        Every variant of the weights, with the variant that it matched and how, or why not. The columns ``row`` and
        ``swapped`` are for joins, not for users.
    """

    models: pl.DataFrame
    entries: pl.DataFrame
    offsets: Floats
    variants: pl.DataFrame

    def matrix(self, terms: Sequence[int] = (LINEAR,)) -> ScoreMatrix:
        """The scores of some terms: score ``model * len(terms) + k`` is the model's ``terms[k]``."""
        entries = self.entries.filter(pl.col("term").is_in(terms)).sort("row", *_TERM)
        place = pl.col("term").replace_strict(list(terms), list(range(len(terms))), return_dtype=pl.Int64)
        columns = entries.select(pl.col("model") * len(terms) + place, "row", "weight", "fill")
        score, row, weight, fill = (column.to_numpy() for column in columns)
        return ScoreMatrix(score, row, weight, fill, self.offsets[:, list(terms)].ravel())


def align(
    weights: Sequence[Weights],
    cohorts: Sequence[Panel],
    matching: Matching,
    account: Account,
    unusable: Sequence[int] = (),
    reason: str = "nobody has a call",
) -> list[Alignment]:
    """Harmonise each set of weights with each cohort, and number all their models in a row.

    A variant is used only if every cohort has it, so that a prediction means the same in all of them.
    ``unusable`` are rows of the first cohort that are not to be used, for a ``reason``.
    """
    for cohort in cohorts:
        cohort.prefetch(np.concatenate([candidates(one.entries, cohort.variants) for one in weights]))
    parts: list[list[Alignment]] = [[] for _ in cohorts]
    for one in weights:
        if (variants := one.variants).is_empty():
            raise InputError(f"Every weight in {one.source} is 0. Check the file.")
        all_matches = [harmonise(variants, one.source, cohort, matching, account) for cohort in cohorts]
        for cohort, matches in zip(cohorts, all_matches, strict=True):
            check_overlap(matches, one.source, cohort, matching, account)
        all_matches[0] = _unmatch(all_matches[0], pl.col("row").is_in(unusable), reason)
        shared = pl.select(pl.all_horizontal(matches["row"].is_not_null() for matches in all_matches)).to_series()
        for aligned, cohort, matches in zip(parts, cohorts, all_matches, strict=True):
            matches = _unmatch(matches, ~pl.lit(shared), "not usable in the other cohort")
            aligned.append(_place(one, matches, cohort, matching, account))
    return [_concatenate(aligned) for aligned in parts]


def _unmatch(matches: pl.DataFrame, condition: pl.Expr, reason: str) -> pl.DataFrame:
    is_lost = condition & pl.col("row").is_not_null()
    return matches.with_columns(
        row=pl.when(~is_lost).then("row"), status=pl.when(is_lost).then(pl.lit(reason)).otherwise("status")
    )


def _concatenate(parts: Sequence[Alignment]) -> Alignment:
    firsts = np.cumsum([0, *(len(part.models) for part in parts)])[:-1].tolist()
    return Alignment(
        pl.concat(part.models for part in parts),
        pl.concat(part.entries.with_columns(pl.col("model") + i) for part, i in zip(parts, firsts, strict=True)),
        np.vstack([part.offsets for part in parts]),
        pl.concat(part.variants for part in parts),
    )


def _place(
    weights: Weights, matches: pl.DataFrame, genotypes: Panel, matching: Matching, account: Account
) -> Alignment:
    target = genotypes.source
    entries = weights.entries.with_columns(entry=pl.int_range(pl.len()).over("model")).filter(pl.col("weight") != 0)
    found = genotypes.variants.select(pl.all().gather(matches["row"]))
    matches = matches.with_columns(their_chromosome=found["chromosome"], their_position=found["position"])
    lost = matches.filter(pl.col("row").is_null())
    account.drop("variant", variant_labels(lost), weights.source, f"in {target}: " + lost["status"])
    account.count(f"Variants of {weights.source} found in {target}", len(matches) - len(lost))
    if "X" in matches["their_chromosome"]:
        account.note("On chromosome X a haploid call counts as 0 or 2; pseudoautosomal calls are diploid as given.")

    entries = entries.join(matches.drop("frequency"), on=list(VARIANT), nulls_equal=True, maintain_order="left")
    entries = _keep_best(_drop_repeats(entries, weights, account), weights.models["best_only"].fill_null(False))
    if weights.scale == "sd":
        account.note(f"The weights of {weights.source} are per standard deviation, which is taken from {target}.")
        entries = _per_allele(entries, genotypes)
    sign, frequency = 1 - 2 * pl.col("swapped").cast(pl.Float64), pl.col("frequency")
    fill = 2 * pl.when("swapped").then(1 - frequency).otherwise(frequency)
    used = entries.drop_nulls("row").select(*_TERM, "row", pl.col("weight") * sign, "entry", "swapped", fill=fill)
    models = _describe_models(weights.models, entries, pl.Series(list(genotypes.n_by_chromosome), dtype=pl.String))
    if n_partial := len(models.filter(pl.col("variance_kept") < 0.5, pl.col("n_linear") > 0)):
        account.warn(f"Models of {weights.source} that keep under half of their variance in {target}: {n_partial:,}.")
    offsets = np.zeros((len(weights.models), 2))
    cells = entries["model"].to_numpy(), entries["term"].to_numpy()
    np.add.at(offsets, cells, (entries["weight"] * _constant_dosage(entries, matching)).to_numpy())
    return Alignment(
        models,
        pl.concat([used, _other_alternates(used, genotypes.variants)]),
        offsets,
        matches.select(
            pl.lit(weights.source).alias("weights"),
            *VARIANT,
            genotypes=pl.lit(target),
            match=pl.when(pl.col("row").is_not_null()).then(variant_labels(found)),
            status="status",
            row="row",
            swapped="swapped",
        ),
    )


def _drop_repeats(entries: pl.DataFrame, weights: Weights, account: Account) -> pl.DataFrame:
    """Where a model lists a variant more than once, keep one of identical weights and none of conflicting ones."""
    is_repeat = pl.col("row").is_not_null() & pl.struct(*_TERM, "row").is_duplicated()
    if (repeats := entries.filter(is_repeat)).is_empty():
        return entries
    conflicts = pl.struct("weight", "swapped").n_unique().over(*_TERM, "row") > 1
    repeats = repeats.with_columns(conflicts=conflicts).sort("frequency", "id").unique([*_TERM, "row"], keep="first")
    lost = repeats.filter("conflicts")
    genes = weights.models["gene"].gather(lost["model"])
    account.drop("variant", variant_labels(lost) + " in " + genes, weights.source, "listed with conflicting weights")
    repeats = repeats.with_columns(pl.when(~pl.col("conflicts")).then(pl.col("row", "frequency"))).drop("conflicts")
    return pl.concat([entries.filter(~is_repeat), repeats])


def _other_alternates(used: pl.DataFrame, variants: pl.DataFrame) -> pl.DataFrame:
    """Further entries for weights on a reference allele, whose count is 2 less *every* alternate allele's."""
    site, swapped = ["chromosome", "position", "other_allele"], used.filter("swapped")
    swapped = swapped.hstack(variants[swapped["row"]].select(*site, own="effect_allele")).drop("row")
    nearby = variants.with_row_index("row").filter(pl.col("position").is_in(swapped["position"].implode()))
    alternates = nearby.unique([*site, "effect_allele"], keep="first").select(*site, "effect_allele", "row")
    others = swapped.join(alternates, on=site).filter(pl.col("effect_allele") != pl.col("own"))
    return others.with_columns(entry=None, fill=0 * pl.col("fill")).select(used.columns).cast(used.schema)


def _keep_best(entries: pl.DataFrame, best_only: pl.Series) -> pl.DataFrame:
    """Of a model that uses one variant, keep the strongest that was found, with a weight of 1 or -1."""
    if not best_only.any():
        return entries
    is_choice = best_only.gather(entries["model"])
    ranked = entries.filter(is_choice).sort(pl.col("row").is_null(), -pl.col("weight").abs(), "entry")
    best = ranked.unique("model", keep="first", maintain_order=True).with_columns(pl.col("weight").sign())
    return pl.concat([entries.filter(~is_choice), best])


def _per_allele(entries: pl.DataFrame, panel: Panel) -> pl.DataFrame:
    """Divide weights by their variants' standard deviations. One that was not found is given a typical value."""
    rows = entries["row"].drop_nulls().unique().to_numpy()
    sd = pl.col("row").replace_strict(rows, panel.sds(rows), default=np.sqrt(0.5), return_dtype=pl.Float64)
    return entries.with_columns(pl.when(sd > 0).then(pl.col("weight") / sd).otherwise(0).alias("weight"))


def _constant_dosage(entries: pl.DataFrame, matching: Matching) -> pl.Series:
    """The part of each effect allele's count that is the same in everyone.

    Where the genotypes count the other allele, ``w g = 2 w - w (2 - g)``. A variant that they lack stands at its
    training mean, or at the reference if the user says so.
    """
    matched = pl.col("row").is_not_null()
    dosage = entries.select(pl.when(matched).then(2.0 * pl.col("swapped")).otherwise(2 * pl.col("frequency")))
    constant = dosage.to_series().fill_null(0)
    if matching.absent_as_reference and (reference := matching.reference):
        absent = ((entries["status"] == ABSENT) & entries["position"].is_not_null()).arg_true()
        for index, (chromosome, position, _, *alleles) in zip(
            absent, entries[absent, list(VARIANT)].rows(), strict=True
        ):
            fits = [reference.reads(chromosome, position, allele or "?") for allele in alleles]
            if sum(fits) == 1:
                constant[index] = 2.0 * fits[0]
    return constant


def _describe_models(models: pl.DataFrame, entries: pl.DataFrame, chromosomes: pl.Series) -> pl.DataFrame:
    found, linear = pl.col("row").is_not_null(), pl.col("term") == LINEAR
    variance = pl.col("weight") ** 2 * (pl.col("frequency") * (1 - pl.col("frequency"))).fill_null(0.25)
    found_on = pl.col("their_chromosome").filter(found)
    described = entries.group_by("model").agg(
        n_linear=(found & linear).sum(),
        n_quadratic=(found & (pl.col("term") == QUADRATIC)).sum(),
        n_joint=pl.col("row").drop_nulls().n_unique(),
        n_model_variants=linear.sum(),
        variance_kept=(variance.filter(found & linear).sum() / variance.filter(linear).sum()).round(6).fill_nan(None),
        covered=(found | pl.col("chromosome").is_in(chromosomes.implode()).fill_null(True)).any(),
        found_on=pl.when(found_on.n_unique() == 1).then(found_on.first()),
        middle=pl.col("their_position").median().cast(pl.Int64),
        shift=(pl.col("their_position") - pl.col("position")).median().cast(pl.Int64),
    )
    models = models.with_row_index("model").cast({"model": pl.Int64})
    models = models.join(described, on="model", how="left", maintain_order="left")
    models = models.with_columns(
        pl.col("^n_.*$").fill_null(0).cast(pl.Int64),
        pl.col("covered").fill_null(True),
        pl.col("start", "end") + pl.col("shift").fill_null(0),
        pl.coalesce("chromosome", "found_on"),
    )
    position = pl.when(pl.col("chromosome").is_not_null()).then(pl.coalesce("start", "middle"))
    return models.with_columns(position=position).drop("model", "found_on", "middle", "shift")
