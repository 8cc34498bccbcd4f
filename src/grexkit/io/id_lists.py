"""Lists of people and of variants, as PLINK's ``--keep`` and ``--extract`` take them, with or without a header."""

from pathlib import Path

import polars as pl

from grexkit.genetics.people import People
from grexkit.io.people_tables import IID, people_of
from grexkit.io.tables import Table, read_lines, read_table, simplify
from grexkit.runtime.errors import InputError

VARIANT_ID = ("rsid", "SNP", "variant_id", "ID")

_CELL = r'[^\s,;"]+'


def read_people_list(path: Path) -> People:
    """Read a table with IID, or lines that hold an IID, or an FID and an IID."""
    cells = _cells(path)
    if (table := _with_header(path, cells, IID)) is not None:
        return people_of(table)
    names = ["IID"] if cells.list.len().min() == 1 else ["FID", "IID"]
    return People(path.name, pl.DataFrame({name: cells.list.get(i) for i, name in enumerate(names)}))


def read_labels(path: Path) -> Table:
    """Read a table with IID and labels, or lines that hold an IID and a label, perhaps after an FID."""
    cells = _cells(path)
    if (table := _with_header(path, cells, IID)) is not None:
        return table
    if cells.list.len().unique().to_list() not in ([2], [3]):
        raise InputError(f"{path.name} has no column IID, nor just an ID and a label on each line. Add a header.")
    return Table.from_frame(path.name, pl.DataFrame({"IID": cells.list.get(-2), "label": cells.list.get(-1)}))


def read_variant_list(path: Path) -> pl.Series:
    """Read a table with a column of variant IDs, or an ID a line."""
    lines = read_lines(path)["text"]
    table = _with_header(path, lines.head(20).str.extract_all(_CELL), VARIANT_ID)
    return lines.str.extract(f"({_CELL})") if table is None else table.text(table.require(*VARIANT_ID))


def _cells(path: Path) -> pl.Series:
    return read_lines(path)["text"].str.extract_all(_CELL)


def _with_header(path: Path, cells: pl.Series, keys: tuple[str, ...]) -> Table | None:
    """The file as a table, if one of its first lines names a key."""
    wanted, top = set(map(simplify, keys)), cells.head(20).to_list()
    header = next((number for number, row in enumerate(top) if wanted & set(map(simplify, row))), None)
    if header is None:
        return None
    if len(top[header]) > 1:
        return read_table(path, keys)
    only = _cells(path).slice(header + 1).list.first()
    return Table.from_frame(path.name, pl.DataFrame({top[header][0]: only}))
