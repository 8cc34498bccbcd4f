"""Personal sequences: a reference with each person's single-nucleotide variants written onto it.

Without indels, the reference's coordinates hold for everyone. Spans are 0-based and half-open, and a sequence is an
array of indices into :data:`BASES`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from grexkit.genetics.people import People
from grexkit.runtime.arrays import Ints, Mask

BASES = "ACGTN"
Bases: TypeAlias = NDArray[np.uint8]

_CODES = np.full(256, BASES.index("N"), dtype=np.uint8)
_CODES[list(b"ACGT")] = range(4)


def encode(text: str) -> Bases:
    """Any letter but A, C, G and T is N."""
    return _CODES[np.frombuffer(text.upper().encode("ascii", "replace"), dtype=np.uint8)]


class Span(NamedTuple):
    """A stretch of a chromosome, which may run past either end."""

    chromosome: str
    start: int
    end: int


class Calls(NamedTuple):
    """Biallelic variants with both of each person's alleles.

    Attributes
    ----------
    alleles
        Shape (variants, people, 2): 1 for the effect allele, 0 for any other, and negative if missing.
    unphased
        Shape (variants, people): the heterozygous calls whose order means nothing.
    """

    variants: pl.DataFrame
    alleles: NDArray[np.int8]
    unphased: Mask

    @classmethod
    def joined(cls, parts: Sequence["Calls"]) -> "Calls":
        """The variants of several, of the same people."""
        variants, alleles, unphased = zip(*parts, strict=True)
        return cls(pl.concat(variants), np.concatenate(alleles), np.concatenate(unphased))

    def take(self, rows: Mask | Ints) -> "Calls":
        """Keep some variants."""
        rows = np.arange(len(self.alleles))[rows]
        return Calls(self.variants[rows], self.alleles[rows], self.unphased[rows])

    @property
    def is_snv(self) -> Mask:
        """Whether each variant is a change of one base."""
        is_base = pl.col("effect_allele", "other_allele").is_in(list(BASES[:4])).fill_null(False)
        return self.variants.select(pl.all_horizontal(is_base)).to_series().to_numpy()

    def codes(self, column: str) -> Bases:
        """An allele of each variant, all of which change one base."""
        return encode("".join(self.variants[column]))


class CallSource(Protocol):
    """A file of genotypes that can be read by position."""

    @property
    def people(self) -> People:
        """Who is in it."""

    @property
    def knows_reference(self) -> bool:
        """Whether each variant's other allele is meant to be the reference's."""

    def read(self, span: Span) -> Calls:
        """The variants that start within a span."""


@dataclass(frozen=True)
class Haplotypes:
    """Everyone's two copies of a span.

    Attributes
    ----------
    sites
        Where any differs from ``reference``, counted from the span's start.
    bases
        Shape (people, 2, sites).
    """

    reference: Bases
    sites: Ints
    bases: Bases

    @classmethod
    def of(cls, calls: Calls, reference: Bases, start: int) -> "Haplotypes":
        """From single-nucleotide variants that have the reference's base as one allele. A missing call is that base."""
        places = calls.variants["position"].to_numpy() - 1 - start
        sites, columns = np.unique(places, return_inverse=True)
        bases = np.tile(reference[sites], (calls.alleles.shape[1], 2, 1))
        effect, other = calls.codes("effect_allele"), calls.codes("other_allele")
        for j in np.argsort(effect, kind="stable").tolist():  # so that clashing records are settled alike in any order
            is_swapped = effect[j] == reference[places[j]]
            bases[:, :, columns[j]][calls.alleles[j] == int(not is_swapped)] = other[j] if is_swapped else effect[j]
        varies = (bases != reference[sites]).any(axis=(0, 1))
        return cls(reference, sites[varies], bases[:, :, varies])

    def within(self, start: int, end: int) -> "Haplotypes":
        """A part of the span."""
        inside = (start <= self.sites) & (self.sites < end)
        return Haplotypes(self.reference[start:end], self.sites[inside] - start, self.bases[:, :, inside])

    def distinct(self) -> tuple[Bases, Ints]:
        """The different haplotypes' bases, in an order that depends on nothing else, and which two each person has."""
        flat = self.bases.reshape(2 * len(self.bases), -1)
        bases, numbers = np.unique(np.pad(flat, ((0, 0), (0, 1))), axis=0, return_inverse=True)
        return bases[:, :-1], numbers.reshape(-1, 2)

    def sequence(self, bases: Bases) -> Bases:
        """The whole of a haplotype that has these bases at the sites."""
        sequence = self.reference.copy()
        sequence[self.sites] = bases
        return sequence

    @property
    def genotypes(self) -> NDArray[np.int8]:
        """Shape (people, sites): how many of a person's two bases differ from the reference."""
        return np.asarray((self.bases != self.reference[self.sites]).sum(axis=1, dtype=np.int8))
