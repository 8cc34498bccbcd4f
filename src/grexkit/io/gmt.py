"""Gene sets in the GMT format: a line per set, with its name, a description and its genes, separated by tabs."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import polars as pl

from grexkit.io.tables import read_lines, split_lines
from grexkit.runtime.errors import InputError, examples


def write_gmt(sets: Mapping[str, Iterable[str]], path: Path, *, description: str) -> None:
    """Write named sets of genes, all with the same description."""
    lines = ("\t".join((name, description, *genes)) + "\n" for name, genes in sets.items())
    path.write_text("".join(lines), encoding="utf-8")


def read_gmt(path: Path) -> pl.DataFrame:
    """``gene_set description members``. A spreadsheet's commas or semicolons, quotes and empty cells do no harm."""
    lines = read_lines(path).filter(~pl.col("text").str.starts_with("#"))
    separator = next(
        (one for one in "\t;, " if lines["text"].str.count_matches(one, literal=True).sum() >= 2 * len(lines)), None
    )
    if separator is None or lines.is_empty():
        raise InputError(
            f"{path.name} is not in GMT format: each line needs a name, a description and genes, parted by tabs."
        )
    cells = split_lines(lines["text"], separator).list.eval(pl.element().str.strip_chars())
    sets = cells.to_frame("cells").select(
        gene_set=pl.col("cells").list.first(),
        description=pl.col("cells").list.get(1, null_on_oob=True),
        members=pl.col("cells")
        .list.slice(2)
        .list.join(",")
        .str.extract_all(r"[^,;]+")
        .list.eval(pl.element().str.strip_chars())
        .list.filter(pl.element() != "")
        .list.unique(maintain_order=True),
    )
    is_title = (pl.col("members").list.len() > 0).cum_sum() == 0
    sets = sets.filter(~is_title).unique(["gene_set", "members"], maintain_order=True)
    if len(repeats := sets["gene_set"].filter(sets["gene_set"].is_duplicated())):
        raise InputError(f"{path.name} has different sets named {examples(repeats.unique())}. Rename them.")
    _check_descriptions(sets, path)
    return sets


def _check_descriptions(sets: pl.DataFrame, path: Path) -> None:
    """Without a column of descriptions, each set would lose its first gene."""
    described = sets["description"].filter(sets["description"] != sets["gene_set"])
    is_gene = described.is_in(sets["members"].explode().implode()) | described.str.contains(r"^ENS[A-Z]*G\d+")
    if is_gene.sum() > len(sets) / 2:
        raise InputError(
            f"{path.name} has genes ({examples(described.filter(is_gene))}) in its second column, where a GMT file has "
            "descriptions. Insert an empty column after the names; or, if these are descriptions, empty them."
        )
