"""QTL summary statistics: a GWAS's columns and one for the gene, or tensorQTL's and GTEx's layout."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import polars as pl

from grexkit.genetics.genes import unversioned
from grexkit.genetics.weights import QTL, conform
from grexkit.io.sumstats import read_sumstats
from grexkit.io.tables import Table
from grexkit.runtime.account import Account

GENE = ("gene", "gene_id", "phenotype_id", "molecular_trait_id")


def qtl_from_tables(tables: Iterable[Table], genes: pl.Series, account: Account) -> pl.DataFrame:
    """The columns of :data:`~grexkit.genetics.weights.QTL`, for some genes, whose names have no version."""
    parts = [pl.DataFrame(schema=QTL)]
    for table in map(_with_alleles, tables):
        names = table.rows.select("line", gene=table.text(table.require(*GENE))).with_columns(
            unversioned(pl.col("gene"))
        )
        if len(wanted := names["gene"].is_in(genes.implode()).arg_true()):
            parts += [
                conform(rows.join(names, on="line"), QTL) for rows in _rows(table.take(wanted.to_numpy()), account)
            ]
    return pl.concat(parts)


def _rows(table: Table, account: Account) -> Iterator[pl.DataFrame]:
    return (batch.rows for batch in read_sumstats([table], {}, account))


def _with_alleles(table: Table) -> Table:
    """TensorQTL names a variant like ``chr1_500_A_G_b38``, and gives the slope for the second allele."""
    if table.find("slope") is None or table.find("effect_allele", "alt", "a1") is not None:
        return table
    alleles = table.text(table.require("variant_id")).str.extract_groups(r"\d[_:]([A-Z]+)[_:]([A-Z]+)").struct.unnest()
    rows = table.rows.with_columns(cells=pl.concat_list("cells", *(column.fill_null("") for column in alleles)))
    return replace(table, names=[*table.names, "other_allele", "effect_allele"], rows=rows)
