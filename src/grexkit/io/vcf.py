"""VCF and BCF genotypes: dosages where a record has ``DS``, and calls otherwise."""

import gzip
import os
import tempfile
import threading
import weakref
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import cyvcf2
import numpy as np
import polars as pl

from grexkit.genetics.genotypes import MISSING, Dosages, take_people
from grexkit.genetics.people import People
from grexkit.genetics.variants import split_alternates
from grexkit.runtime.arrays import Ints, Mask, kernel
from grexkit.runtime.errors import InputError
from grexkit.runtime.progress import advance

_SITE = ["chromosome", "position", "id", "other_allele", "effect_allele"]
_SLASH, _BAR, _DOT = b"/|."
_BGZF_START = b"\x1f\x8b\x08\x04"
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")  # SAM specification, 4.1.2


class VcfGenotypes:
    """Genotypes in a VCF or BCF file, which needs no index. The effect allele is ALT.

    Decoding is slow and sequential, so the rows that were announced are decoded in one pass into a temporary file,
    at one byte a call or four a dosage, and read from there.
    """

    def __init__(self, path: Path) -> None:
        check_ending(path)
        self._path = path.absolute()
        self.people = People(path.name, pl.DataFrame({"IID": open_vcf(path).samples}, {"IID": pl.String}))
        sites = [(r.CHROM, r.POS, r.ID, r.REF, ",".join(r.ALT)) for r in records(path, samples=[])]
        if not sites or self.people.ids.is_empty():
            raise InputError(f"{path.name} holds no {'people' if sites else 'variants'}. Give a file with genotypes.")
        table = pl.DataFrame(sites, _SITE, schema_overrides={"id": pl.String}, orient="row")
        self.variants, self._sites, self._alleles = split_alternates(table)

        self._wanted = np.zeros(len(self.variants), dtype=bool)
        self._start_decoding()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_lock", "_decoded")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start_decoding()

    def _start_decoding(self) -> None:
        self._offsets = np.zeros(len(self.variants), dtype=np.int64)
        self._item_sizes = np.zeros(len(self.variants), dtype=np.int8)  # 0 until decoded
        self._lock = threading.Lock()
        self._decoded = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as this object)
        weakref.finalize(self, self._decoded.close)

    def prefetch(self, variants: Ints) -> None:
        """Announce rows, to be decoded with the next that is read."""
        self._wanted[variants] = True

    def read(self, variants: Ints, people: Ints | None = None) -> Dosages:
        """Read some rows, for some people or for all."""
        with self._lock:
            if not self._item_sizes[variants].all():
                self.prefetch(variants)
                self._decode(np.flatnonzero(self._wanted & (self._item_sizes == 0)))
        sizes, n_people = self._item_sizes[variants].tolist(), len(self.people.ids)
        dtypes = {1: np.int8, 4: np.float32}
        dosages: Dosages = np.empty((len(variants), n_people), dtypes[max(sizes, default=1)])
        for row, size, offset in zip(dosages, sizes, self._offsets[variants], strict=True):
            row[:] = np.frombuffer(os.pread(self._decoded.fileno(), size * n_people, offset), dtypes[size])
        return take_people(dosages, people)

    def _decode(self, variants: Ints) -> None:
        for done, (variant, dosages) in enumerate(self._decoded_rows(variants), start=1):
            self._offsets[variant], self._item_sizes[variant] = self._decoded.tell(), dosages.itemsize
            self._decoded.write(dosages.tobytes())
            advance(f"Reading {self._path.name}", done, len(variants))
        self._decoded.flush()

    def _decoded_rows(self, variants: Ints) -> Iterator[tuple[int, Dosages]]:
        """Plain calls straight from the text, for as long as the lines are that simple; the rest through htslib."""
        n_plain = 0
        for variant, line in self._pick(_text_lines(self._path), variants):
            calls = np.empty(len(self.people.ids), dtype=np.int8)
            cells = np.frombuffer(line.rstrip().partition(b"\tGT\t")[2], dtype=np.uint8)
            if len(cells) != 4 * len(calls) - 1 or not _count_plain(cells, ord("0") + self._alleles[variant], calls):
                break
            n_plain += 1
            yield variant, calls
        for variant, record in self._pick(records(self._path), variants[n_plain:]):
            yield variant, _dosages(record, self._alleles[variant], self.people)

    def _pick(self, listed: Iterator[Any], variants: Ints) -> Iterator[tuple[int, Any]]:
        """Pair each of some ascending variants with its record."""
        record, at = None, -1
        for variant in variants.tolist():
            if ahead := int(self._sites[variant]) - at:
                record, at = next(islice(listed, ahead - 1, None), None), at + ahead
            if record is None:
                return
            yield variant, record


def _dosages(record: Any, allele: int, people: People) -> Dosages:
    fields, n_people, site = record.FORMAT, len(people.ids), f"{people.source}, {record.CHROM}:{record.POS}"
    if "GT" not in fields and "DS" not in fields:
        raise InputError(f"{site}: the record has neither GT nor DS, or is cut short. Check the file.")
    calls, haploid = np.full(n_people, MISSING, dtype=np.int8), np.zeros(n_people, dtype=bool)
    if "GT" in fields:
        _count(record.genotype.array(), allele, calls, haploid)
    if "DS" not in fields or not record.ALT:
        return calls
    given = record.format("DS")
    if given.dtype.kind != "f" or given.shape[1] < allele:
        raise InputError(f"{site}: DS must be declared in the header as Float, with a value per ALT allele.")
    dosages = np.where(np.isnan(given[:, allele - 1]), np.nan, given[:, allele - 1])  # htslib's NaN signals
    # A haploid dosage runs from 0 to 1 and rounds to its call, unless the tool that wrote it has doubled it already.
    if haploid.any() and not np.any(dosages[haploid] > 0.501 + calls[haploid] / 4):
        dosages = dosages * (1 + haploid)
    if np.any((dosages < 0) | (dosages > 2.01)):
        raise InputError(f"{site}: a dosage lies outside 0 to 2. Check the DS field.")
    return np.where(np.isnan(dosages), calls, dosages).astype(np.float32)


@kernel
def _count(alleles: Ints, allele: int, calls: Dosages, haploid: Mask) -> None:
    """Rows of ``alleles`` hold allele numbers, -1 if missing and -2 for padding, and then a phase flag."""
    for i in range(len(alleles)):
        first = alleles[i, 0]
        haploid[i] = first >= 0 and (alleles.shape[1] == 2 or alleles[i, 1] == -2)
        second = first if haploid[i] else alleles[i, 1]
        calls[i] = MISSING if first < 0 or second < 0 else np.int8(first == allele) + np.int8(second == allele)


@kernel
def _count_plain(cells: Ints, allele: int, calls: Dosages) -> bool:
    """Read cells that are all like ``0/1``, with one character an allele. Returns whether they were."""
    is_plain = True
    for i in range(len(calls)):
        first, between, second = cells[4 * i], cells[4 * i + 1], cells[4 * i + 2]
        is_plain &= (between == _SLASH) | (between == _BAR)
        calls[i] = MISSING if first == _DOT or second == _DOT else np.int8(first == allele) + np.int8(second == allele)
    return is_plain


def _text_lines(path: Path) -> Iterator[bytes]:
    """The lines of a VCF's records. A BCF gives none."""
    if not path.name.lower().endswith(".bcf"):
        with path.open("rb") as file:
            lines = gzip.open(file) if file.peek(2).startswith(_BGZF_START[:2]) else file  # noqa: SIM115
            yield from (line for line in lines if not line.startswith(b"#"))


def open_vcf(path: Path, **options: Any) -> Any:
    """Open a file with cyvcf2, quietly."""
    cyvcf2.cyvcf2.set_htslib_log_level(0)
    try:
        return cyvcf2.VCF(str(path.resolve()), **options)
    except Exception as error:  # noqa: BLE001 (cyvcf2 raises plain Exception)
        raise InputError(f"{path.name} is not a readable VCF or BCF file ({error}). Check its header.") from None


def records(path: Path, region: str | None = None, **options: Any) -> Iterator[Any]:
    """All of a file's records or, if it has an index, those of a region."""
    file = open_vcf(path, **options)
    try:
        yield from file if region is None else file(region)
    except Exception as error:  # noqa: BLE001 (cyvcf2 raises plain Exception)
        raise InputError(f"{path.name} is truncated or has a broken record ({error}). Copy it again.") from None
    finally:
        file.close()


def check_ending(path: Path) -> None:
    """Refuse a file that was cut short, which htslib may read without complaint."""
    with path.open("rb") as file:
        start = file.read(4)
        file.seek(max(path.stat().st_size - len(_BGZF_END), 0))
        end = file.read()
    if (start == _BGZF_START and end != _BGZF_END) or (start.startswith(b"##") and not end.endswith(b"\n")):
        raise InputError(f"{path.name} is truncated: its end is missing. Copy or download it again.")
