"""Terms of an ontology, and how alike they are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from grexkit.runtime.arrays import Floats

_WEIGHTS, _OTHER_WEIGHT = {"is_a": 0.8, "part_of": 0.6}, 0.7


@dataclass(frozen=True)
class Ontology:
    """Each term's ``(parent, relation)`` pairs and namespace, and the current ID of each alternative one."""

    parents: Mapping[str, Sequence[tuple[str, str]]]
    namespaces: Mapping[str, str]
    aliases: Mapping[str, str]

    def similarity(self, terms: Sequence[str]) -> Floats:
        """That of Wang et al. (2007): the share of two terms' semantic values that their common ancestors carry."""
        values = [self._semantic_values(term) for term in terms]
        ancestors = sorted({ancestor for own in values for ancestor in own})
        matrix = np.array([[own.get(ancestor, 0) for ancestor in ancestors] for own in values], dtype=float)
        shared, totals = matrix @ (matrix > 0).T, matrix.sum(axis=1)
        return np.asarray((shared + shared.T) / (totals[:, None] + totals))

    def _semantic_values(self, term: str) -> dict[str, float]:
        """For a term and each ancestor, the largest product of weights along a path up to it."""
        values, waiting = {term: 1.0}, [term]
        while waiting:
            child = waiting.pop()
            for parent, relation in self.parents[child]:
                if (value := values[child] * _WEIGHTS.get(relation, _OTHER_WEIGHT)) > values.get(parent, 0):
                    values[parent] = value
                    waiting.append(parent)
        return values
