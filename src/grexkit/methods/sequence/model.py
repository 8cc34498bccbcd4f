"""The interface to a sequence model."""

from collections.abc import Callable
from typing import Protocol, TypeAlias, runtime_checkable

from grexkit.genetics.haplotypes import Bases
from grexkit.runtime.arrays import Floats, Ints

OFFICIAL = "EleutherAI/enformer-official-rough"
"""The name of Enformer's published weights."""

Predictor: TypeAlias = Callable[[Bases], Floats]
"""From a haplotype's ``input_length`` bases, as indices into ``ACGTN``, to an array of shape (bins, tracks)."""


@runtime_checkable
class SequenceModel(Protocol):
    """A model that reads ``input_length`` bases and predicts tracks in the ``n_bins`` bins at their centre."""

    @property
    def name(self) -> str:
        """The model and its version. A killed run resumes under the same name, so other weights need another."""

    @property
    def input_length(self) -> int:
        """In bases."""

    @property
    def bin_size(self) -> int:
        """In bases."""

    @property
    def n_bins(self) -> int:
        """How many bins it predicts."""

    @property
    def n_tracks(self) -> int:
        """How many tracks it can predict."""

    def predictor(self, reference: Bases, tracks: Ints) -> Predictor:
        """A function for haplotypes of one window, which is safe to call from several threads.

        They differ from ``reference`` in few bases, so work that they share can be done here, once.
        """
