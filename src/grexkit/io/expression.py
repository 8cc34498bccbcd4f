"""Measured expression or protein levels."""

from typing import NamedTuple

import numpy as np
import polars as pl

from grexkit.genetics.people import People
from grexkit.io.genes import CHROMOSOME, GENE, is_bed, locate
from grexkit.io.people_tables import IID, people_of
from grexkit.io.tables import Table, simplify
from grexkit.runtime.arrays import Floats
from grexkit.runtime.errors import InputError, examples

_ONLY_OF_PEOPLE = tuple(name for name in IID if not name.startswith("ID"))
KEYS = (*CHROMOSOME, *GENE, *_ONLY_OF_PEOPLE)
_DESCRIPTIONS = ("strand", "gid", "pid", "groupid", "description", "symbol", "genename", "length")


class Expression(NamedTuple):
    """``values`` has shape (genes, people), NaN where not measured; ``genes`` has positions if the file does."""

    genes: pl.DataFrame
    people: People
    values: Floats


def expression_from_frame(source: str, frame: pl.DataFrame) -> Expression:
    """Take a table of ``IID`` and numbers as it is."""
    ids, levels = frame.select("^[FI]ID$"), frame.drop("^[FI]ID$").cast(pl.Float64)
    if np.isinf(values := levels.to_numpy().T).any():
        raise InputError(f"{source} has infinite values. Correct them, or make them missing.")
    return Expression(
        pl.DataFrame({"gene": levels.columns}, {"gene": pl.String}), People(source, ids.cast(pl.String)), values
    )


def expression_from_table(table: Table) -> Expression:
    """Read a BED layout, a gene-by-person matrix, or a person-by-gene table with a column such as ``IID``."""
    if table.find(*_ONLY_OF_PEOPLE) is not None:
        ids = {table.find("FID"), table.find(*_ONLY_OF_PEOPLE)}
        columns = [column for column, name in enumerate(table.names) if name and column not in ids]
        genes = pl.DataFrame({"gene": [table.names[column] for column in columns]}, {"gene": pl.String})
        expression = Expression(genes, people_of(table), table.matrix(columns).T)
    else:
        first = 4 if is_bed(table) else 1
        names = table.text(first - 1).alias("gene")
        genes = locate(table, names, None, 0, 1, 2, zero_based=True) if is_bed(table) else names.to_frame()
        while first < len(table.names) - 1 and simplify(table.names[first]) in _DESCRIPTIONS:
            first += 1
        expression = Expression(
            genes,
            People(table.source, pl.DataFrame({"IID": table.names[first:]})),
            table.matrix(range(first, len(table.names))),
        )
    if len(repeats := genes["gene"].filter(genes["gene"].is_duplicated()).unique(maintain_order=True)):
        raise InputError(f"{table.source} lists {examples(repeats)} more than once. Give each feature its own ID.")
    return expression
