"""Frequency, missingness and Hardy-Weinberg filters over a whole set of genotypes."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from grexkit.genetics.genotypes import Genotypes, blocks_of, centred_squares, summarise
from grexkit.genetics.qc import hardy_weinberg_p
from grexkit.genetics.variants import is_autosomal
from grexkit.runtime.arrays import Floats, Ints
from grexkit.runtime.tasks import run_tasks

PASSED = "ok"

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Filters:
    """PLINK's ``--maf``, ``--geno`` and ``--hwe``. A variant exactly at a limit passes.

    ``r2`` is MaCH's imputation quality: the dosages' variance, over that of calls in equilibrium. Hard calls have none.
    """

    maf: float
    geno: float
    hwe: float
    r2: float = 0

    def apply(self, genotypes: Genotypes, rows: Ints, threads: int) -> pl.DataFrame:
        """``frequency missing hwe_p r2 status`` of some variants. Only autosomes are tested for equilibrium."""
        blocks = [rows[block] for block in blocks_of(len(rows), len(genotypes.people.ids))]
        measured = np.hstack(list(run_tasks(partial(_measure, genotypes), blocks, threads=threads, label="Variants")))
        measured[2, ~is_autosomal(genotypes.variants[rows])] = np.nan
        frequency, missing = pl.col("frequency"), pl.col("missing")
        minor = pl.min_horizontal(frequency, 1 - frequency)
        status = (
            pl.when((missing > self.geno + _ROUNDING) | (missing == 1))
            .then(pl.lit(f"over {self.geno:.3g} of its calls are missing"))
            .when(minor == 0)
            .then(pl.lit("it does not vary"))
            .when(minor < self.maf - _ROUNDING)
            .then(pl.lit(f"its minor allele frequency is below {self.maf:.3g}"))
            .when(pl.col("r2") < self.r2)
            .then(pl.lit(f"its imputation r2 is below {self.r2:.3g}"))
            .when(pl.col("hwe_p") < self.hwe)
            .then(pl.lit(f"its Hardy-Weinberg p-value is below {self.hwe:.3g}"))
            .otherwise(pl.lit(PASSED))
        )
        table = pl.DataFrame(measured.T, ["frequency", "missing", "hwe_p", "r2"], orient="row").fill_nan(None)
        return table.with_columns(status=status)


def missing_by_person(genotypes: Genotypes, rows: Ints, threads: int) -> Floats:
    """The share of some variants at which each person has no call."""
    blocks = [rows[block] for block in blocks_of(len(rows), len(genotypes.people.ids))]
    counts = run_tasks(partial(_count_missing, genotypes), blocks, threads=threads, label="People")
    return np.asarray(sum(counts) / len(rows))


def _measure(genotypes: Genotypes, rows: Ints) -> Floats:
    dosages = genotypes.read(rows)
    means, n_missing = summarise(dosages)
    missing = n_missing / dosages.shape[1]
    expected = (dosages.shape[1] - n_missing) * means * (1 - means / 2)
    r2 = np.full(len(rows), np.nan)
    if dosages.dtype.kind == "f":
        is_imputed = (dosages != dosages.round()).any(axis=1) & (expected > 0)
        np.divide(centred_squares(dosages, means), expected, out=r2, where=is_imputed)
    return np.array([np.where(missing < 1, means / 2, np.nan), missing, hardy_weinberg_p(dosages), r2.clip(0, 1)])


def _count_missing(genotypes: Genotypes, rows: Ints) -> Ints:
    return np.asarray((genotypes.read(rows) < 0).sum(axis=0, dtype=np.int32))
