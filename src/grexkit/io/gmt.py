"""Gene sets in the GMT format: a line per set, with its name, a description and its genes, separated by tabs."""

from collections.abc import Iterable, Mapping
from pathlib import Path


def write_gmt(sets: Mapping[str, Iterable[str]], path: Path, *, description: str) -> None:
    """Write named sets of genes, all with the same description."""
    lines = ("\t".join((name, description, *genes)) + "\n" for name, genes in sets.items())
    path.write_text("".join(lines), encoding="utf-8")
