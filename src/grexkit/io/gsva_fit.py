"""Our stored format for a cohort's distributions of expression. ``docs/formats.md`` specifies it."""

from pathlib import Path

import numpy as np
import polars as pl

from grexkit.runtime.errors import InputError

FORMAT_VERSION = 1
FILE = "fit.parquet"

_VERSION_KEY = "grexkit-gsva-fit"


def write_gsva_fit(table: pl.DataFrame, folder: Path) -> None:
    """Store ``gene levels counts``."""
    table.write_parquet(folder / FILE, metadata={_VERSION_KEY: str(FORMAT_VERSION)})


def read_gsva_fit(path: Path) -> pl.DataFrame:
    """Load the table, from its file or its folder."""
    path = path / FILE if path.is_dir() else path
    try:
        if int(pl.read_parquet_metadata(path)[_VERSION_KEY]) > FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer grexkit. Upgrade to read it.")
        table = pl.read_parquet(path, columns=["gene", "levels", "counts"], glob=False)
        if not np.array_equal(table["levels"].list.len(), table["counts"].list.len()):
            raise ValueError
    except (OSError, KeyError, ValueError, pl.exceptions.PolarsError):
        raise InputError(f"{path} is not a whole GSVA fit. Give the --out folder of grexkit gsva --save-fit.") from None
    return table
