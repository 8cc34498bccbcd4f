"""Colocalise the genes of the loci with the GWAS, from QTL files or from the statistics that ``train`` kept."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from grexkit.genetics.evidence import Evidence
from grexkit.genetics.genes import unversioned
from grexkit.genetics.harmonise import Matching, harmonise
from grexkit.genetics.panel import Panel
from grexkit.genetics.sumstats import Sumstats
from grexkit.genetics.variants import VARIANT, variant_labels
from grexkit.genetics.weights import Weights
from grexkit.io.qtl import GENE, qtl_from_tables
from grexkit.io.tables import bare_name, read_table_in_batches
from grexkit.methods.finemap.coloc import LOG_ODDS_SD, QUANTITATIVE_SD, colocalise
from grexkit.runtime.account import Account
from grexkit.runtime.errors import examples
from grexkit.workflows.inputs import TableInput, load_table, require

FEWEST_VARIANTS = 20
_SCHEMA = pl.Schema(
    {
        "key": pl.String(),
        "tissue": pl.String(),
        "coloc_variants": pl.Int64(),
        **{f"coloc_h{k}": pl.Float64() for k in range(5)},
    }
)


def load_qtl(
    sources: Sequence[TableInput], weights: Sequence[Weights], genes: pl.DataFrame, account: Account
) -> Iterator[pl.DataFrame]:
    """The statistics of some ``key tissue`` pairs, a tissue at a time. A file replaces its tissue's stored ones."""
    tissues, keys = pl.concat(one.models["tissue"] for one in weights).unique().sort(), genes["key"].unique()
    replaced = set()
    for source in sources:
        path = Path("the QTL statistics" if isinstance(source, pl.DataFrame) else source)
        named = (
            sorted((name for name in tissues if name.lower() in bare_name(path).lower()), key=len)
            if len(tissues) > 1
            else tissues.to_list()
        )
        require(
            bool(named), f"{path.name} is not named after a tissue of the weights ({examples(tissues)}). Rename it."
        )
        is_text = not isinstance(source, pl.DataFrame) and path.suffix.lower() != ".parquet"
        tables = read_table_in_batches(path, GENE, account) if is_text else [load_table(source, "QTL statistics", GENE)]
        found = qtl_from_tables(tables, keys, account)
        if found.is_empty() and len(keys):
            account.warn(f"{path.name} has none of the genes of the loci ({examples(keys.sort())}).")
        replaced.add(named[-1])
        yield found.with_columns(tissue=pl.lit(named[-1]))
    for one in weights:
        if one.qtl is not None and one.models["tissue"][0] not in replaced:
            own = one.qtl.with_columns(unversioned(pl.col("gene"))).filter(pl.col("gene").is_in(keys.implode()))
            yield own.collect().with_columns(tissue=pl.lit(one.models["tissue"][0]))


def colocalise_genes(
    qtl: Iterator[pl.DataFrame], gwas: Sumstats, evidence: Evidence, panel: Panel, matching: Matching, account: Account
) -> pl.DataFrame:
    """``key tissue coloc_variants coloc_h0 … coloc_h4``, on the variants that both have."""
    is_binary, parts = gwas.is_case_control or gwas.has_odds_ratios, [pl.DataFrame(schema=_SCHEMA)]
    for table in filter(len, qtl):
        n_genes = table["gene"].n_unique()
        variants = table.select(*VARIANT).unique(maintain_order=True).with_columns(frequency=pl.lit(None, pl.Float64))
        matches = (
            harmonise(variants, "the QTL statistics", panel, matching, account)
            .select(*VARIANT, "row")
            .drop_nulls("row")
        )
        table = (
            table.join(matches, on=list(VARIANT), nulls_equal=True)
            .unique(["gene", "row"], keep="none")
            .sort("gene", "row")
        )
        rows, places = np.unique(table["row"].to_numpy(), return_inverse=True)
        information = panel.sds(rows)[places] ** 2
        z, se, n = (getattr(evidence, name)[table["row"]] for name in ("z", "se", "n"))
        of_trait = (
            LOG_ODDS_SD**2 * np.where(np.isnan(se), n * information / 4, se**-2.0)
            if is_binary
            else QUANTITATIVE_SD**2 * n * information
        )
        of_gene = QUANTITATIVE_SD**2 * pl.coalesce(pl.col("se") ** -2.0, pl.col("n") * information)
        table = table.select("gene", "tissue", first=z, second="z", of_trait=of_trait, of_gene=of_gene).fill_nan(None)
        if table["of_trait"].count() == 0 < table["first"].count():
            account.note(f"Colocalisation is left out, since {gwas.source} has no sample size. Add --n.")
        found = [
            (*key, len(own), *colocalise(own["first", "second"].to_numpy().T, own["of_trait", "of_gene"].to_numpy().T))
            for key, own in table.drop_nulls().group_by("gene", "tissue", maintain_order=True)
            if len(own) >= FEWEST_VARIANTS
        ]
        if len(found) < n_genes / 2:
            account.warn(
                f"Only {len(found):,} of {n_genes:,} genes share {FEWEST_VARIANTS} variants between their QTL "
                f"statistics ({examples(variant_labels(variants.head(3)))}), {panel.source} and {gwas.source}. "
                "Check the genome builds."
            )
        parts.append(pl.DataFrame(found, _SCHEMA, orient="row"))
    return pl.concat(parts).unique(["key", "tissue"], keep="first", maintain_order=True)
