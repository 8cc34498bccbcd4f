"""PredictDB models: SQLite files with the tables ``weights`` and ``extra``."""

import re
import sqlite3
from pathlib import Path

import polars as pl

from grexkit.genetics.variants import normalise_variants
from grexkit.genetics.weights import Weights
from grexkit.io.handles import open_read_only
from grexkit.runtime.errors import InputError

SIGNATURE = b"SQLite format 3\0"
_AFFIXES = r"^(mashr_|en_|TW_|gtex_v\d+_)|(_0\.5|_imputed_europeans.*)$"


def read_predictdb(path: Path) -> Weights:
    """Read the models of one tissue, which is named after the file. Positions come from ``varID``, if it has one."""
    try:
        with open_read_only(path) as database:
            weights, extra = _read(database, "weights"), _read(database, "extra")
        rows = weights.select(
            pl.col("gene").cast(pl.String),
            pl.col("weight").cast(pl.Float64),
            id=pl.col("varid" if "varid" in weights.columns else "rsid"),
            effect_allele="eff_allele",
            other_allele="ref_allele",
        )
        build = "GRCh38" if rows["id"].cast(pl.String).str.ends_with("_b38").any() else None
        rows = normalise_variants(rows).with_columns(id=pl.coalesce(weights["rsid"].cast(pl.String), "id"))
        r2 = pl.col("^pred.perf.r2$").cast(pl.Float64, strict=False).alias("cv_r2")
        phi = pl.col("^phi$").cast(pl.Float64, strict=False)
        genes = extra.select(pl.col("gene").cast(pl.String), pl.col("^genename$").alias("symbol"), r2, phi).unique(
            "gene"
        )
    except (sqlite3.Error, pl.exceptions.PolarsError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{path.name} is truncated or is not a PredictDB file ({cause}). Download it again.") from None
    if rows.is_empty() or not rows["weight"].is_finite().fill_null(False).all():
        raise InputError(f"{path.name} has missing weights. Download it again, or remove those rows.")
    rows = rows.join(genes, on="gene", how="left", maintain_order="left")
    return Weights.from_rows(path.name, rows.with_columns(tissue=pl.lit(re.sub(_AFFIXES, "", path.stem))), build)


def _read(database: sqlite3.Connection, table: str) -> pl.DataFrame:
    cursor = database.execute(f"SELECT * FROM {table}")
    names = [column[0].lower() for column in cursor.description]
    return pl.DataFrame(cursor.fetchall(), names, orient="row", infer_schema_length=None)
