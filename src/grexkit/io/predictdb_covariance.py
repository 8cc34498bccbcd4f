"""PredictDB's covariance files: ``GENE RSID1 RSID2 VALUE``, for the variants within each model."""

import gzip
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from grexkit.genetics.pair_panel import PairPanel
from grexkit.genetics.variants import VARIANT, normalise_variants
from grexkit.runtime.errors import InputError, examples

_COLUMNS = {"GENE": pl.Categorical(), "RSID1": pl.String(), "RSID2": pl.String(), "VALUE": pl.Float64()}
_VAR_ID = r"^(?:chr)?\w+?_\d+_(?<other_allele>[A-Z]+)_(?<effect_allele>[A-Z]+)(?:_b\d+)?$"


def read_covariances(path: Path, model_variants: pl.DataFrame) -> PairPanel:
    """Read LD for the variants of the models that the file was made for.

    The file names no alleles. An ID such as ``chr1_500_A_G_b38`` counts its second allele, and an rsID the models'
    effect allele. Programs write these files, by the million rows, so they are parsed by their fixed layout.
    """
    pairs = _read_pairs(path)
    keys = pairs.filter(pl.col("RSID1") == pl.col("RSID2"))["RSID1"].unique(maintain_order=True)
    if (variances := pairs.filter(pl.col("RSID1") == pl.col("RSID2"))["VALUE"]).is_empty() or (variances < 0).any():
        raise InputError(f"{path.name} gives no variances, or negative ones. Download it again.")
    variants = _identify(keys, model_variants.select(*VARIANT).unique())
    if variants.is_empty():
        raise InputError(
            f"{path.name} names none of the models' variants: it has {examples(keys)} and they have "
            f"{examples(model_variants['id'])}. Give the covariance file that came with the models."
        )
    rows = pl.col("RSID1", "RSID2").cast(pl.Enum(variants["key"]), strict=False).to_physical().cast(pl.Int32)
    first, second, values = (column.to_numpy() for column in pairs.select(rows, "VALUE").drop_nulls())
    return PairPanel(path.name, variants.drop("key"), first, second, values)


def _read_pairs(path: Path) -> pl.DataFrame:
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            header = file.readline()
        if header.upper().split() != list(_COLUMNS):
            raise InputError(
                f"{path.name} is not LD. Give genotypes, a folder from grexkit ld, or a PredictDB covariance file "
                f"with the header {' '.join(_COLUMNS)}."
            )
        options = {"separator": header[len("GENE")], "null_values": "NA", "quote_char": None, "glob": False}
        pairs = pl.read_csv(path, schema=_COLUMNS, columns=[1, 2, 3], **options)  # type: ignore[arg-type]
    except (OSError, EOFError, ValueError, pl.exceptions.PolarsError) as error:
        raise InputError(f"{path} cannot be read ({str(error).splitlines()[0]}). Download it again.") from None
    return pairs.filter(pl.col("VALUE").is_finite())


def _identify(keys: pl.Series, model_variants: pl.DataFrame) -> pl.DataFrame:
    """The variant that each key stands for, with the models' rsID where the key is a position."""
    listed = keys.to_frame("key").with_columns(pl.col("key").str.extract_groups(_VAR_ID).struct.unnest(), id="key")
    placed = normalise_variants(listed.drop_nulls("effect_allele"))
    site = ["chromosome", "position", "effect_allele", "other_allele"]
    names = model_variants.sort("id").unique(site, keep="first").rename({"id": "rsid"})
    placed = placed.join(names, on=site, how="left", maintain_order="left").with_columns(id=pl.coalesce("rsid", "id"))
    unambiguous = model_variants.unique("id", keep="none")
    named = listed.filter(pl.col("effect_allele").is_null()).select("key", "id").join(unambiguous, on="id")
    return pl.concat(part.select(*VARIANT, "key") for part in (placed, named))


def write_covariances(genes: Iterable[pl.DataFrame], path: Path) -> None:
    """Write tables of ``GENE RSID1 RSID2 VALUE`` as one compressed file."""
    with gzip.GzipFile(path, "wb", compresslevel=3, mtime=0) as file:
        for number, pairs in enumerate(genes):
            file.write(pairs.write_csv(separator=" ", include_header=number == 0).encode())
