"""BGEN genotypes, read as dosages."""

import sqlite3
from functools import partial
from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np
import polars as pl
from bgen import BgenReader
from bgen.reader import BgenVar

from grexkit.genetics.genotypes import MISSING, Dosages, take_people
from grexkit.genetics.people import People
from grexkit.genetics.variants import split_alternates
from grexkit.io.handles import PerThread, open_read_only
from grexkit.io.tables import read_table
from grexkit.runtime.arrays import Floats, Ints
from grexkit.runtime.errors import InputError

_SITE = ["chromosome", "position", "id", "other_allele", "effect_allele"]


class BgenGenotypes:
    """Genotypes in a ``.bgen`` file. The effect allele is the second listed, whichever is the reference.

    People are named by the ``.sample`` file of the same name, or else by the file itself.
    """

    def __init__(self, path: Path) -> None:
        self._readers = PerThread(partial(BgenReader, path.absolute(), delay_parsing=True))
        try:
            sites = _list_sites(path)
            if not sites:
                raise InputError(f"{path.name} holds no variants. Check how it was made.")
            self.people = People(path.name, _read_ids(path, self._readers.get()))
            self.variants, self._sites, self._alleles = split_alternates(pl.DataFrame(sites, _SITE, orient="row"))
        except (ValueError, IndexError, sqlite3.Error) as error:
            raise _damaged(path.name, error) from None
        self.read(np.array([len(self.variants) - 1]))  # a truncated file fails here, not hours later

    def prefetch(self, variants: Ints) -> None:
        """Do nothing: the file has random access."""

    def read(self, variants: Ints, people: Ints | None = None) -> Dosages:
        """Read some rows, for some people or for all."""
        reader = self._readers.get()
        dosages = np.empty((len(variants), len(self.people.ids)), dtype=np.float32)
        try:
            for row, variant in zip(dosages, variants, strict=True):
                np.fmax(_dosage(reader[self._sites[variant]], self._alleles[variant]), MISSING, out=row)
        except (ValueError, IndexError) as error:
            raise _damaged(self.people.source, error) from None
        return take_people(dosages, people)


def _list_sites(path: Path) -> list[tuple[str, int, str, str, str]]:
    """The sites in file order, from the ``.bgi`` index if that lists all their alleles."""
    if (index := Path(f"{path}.bgi")).exists():
        with open_read_only(index) as database:
            if database.execute("SELECT max(number_of_alleles) FROM Variant").fetchone() == (2,):
                query = "SELECT chromosome, position, rsid, allele1, allele2 FROM Variant ORDER BY file_start_position"
                return database.execute(query).fetchall()
    sites = BgenReader(path, delay_parsing=True)  # its own reader, since one that reaches the end cannot seek back
    return [(site.chrom, site.pos, site.rsid, site.alleles[0], ",".join(site.alleles[1:])) for site in sites]


def _dosage(site: BgenVar, allele: int) -> Floats:
    """The expected count of an allele, on a diploid scale; NaN where missing."""
    n_alleles, ploidy = len(site.alleles), site.ploidy
    if n_alleles == 2 and ploidy.min() == 2:
        return site.alt_dosage
    probabilities = site.probabilities
    haploid = 2 * probabilities[:, allele]
    if ploidy.max() == 1:
        return np.asarray(haploid)
    if site.is_phased:
        diploid = probabilities[:, allele::n_alleles].sum(axis=1)
    else:  # genotypes are stored in the order 0/0, 0/1, 1/1, 0/2, ...
        genotypes = sorted(combinations_with_replacement(range(n_alleles), 2), key=lambda pair: pair[::-1])
        diploid = probabilities @ np.array([pair.count(allele) for pair in genotypes], dtype=np.float32)
    return np.where(ploidy == 1, haploid, diploid)


def _read_ids(path: Path, reader: BgenReader) -> pl.DataFrame:
    sample_file, n_people = path.with_suffix(".sample"), reader.header.nsamples
    if not sample_file.exists():
        if not reader.header.has_sample_ids:
            raise InputError(f"{path.name} does not name its people. Put their list beside it as {sample_file.name}.")
        return pl.DataFrame({"IID": reader.samples})
    table = read_table(sample_file, ("ID_1", "ID_2", "ID"))
    columns = {"FID": 0, "IID": 1} if table.find("ID_2") == 1 else {"IID": 0}
    ids = pl.DataFrame({name: table.text(column) for name, column in columns.items()})
    ids = ids.slice(1) if set(ids.row(0)) == {"0"} else ids  # the row of column types
    if len(ids) != n_people:
        raise InputError(
            f"{sample_file.name} lists {len(ids):,} people, but {path.name} holds {n_people:,}. "
            "Use the sample file that came with it."
        )
    own = reader.samples if reader.header.has_sample_ids else []
    if own != ids["IID"].to_list() and sorted(own) == ids["IID"].sort().to_list():
        raise InputError(f"{sample_file.name} lists the people of {path.name} in another order. Remove or replace it.")
    return ids


def _damaged(name: str, error: Exception) -> InputError:
    return InputError(f"{name} is truncated or is not a BGEN file ({error}). Copy it again.")
