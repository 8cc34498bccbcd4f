"""The one reader of GWAS summary statistics, a batch of rows at a time."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple, TypeAlias

import numpy as np
import polars as pl

from grexkit.genetics.variants import normalise_chromosome, normalise_variants, variant_labels
from grexkit.io.sumstats_columns import Layout, is_neale_layout, recognise
from grexkit.io.tables import Table, as_numbers
from grexkit.runtime.account import Account
from grexkit.runtime.errors import InputError
from grexkit.stats.pvalues import normal_score

Wanted: TypeAlias = Callable[[pl.Series, pl.Series], pl.Series]

_TEXT = ("chromosome", "id", "site", "effect_allele", "other_allele", "test")
_NOT_FINITE = [sign + word for sign in ("", "-") for word in ("inf", "Inf", "INF", "Infinity", "nan", "NaN")]
_SAMPLE, _ENOUGH_TO_JUDGE = 20_000, 20  # rows from which to check the statistics against each other
N_EXAMPLES = 5  # rows of each batch that are kept although unwanted, for messages to show
_VCF_FIELDS = ("ES", "SE", "LP", "EZ", "AF", "SS", "NC")


class Batch(NamedTuple):
    """Usable rows, with the columns of a variant and ``z beta se log_p frequency n n_effective is_odds_ratio line``.

    ``z`` is finite. ``n_skipped`` counts, by chromosome, the rows that were not wanted and so not looked at.
    """

    rows: pl.DataFrame
    n_skipped: Mapping[str | None, int]


def read_sumstats(
    tables: Iterable[Table], overrides: Mapping[str, str], account: Account, wanted: Wanted | None = None
) -> Iterator[Batch]:
    """Standardise the batches of one file, and account for the rows that cannot be used.

    Parameters
    ----------
    wanted
        Says, from their IDs and positions, which rows are needed. Most of the others are skipped without parsing.
    """
    batches = map(_expand_vcf, tables)
    first = next(batches)
    layout = recognise(first, overrides)
    read_as = ", ".join(f"{meaning} = {first.names[column]}" for meaning, column in layout.columns.items())
    for note in (f"Columns of {first.source}: {read_as}.", *layout.notes):
        account.note(note)
    for warning in layout.warnings:
        account.warn(warning)
    sample = _parse(first.take(np.arange(0, len(first), 1 + len(first) // _SAMPLE)), layout)
    rule = _choose_z(sample, layout, first, account)
    if sample.select((rule.z().abs() < 1).mean().fill_null(1) < 0.05).item():
        account.warn(f"{first.source} seems to hold only associated variants, which biases TWAS and heritability.")
    for whole in chain([first], batches):
        table, n_skipped = _skip_unwanted(whole, layout, wanted)
        rows = _parse(table, layout)
        rows = rows.with_columns(z=rule.z()).with_columns(se=rule.se())
        problem = rows.select(_problem()).to_series()
        lost = rows.filter(problem.is_not_null())
        account.drop("variant", variant_labels(lost), table.source, problem.drop_nulls())
        yield Batch(rows.filter(problem.is_null()).drop("test", "given_z", "z_from_p"), n_skipped)


def _skip_unwanted(table: Table, layout: Layout, wanted: Wanted | None) -> tuple[Table, dict[str | None, int]]:
    columns = layout.columns
    if wanted is None or not {"chromosome", "position"} <= columns.keys():
        return table, {}
    positions = table.integers(columns["position"])
    ids = _plain_ids(table.text(columns["id"])) if "id" in columns else positions.cast(pl.String).clear(len(table))
    is_kept = wanted(ids, positions) | positions.is_null() | (pl.int_range(len(table), eager=True) < N_EXAMPLES)
    counts = table.text(columns["chromosome"]).filter(~is_kept).alias("name").value_counts()
    counts = counts.group_by(normalise_chromosome(pl.col("name"))).agg(pl.sum("count"))
    return table.take(is_kept.arg_true().to_numpy()), dict(counts.rows())


def _plain_ids(ids: pl.Series) -> pl.Series:
    """The first rsID of ``rs1,rs2``, as FinnGen lists them, or of ``rs1:A:G``."""
    return ids.str.replace(r"^(rs\d+)[,:].*", "$1") if ids.str.contains_any([",", ":"]).any() else ids


@dataclass(frozen=True)
class _ZRule:
    """Take z as given, else as beta over its error, else from the p-value; less the sources that proved unsound."""

    trusts_z: bool = True
    trusts_se: bool = True

    def z(self) -> pl.Expr:
        sources = [pl.col("given_z")] * self.trusts_z + [pl.col("beta") / pl.col("se")] * self.trusts_se
        return pl.coalesce(pl.when(source.is_finite()).then(source) for source in (*sources, pl.col("z_from_p")))

    def se(self) -> pl.Expr:
        implied = (pl.col("beta") / pl.col("z")).abs()
        return pl.coalesce(
            pl.when(self.trusts_se).then("se"), pl.when(implied.is_finite() & (implied > 0)).then(implied)
        )


def _choose_z(rows: pl.DataFrame, layout: Layout, table: Table, account: Account) -> _ZRule:
    """Check a sample's statistics against each other."""
    name, rule = {meaning: table.names[column] for meaning, column in layout.columns.items()}, _ZRule()
    beta = rows["beta"].drop_nulls().to_numpy()
    is_unchecked = "beta" in name and "beta" not in layout.named_by_user and len(beta) >= 3
    if is_unchecked and 0 < beta.min() < 1 < beta.max() and 0.8 < np.median(beta) < 1.25:
        raise InputError(
            f"{table.source}: {name['beta']} is always positive and centres on 1, like an odds ratio. If it is one, "
            f"add --columns odds_ratio={name['beta']}; if it is not, add --columns beta={name['beta']}."
        )

    def share(condition: pl.Expr) -> float:
        return float(rows.select(condition.mean()).item() or 0)

    def disagree(first: pl.Expr, second: pl.Expr) -> bool:
        return len(rows) >= _ENOUGH_TO_JUDGE and share((first - second).abs() > 0.2 + 0.2 * second.abs()) > 0.2

    given, ratio, from_p = pl.col("given_z"), pl.col("beta") / pl.col("se"), pl.col("z_from_p")
    if disagree(ratio, from_p):
        account.warn(f"In {table.source}, {name['se']} disagrees with the p-values, and is not used.")
        rule = replace(rule, trusts_se=False)
    if share(given * pl.col("beta") < 0) > 0.001 or disagree(given, ratio if rule.trusts_se else from_p):
        account.warn(f"In {table.source}, {name['z']} often disagrees with the effect and its error, and is not used.")
        rule = replace(rule, trusts_z=False)
    has_only_z = len(beta) == 0 and "z" not in layout.named_by_user and rows["given_z"].count() >= _ENOUGH_TO_JUDGE
    if has_only_z and share(given < 0) == 0 and share(given < 1) > 0.05:
        raise InputError(
            f"{table.source}: {name['z']} is never negative, so it seems to have no sign. Name the column of effects "
            f"with --columns beta=NAME; or, if every effect allele does raise the trait, add --columns z={name['z']}."
        )
    return rule


def _parse(table: Table, layout: Layout) -> pl.DataFrame:
    columns = layout.columns

    def numbers(meaning: str) -> pl.Series:
        if meaning not in columns:
            return pl.Series(dtype=pl.Float64).clear(len(table))
        text = table.text(columns[meaning])
        return table.numbers(columns[meaning], text.set(text.is_in(_NOT_FINITE), ""))

    rows = pl.DataFrame({meaning: table.words(columns[meaning]) for meaning in _TEXT if meaning in columns})
    rows = rows.with_columns(**{meaning: pl.lit(None, pl.String) for meaning in _TEXT if meaning not in columns})
    rows = _name_variants(rows, table, layout)

    odds_ratio, frequency = numbers("odds_ratio"), numbers("frequency")
    if (odds_ratio < 0).any():
        name = table.names[columns["odds_ratio"]]
        raise InputError(
            f"{table.source}: {name} has negative values. If it is a logarithm, add --columns beta={name}."
        )
    beta, log_p = (
        numbers("beta").fill_null(odds_ratio.log()),
        _log_p(table, layout, numbers("p"), numbers("neg_log10_p")),
    )
    cases, controls = numbers("cases"), numbers("controls").fill_null(numbers("n") - numbers("cases"))
    if layout.case_counts:
        cases, controls = cases.fill_null(layout.case_counts[0]), controls.fill_null(layout.case_counts[1])
    given_z, se = numbers("z"), numbers("se")
    return rows.with_columns(
        beta=pl.when(beta.is_finite()).then(beta),
        se=pl.when(se > 0).then(se),
        log_p=log_p,
        frequency=pl.when(frequency.is_between(0, 1)).then(frequency),
        n=pl.coalesce(numbers("n"), cases + controls),
        n_effective=pl.coalesce(
            numbers("n_effective"), 2 * numbers("half_n_effective"), 4 / (1 / cases + 1 / controls)
        ),
        is_odds_ratio=odds_ratio.is_not_null(),
        given_z=given_z,
        line=table.rows["line"],
        z_from_p=beta.fill_null(given_z).sign() * pl.Series(normal_score(log_p.to_numpy())).fill_nan(None),
    )


def _name_variants(rows: pl.DataFrame, table: Table, layout: Layout) -> pl.DataFrame:
    """Normalise the variants, taking what other columns lack from ``site`` and from REF and ALT."""
    if "position" in layout.columns:
        rows = rows.with_columns(position=table.integers(layout.columns["position"]))
    if layout.either_allele:
        ref, alt = (table.words(column).str.to_uppercase() for column in layout.either_allele)
        rows = rows.with_columns(
            other_allele=pl.when(pl.col("effect_allele").str.to_uppercase() == ref).then(alt).otherwise(ref)
        )
    if is_neale_layout(table):
        parts = pl.col("site").str.split(":").list
        rows = rows.with_columns(
            other_allele=parts.get(2, null_on_oob=True), effect_allele=parts.get(3, null_on_oob=True)
        )
    name, site = pl.lit(_plain_ids(rows["id"])), pl.col("site")
    name = (
        pl.when(site.str.contains(r"^rs\d+$") & ~name.str.starts_with("rs"))
        .then(site)
        .otherwise(pl.coalesce(name, site))
    )
    rows = normalise_variants(
        rows.with_columns(
            name=name, id=pl.when(site.str.starts_with("rs")).then("id").otherwise(pl.coalesce(site, "id"))
        )
    )
    return rows.with_columns(id="name").drop("name", "site")


def _log_p(table: Table, layout: Layout, p: pl.Series, neg_log10_p: pl.Series) -> pl.Series:
    """From the log column if there is one, and else from the p-value's text, where ``1e-400`` is not yet 0."""
    log_p = p.log()
    if ((p < 0) | (p > 1.0001)).any():
        name = table.names[layout.columns["p"]]
        raise InputError(
            f"{table.source}: {name} has values outside 0 to 1. If it is a logarithm, add --columns neg_log10_p={name}."
        )
    if len(tiny := (p < 1e-300).arg_true()):
        parts = table.text(layout.columns["p"]).gather(tiny).str.to_lowercase().str.split_exact("e", 1).struct.unnest()
        log_p = log_p.scatter(tiny, as_numbers(parts[:, 0]).log() + math.log(10) * as_numbers(parts[:, 1]))
    log_p = (neg_log10_p.abs() * -math.log(10)).fill_null(log_p)
    return log_p.set(log_p.is_infinite(), None).clip(upper_bound=0)


def _problem() -> pl.Expr:
    """Why a row cannot be used, or null."""
    return (
        pl.when(~pl.col("test").str.to_uppercase().is_in(["ADD", "ADDITIVE"]))
        .then(pl.lit("it is not the additive test"))
        .when(pl.col("effect_allele").is_null() | (pl.col("effect_allele") == pl.col("other_allele")))
        .then(pl.lit("it has no effect allele"))
        .when(pl.col("effect_allele").str.contains(",", literal=True))
        .then(pl.lit("it has several effect alleles"))
        .when(pl.col("id").is_null() & (pl.col("position").is_null() | pl.col("chromosome").is_null()))
        .then(pl.lit("it has neither an ID nor a position"))
        .when(pl.col("z").is_null())
        .then(pl.lit("it has no usable effect, standard error or p-value"))
    )


def _expand_vcf(table: Table) -> Table:
    """Give each field of a GWAS-VCF's study a column of its own. Other tables pass through."""
    if table.names[7:9] != ["INFO", "FORMAT"]:
        return table
    if len(table.names) != 10 or not table.text(8).str.contains(r"\b(ES|EZ)\b").any():
        raise InputError(f"{table.source} is a VCF, but not a GWAS-VCF of one study with the field ES. Extract one.")
    cells = pl.DataFrame({"keys": table.text(8), "values": table.text(9)}).select(pl.all().str.split(":"))
    places = {name: pl.col("keys").list.eval(pl.element().index_of(name)).list.first() for name in _VCF_FIELDS}
    fields = cells.select(
        pl.col("values").list.get(place, null_on_oob=True).fill_null("").alias(name) for name, place in places.items()
    )
    rows = table.rows.with_columns(pl.concat_list(pl.col("cells").list.head(5), *fields).alias("cells"))
    return Table(table.source, [*table.names[:5], *_VCF_FIELDS], rows)
