"""Clumping: take the most significant variant left as an index, and drop the variants in LD with it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np
import polars as pl

from grexkit.genetics.genotypes import Genotypes
from grexkit.genetics.panel import GenotypePanel, Panel
from grexkit.genetics.people import shuffled_ranks
from grexkit.genetics.planes import Planes, cross_table, haplotype_r2, read_planes
from grexkit.genetics.variants import by_chromosome
from grexkit.runtime.arrays import Floats, Ints, kernel
from grexkit.runtime.tasks import run_tasks

MOST_CALLS = 2**33
"""Of a chromosome, held at three bits each. Beyond that, LD is from a random sample of the people."""

SquaredCorrelations: TypeAlias = Callable[[int, Ints], Floats]


@dataclass(frozen=True)
class Clumping:
    """Variants within ``reach`` bases of an index, and with r^2 of at least ``r2``, are dropped."""

    reach: int
    r2: float

    def indices(self, panel: Panel, rows: Ints, log_p: Floats, threads: int) -> Ints:
        """For each of some variants in order along the genome, the place among them of its index variant."""
        parts = by_chromosome(panel.variants[rows])
        tasks = [(rows[part], log_p[part]) for part in parts]
        done = run_tasks(partial(self._clump, panel), tasks, threads=threads, label="Clumping")
        return np.concatenate([part.start + found for part, found in zip(parts, done, strict=True)])

    def windows(self, positions: pl.Series) -> tuple[Ints, Ints]:
        """The first and the end of the variants within reach of each, on one chromosome."""
        at = positions.to_numpy()
        return np.searchsorted(at, at - self.reach), np.searchsorted(at, at + self.reach, side="right")

    def _clump(self, panel: Panel, task: tuple[Ints, Floats]) -> Ints:
        rows, log_p = task
        r2, (firsts, ends) = squared_correlations(panel, rows), self.windows(panel.variants["position"].gather(rows))
        index = np.full(len(rows), -1)
        for j in np.argsort(log_p, kind="stable").tolist():
            if index[j] < 0:
                index[j] = j
                free = firsts[j] + np.flatnonzero(index[firsts[j] : ends[j]] < 0)
                index[free[r2(j, free) >= self.r2]] = j
        return index


def squared_correlations(panel: Panel, rows: Ints) -> SquaredCorrelations:
    """r^2 of one of some variants with others of them: between haplotypes, as in PLINK, if there are genotypes."""
    if isinstance(panel, GenotypePanel):
        return partial(_between_haplotypes, _planes(panel.genotypes, rows))
    return lambda j, others: np.nan_to_num(panel.correlation(rows[j : j + 1], rows[others])[0] ** 2)


def _planes(genotypes: Genotypes, rows: Ints) -> Planes:
    ranks = shuffled_ranks(genotypes.people.ids, seed=0)
    return read_planes(genotypes, rows, np.flatnonzero(ranks < MOST_CALLS // len(rows)))


@kernel
def _between_haplotypes(planes: Planes, j: int, others: Ints) -> Floats:
    r2, table = np.empty(len(others)), np.empty((3, 3))
    for k in range(len(others)):
        cross_table(planes[j], planes[others[k]], table)
        r2[k] = haplotype_r2(table)
    return r2
