"""Gene positions, from GTF, BED or a table."""

import re
from pathlib import Path

import polars as pl

from grexkit.genetics.variants import normalise_chromosome
from grexkit.io.regions import read_bed
from grexkit.io.tables import Table, read_lines, read_table, simplify, split_columns
from grexkit.runtime.errors import InputError

GENE = (
    "gene",
    "gene_id",
    "phenotype_id",
    "targetid",
    "feature",
    "protein",
    "assay",
    "ensembl",
    "ensembl_id",
    "id",
    "name",
)
CHROMOSOME = ("chromosome", "chr", "chrom", "seqname", "chromosome_name")
_GTF = ("chromosome", "source", "type", "start", "end", "score", "strand", "frame", "attributes")


def read_genes(path: Path) -> pl.DataFrame:
    """The columns ``gene symbol chromosome start end``, 1-based with both ends included; null where unknown."""
    if re.search(r"\.gtf(\.gz)?$", path.name, re.IGNORECASE):
        table = split_columns(path.name, read_lines(path).filter(pl.col("text").str.contains("\tgene\t")), _GTF)
        attributes = table.text(8)
        gene, symbol = (attributes.str.extract(f'\\b{key} "([^"]+)"') for key in ("gene_id", "gene_name"))
        return locate(table, gene, symbol, 0, 3, 4, zero_based=False)
    if re.search(r"\.bed(\.gz)?$", path.name, re.IGNORECASE):
        table = read_bed(path, ("chromosome", "start", "end", "gene"))
        return locate(table, table.text(3), None, 0, 1, 2, zero_based=True)
    return genes_from_table(read_table(path, CHROMOSOME))


def genes_from_table(table: Table) -> pl.DataFrame:
    """As :func:`read_genes`, from a table with a header."""
    symbol = table.find("symbol", "gene_name", "hgnc_symbol")
    gene = symbol if symbol is not None and table.find(*GENE) is None else table.require(*GENE)
    start, end = table.require("start", "gene_start", "start_position"), table.require("end", "stop", "gene_end")
    symbols = None if symbol is None else table.words(symbol)
    return locate(table, table.text(gene), symbols, table.require(*CHROMOSOME), start, end, zero_based=False)


def locate(
    table: Table,
    genes: pl.Series,
    symbols: pl.Series | None,
    chromosome: int,
    start: int,
    end: int,
    *,
    zero_based: bool,
) -> pl.DataFrame:
    """Take the positions of genes from three columns. Ends that are given in the gene's direction are put in order."""
    if genes.count() == 0:
        raise InputError(f"{table.source} lists no genes. Check its format.")
    columns = {"gene": genes, "chromosome": table.words(chromosome), "start": table.integers(start)}
    rows = pl.DataFrame(columns | {"end": table.integers(end)}).with_columns(pl.col("start") + zero_based)
    complete = pl.all_horizontal(pl.col("chromosome", "start", "end").is_not_null())
    return rows.select(
        "gene",
        symbol=pl.lit(symbols, pl.String),
        chromosome=pl.when(complete).then(normalise_chromosome(pl.col("chromosome"))),
        start=pl.when(complete).then(pl.min_horizontal("start", "end")),
        end=pl.when(complete).then(pl.max_horizontal("start", "end")),
    )


def is_bed(table: Table) -> bool:
    """Whether a table starts with the columns chromosome, start and end."""
    return len(table.names) > 4 and simplify(table.names[0]) in map(simplify, CHROMOSOME)
