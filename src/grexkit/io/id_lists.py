"""Lists of people and of variants, as PLINK's ``--keep`` and ``--extract`` take them, with or without a header."""

from pathlib import Path

import polars as pl

from grexkit.genetics.filters import PASSED
from grexkit.genetics.people import People
from grexkit.io.people_tables import IID, people_of
from grexkit.io.tables import Table, as_table, read_rows, read_table, simplify
from grexkit.runtime.errors import InputError

VARIANT_ID = ("rsid", "SNP", "variant_id", "ID")

_COMMENT = r"^#([^FI]|$)"
_TOP = 20


def read_people_list(path: Path) -> People:
    """Read a table with IID, or lines that hold an IID, or an FID and an IID and perhaps more."""
    table, has_header = _read_list(path, IID)
    if has_header:
        return people_of(all_passed(table))
    names = ["IID"] if len(table.names) == 1 else ["FID", "IID"]
    return People(path.name, pl.DataFrame({name: table.text(i) for i, name in enumerate(names)}))


def read_labels(path: Path) -> Table:
    """Read a table with IID and labels, or lines that hold an IID and a label, perhaps after an FID."""
    table, has_header = _read_list(path, IID)
    if has_header:
        return table
    if len(table.names) not in (2, 3):
        raise InputError(f"{path.name} has no column IID, nor just an ID and a label on each line. Add a header.")
    return Table(path.name, ["FID", "IID", "label"][-len(table.names) :], table.rows)


def read_variant_list(path: Path) -> pl.Series:
    """Read a table with a column of variant IDs, or an ID a line."""
    table, has_header = _read_list(path, VARIANT_ID)
    return all_passed(table).text(table.require(*VARIANT_ID) if has_header else 0)


def all_passed(table: Table) -> Table:
    """Refuse, as a list, a table of ``qc`` that has those who failed too."""
    if {"missing", "status"} <= set(table.names) and (table.text(table.require("status")) != PASSED).any():
        raise InputError(
            f"{table.source} also lists what failed QC. Give keep.txt or extract.txt, or in Python keep or extract."
        )
    return table


def _read_list(path: Path, keys: tuple[str, ...]) -> tuple[Table, bool]:
    """The file as a table, and whether one of its first lines names a key."""
    rows, wanted = read_rows(path, _COMMENT), set(map(simplify, keys))
    top = rows["cells"].head(_TOP).to_list()
    if not top:
        raise InputError(f"{path.name} lists nothing. Check that it was written whole.")
    if len(top) == 1 and len(top[0]) > 2:
        rows = rows.explode("cells").with_columns(pl.concat_list("cells"))
    elif top[0] == ["", "x"]:  # R's write.csv of a vector
        rows = rows.slice(1).with_columns(pl.col("cells").list.tail(1))
    width = len(rows["cells"][-1])
    for number, row in enumerate(top):
        if width == 1 and simplify("".join(row)) in wanted:
            return as_table(path.name, rows.slice(number + 1), ["".join(row)]), True
        if width > 1 and len(row) > 1 and not wanted.isdisjoint(map(simplify, row)):
            return read_table(path, keys), True
    has_title = len(rows) > 2 and len(rows["cells"][0]) != width
    return as_table(path.name, rows.slice(has_title), [f"column {k + 1}" for k in range(width)]), False
