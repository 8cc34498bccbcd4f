"""Regions of the genome, in BED format."""

from pathlib import Path

import polars as pl

from grexkit.genetics.variants import normalise_chromosome
from grexkit.io.tables import Table, read_lines, split_columns

_NOT_DATA = r"(?i)^(#|track\b|browser\b|chr[a-z]*\s+(chrom)?start\b)"


def read_bed(path: Path, names: tuple[str, ...]) -> Table:
    """The first columns of a BED file, under the names given. A header is skipped."""
    lines = read_lines(path).filter(~pl.col("text").str.contains(_NOT_DATA))
    fields = pl.col("text").str.extract_all(r"\S+").list.head(len(names)).list.join("\t")
    return split_columns(path.name, lines.with_columns(fields), names)


def read_regions(path: Path) -> pl.DataFrame:
    """The columns ``chromosome start end``, 1-based with both ends included."""
    table = read_bed(path, ("chromosome", "start", "end"))
    regions = pl.DataFrame([table.text(0), table.integers(1) + 1, table.integers(2)])
    return regions.with_columns(normalise_chromosome(pl.col("chromosome"))).drop_nulls()
