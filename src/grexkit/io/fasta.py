"""Reference genomes in FASTA format, plain or compressed with bgzip."""

from pathlib import Path

import polars as pl
import pyfaidx

from grexkit.genetics.variants import normalise_chromosome
from grexkit.runtime.errors import InputError


class Fasta:
    """An indexed reference genome, whose chromosomes answer to their normalised names."""

    def __init__(self, path: Path) -> None:
        try:
            self._file = pyfaidx.Fasta(path, as_raw=True, sequence_always_upper=True)
        except (OSError, ImportError, pyfaidx.FastaIndexingError, pyfaidx.UnsupportedCompressionFormat) as error:
            raise InputError(f"{path} cannot be read ({error}). Give a plain FASTA file with its .fai.") from None
        records = pl.DataFrame({"record": list(self._file.keys())})
        self._records = dict(records.select(normalise_chromosome(pl.col("record")).alias("name"), "record").rows())
        self._source = path.name

    def reads(self, chromosome: str, position: int, allele: str) -> bool:
        """Whether the sequence from a 1-based position onwards starts with an allele."""
        if chromosome not in self._records:
            raise InputError(f"{self._source} has no chromosome {chromosome}. Give the whole reference genome.")
        return bool(self._file[self._records[chromosome]][position - 1 : position - 1 + len(allele)] == allele)
