"""Find genes in an annotation, however they are named."""

import polars as pl

_PLACE = ("chromosome", "start", "end")


def unversioned(genes: pl.Expr) -> pl.Expr:
    """Ensembl IDs without their versions, and other names as they are."""
    return genes.str.replace(r"^(ENS\w+)\.\d+.*$", "$1")


def look_up(names: pl.Series, annotation: pl.DataFrame) -> pl.DataFrame:
    """For each name, its ``symbol chromosome start end``, or nulls.

    A name is looked for as an ID, then as an Ensembl ID without its version, then as a symbol in any letter case.
    Several rows for one gene are spanned, a pseudoautosomal gene is placed on X, and a name with rows on different
    chromosomes is not placed.
    """
    gene = pl.col("gene")
    ways = [
        (gene, gene),
        (unversioned(gene), unversioned(gene)),
        (gene.str.to_uppercase(), pl.col("symbol").str.to_uppercase()),
    ]
    found = []
    for ours, theirs in ways:
        keyed = annotation.with_columns(key=theirs)
        is_y_copy = pl.col("chromosome").eq_missing("Y") & pl.col("chromosome").eq_missing("X").any().over("key")
        spans = keyed.filter(~is_y_copy).group_by("key")
        spans_table = spans.agg(
            pl.min("symbol", "chromosome", "start"),
            pl.max("end"),
            unique=pl.col("chromosome").drop_nulls().n_unique() < 2,
        )
        keys = names.to_frame("gene").select(key=ours)
        rows = keys.join(spans_table.filter("unique"), on="key", how="left", maintain_order="left")
        found.append(rows.select("symbol", *_PLACE))
    return pl.select(pl.coalesce(rows[name] for rows in found) for name in ("symbol", *_PLACE))
