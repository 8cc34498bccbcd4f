"""Read weights of any format."""

from pathlib import Path

from grexkit.genetics.weights import Weights
from grexkit.io import predictdb, weights_table
from grexkit.io.tables import bare_name, read_table
from grexkit.io.weights_folder import FILES, read_weights_folder


def read_weights(path: Path) -> Weights:
    """Read a folder from ``train``, a PredictDB file, a PGS Catalog file or a plain table."""
    if path.is_dir() or path.name in FILES:
        return read_weights_folder(path if path.is_dir() else path.parent)
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(predictdb.SIGNATURE)) == predictdb.SIGNATURE:
                return predictdb.read_predictdb(path)
    return weights_table.weights_from_table(read_table(path, weights_table.KEYS), bare_name(path))
