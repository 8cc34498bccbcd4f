"""PRS-CS's LD panels: a folder with a table of variants and, for each chromosome, an HDF5 file of LD blocks."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from grexkit.genetics.ld_store import LdStore, quantise
from grexkit.genetics.variants import normalise_variants
from grexkit.io.tables import read_table
from grexkit.runtime.arrays import Floats
from grexkit.runtime.errors import InputError

_VARIANTS = "snpinfo_*_hm3"
_ROUNDING = 0.01  # eigenvalues this far below 0 do no harm


def is_prscs_panel(folder: Path) -> bool:
    """Whether a folder has a PRS-CS panel's table of variants."""
    return any(folder.glob(_VARIANTS))


def read_prscs_panel(folder: Path) -> LdStore:
    """Load a panel into memory. The files do not say how many people it is from."""
    table = read_table(min(folder.glob(_VARIANTS)), ("SNP",))
    texts = {"chromosome": "CHR", "id": "SNP", "effect_allele": "A1", "other_allele": "A2"}
    variants = pl.DataFrame({name: table.text(table.require(column)) for name, column in texts.items()})
    variants = variants.with_columns(position=table.integers(table.require("BP")))
    variants = normalise_variants(variants.with_columns(frequency=table.numbers(table.require("MAF"))))

    parts: list[pl.DataFrame] = []
    correlations = []
    for chromosome in variants["chromosome"].unique(maintain_order=True):
        for path in sorted(folder.glob(f"ldblk_*_chr{chromosome}.hdf5"))[:1]:
            for ids, matrix in _blocks(path):
                correlations.append(quantise(matrix[np.triu_indices(len(ids), 1)].clip(-1, 1), np.dtype(np.int16)))
                sizes = {"n_in_window": len(ids), "block": len(parts), "n_stored": np.arange(len(ids))[::-1]}
                parts.append(pl.DataFrame({"id": ids, "ld_score": (matrix**2).sum(axis=1), **sizes}))
    if not parts:
        raise InputError(f"{folder} has no LD blocks. Put the panel's ldblk_*_chr*.hdf5 files beside {table.source}.")
    described = pl.concat(parts).join(variants.unique("id"), on="id", how="left", maintain_order="left")
    if len(unlisted := described.filter(pl.col("position").is_null())["id"]):
        raise InputError(
            f"{unlisted[0]} is in the blocks of {folder} but not in {table.source}. Unpack the panel again."
        )
    described = described.select(*variants.columns, pl.exclude(variants.columns))
    described = described.with_columns(sd=(2 * pl.col("frequency") * (1 - pl.col("frequency"))).sqrt())
    name = folder.resolve().name
    ancestry = name.rpartition("_")[2].upper() if name.count("_") == 2 else None
    return LdStore(name, described, np.concatenate(correlations), None, ancestry)


def _blocks(path: Path) -> Iterator[tuple[list[str], Floats]]:
    import h5py

    try:
        with h5py.File(path, "r") as file:
            for number in range(1, len(file) + 1):
                block = file[f"blk_{number}"]
                if ids := [name.decode() for name in block["snplist"][:]]:
                    yield ids, _semidefinite(np.nan_to_num(block["ldblk"][:].reshape(len(ids), len(ids))))
    except (OSError, KeyError, ValueError) as error:
        raise InputError(f"{path} is truncated or damaged ({error}). Unpack the panel again.") from None


def _semidefinite(matrix: Floats) -> Floats:
    """Raise negative eigenvalues to 0. A Cholesky factorisation says cheaply that there is no need."""
    try:
        np.linalg.cholesky(matrix + _ROUNDING * np.eye(len(matrix)))
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(matrix)
        root = vectors * np.sqrt(values.clip(0))
        root /= np.maximum(np.linalg.norm(root, axis=1, keepdims=True), 1e-9)
        return np.asarray(root @ root.T)
    return matrix
