"""MAGMA's set tests (de Leeuw et al. 2015), with the correlation between genes taken from their predictions."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import polars as pl
from scipy import linalg, sparse, special

from grexkit.methods.pathways.gene_tests import Block
from grexkit.runtime.arrays import Floats, Ints
from grexkit.stats.linalg import ALIASED, inverse_root, standardise
from grexkit.stats.pvalues import f_log_p

LEAST_EIGENVALUE = 0.05
FEWEST_GENES = 20


class SetTests:
    """Generalised least squares of genes' probit p-values ``Z`` on membership of a set.

    Parameters
    ----------
    n_variants
        Of each gene in the transcriptome. With the number of components, and both their logarithms, it is a covariate.
    """

    def __init__(self, blocks: Sequence[Block], n_variants: Ints) -> None:
        self.genes = np.concatenate([block.genes for block in blocks])
        self._edges = np.cumsum([0, *(len(block.genes) for block in blocks)])
        self._z = gene_z(np.concatenate([block.log_p for block in blocks]))
        self._correlations = [gene_correlation(block) for block in blocks]
        self._whiteners = []
        for correlation in self._correlations:
            values, vectors = linalg.eigh(correlation, driver="evd", check_finite=False)
            kept = values >= LEAST_EIGENVALUE
            self._whiteners.append(np.ascontiguousarray(vectors[:, kept] / np.sqrt(values[kept])))
        sizes = np.array([n_variants[self.genes], np.concatenate([block.rank for block in blocks])], dtype=float)
        covariates = np.vstack([np.ones(len(self.genes)), standardise(np.vstack([sizes, np.log(sizes)])).clip(-5, 5)])
        white = np.hstack(self._whiten(np.vstack([covariates, self._z])))
        self._basis = inverse_root(white[:-1] @ white[:-1].T) @ white[:-1]
        self._residuals = white[-1] - (self._basis @ white[-1]) @ self._basis

    def __call__(self, members: sparse.csr_array) -> pl.DataFrame:
        """``log_p effect se log_p_self`` for sets of ``self.genes``. Both tests are one-sided.

        The competitive test asks whether a set's genes are more associated than the others; the self-contained one,
        whether they are associated at all.
        """
        targets, first = np.vstack([self._basis, self._residuals]).T, 0
        squares, products = np.zeros(members.shape[0]), np.zeros((members.shape[0], targets.shape[1]))
        for white in self._whiten(members.tocsc()):
            squares += np.vecdot(white, white)
            products += white @ targets[first : first + white.shape[1]]
            first += white.shape[1]
        information, df = squares - (products[:, :-1] ** 2).sum(axis=1), len(targets) - len(self._basis) - 1
        information[information <= np.sqrt(ALIASED) * squares] = np.nan
        effect = products[:, -1] / information
        se = np.sqrt(np.maximum(self._residuals @ self._residuals - effect**2 * information, 1e-12) / df / information)
        log_tail = f_log_p((effect / se) ** 2, 1, df) - np.log(2)
        log_p = np.where(effect > 0, log_tail, np.log1p(-np.exp(log_tail)))
        alone = [self._self_contained(genes) for genes in np.split(members.indices, members.indptr[1:-1])]
        return pl.DataFrame(
            {"log_p": log_p, "effect": effect, "se": se, "log_p_self": special.log_ndtr(-np.array(alone))}
        )

    def _whiten(self, rows: Floats | sparse.csc_array) -> list[Floats]:
        spans = map(slice, self._edges[:-1], self._edges[1:])
        return [rows[:, span] @ whitener for span, whitener in zip(spans, self._whiteners, strict=True)]

    def _self_contained(self, genes: Ints) -> float:
        """``a'Z / sqrt(a'Ka)``. The best weights are ``K^-1 1``; a ridge allows for genes with one prediction."""
        genes, correlation = np.sort(genes), np.zeros((len(genes), len(genes)))
        cuts = np.searchsorted(genes, self._edges)
        for block in np.flatnonzero(np.diff(cuts)).tolist():
            own = slice(cuts[block], cuts[block + 1])
            within = genes[own] - self._edges[block]
            correlation[own, own] = self._correlations[block][within[:, None], within]
        weights = np.linalg.solve(correlation + LEAST_EIGENVALUE * np.eye(len(genes)), np.ones(len(genes)))
        return float(weights @ self._z[genes] / np.sqrt(weights @ correlation @ weights))


def gene_z(log_p: Floats) -> Floats:
    """The probit of ``1 - p``, clipped at -3 and at six standard deviations above its mean."""
    z = -special.ndtri_exp(np.minimum(log_p, -1e-15))
    return np.asarray(z.clip(-3, z.mean() + 6 * z.std(ddof=1)))


def gene_correlation(block: Block) -> Floats:
    """The null correlation between genes' ``Z``.

    ``rho`` is exactly that between their partial R^2. The probit shrinks it: the first term below is exact, and the
    second was fitted to simulations.
    """
    assert block.overlaps is not None
    k = block.rank.astype(np.float32)
    spread, linear = (
        np.sqrt(k * (1 - k / block.df)),
        np.array([_linearity(rank) for rank in block.rank.tolist()], np.float32),
    )
    rho = np.clip((block.overlaps - np.outer(k, k / block.df)) / np.outer(spread, spread), -1, 1).astype(np.float32)
    rest = np.sqrt((1 - linear**2) / 2)
    correlation = rho * (np.outer(linear, linear) + np.outer(rest, rest) * rho * (1 + rho))
    np.fill_diagonal(correlation, 1)
    return np.asarray(correlation)


@cache
def _linearity(df: int) -> float:
    """The correlation of a chi-squared variable with its own probit."""
    z, weights = special.roots_hermitenorm(40)
    return float(weights @ (z * special.chdtri(df, special.ndtr(-z))) / weights.sum() / np.sqrt(2 * df))
