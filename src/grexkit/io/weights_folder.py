"""Our stored format for weights: Parquet tables and a small manifest. ``docs/formats.md`` specifies it."""

import json
from pathlib import Path

import polars as pl

from grexkit.genetics.weights import ENTRY, MODEL, Weights, conform
from grexkit.runtime.errors import InputError

FORMAT_VERSION = 1
MANIFEST, _MODELS, _ENTRIES, _QTL = FILES = "weights.json", "models.parquet", "weights.parquet", "qtl.parquet"


def write_weights_folder(weights: Weights, folder: Path) -> None:
    """Store weights in an existing folder."""
    weights.models.write_parquet(folder / _MODELS)
    weights.entries.write_parquet(folder / _ENTRIES)
    if weights.qtl is not None:
        weights.qtl.sink_parquet(folder / _QTL)
    manifest = {
        "format": "grexkit-weights",
        "version": FORMAT_VERSION,
    }
    manifest |= {"build": weights.build, "scale": weights.scale, "origin": weights.origin}
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")


def read_weights_folder(folder: Path) -> Weights:
    """Load stored weights."""
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} has no {MANIFEST}. Give the --out folder of grexkit train, or a weights file.")
    try:
        manifest = json.loads((folder / MANIFEST).read_text())
        if manifest["version"] > FORMAT_VERSION:
            raise InputError(f"{folder} was written by a newer grexkit. Upgrade to read it.")
        models, entries = (pl.read_parquet(folder / name, glob=False) for name in (_MODELS, _ENTRIES))
        details = {key: manifest[key] for key in ("build", "scale", "origin")}
        details["qtl"] = pl.scan_parquet(folder.absolute() / _QTL, glob=False) if (folder / _QTL).is_file() else None
        return Weights(folder.resolve().name, conform(models, MODEL), conform(entries, ENTRY), **details)
    except (OSError, ValueError, KeyError, pl.exceptions.PolarsError) as error:
        raise InputError(f"{folder} is truncated or damaged ({error}). Copy the whole folder again.") from None
