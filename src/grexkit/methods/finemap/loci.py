"""Cut the genome into regions around its peaks, and fine-map one."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from grexkit.genetics.panel import Panel
from grexkit.methods.finemap.conditional import select_jointly
from grexkit.methods.finemap.genes import joint_correlation
from grexkit.methods.finemap.susie import fit_enough_effects
from grexkit.runtime.arrays import Floats, Ints, Mask, kernel

REACH = 500_000
"""A region is what lies this near its peak and no stronger one. Its fit also sees as far again on both sides."""
MOST_VARIANTS = 5000
"""A fit takes the strongest so many, besides those of its genes' models."""

_CLOSE_R2, _FAR_OFF, _MOST_OFF, _FEWEST_OFF = 0.8, 4.0, 0.05, 3


class Variables(NamedTuple):
    """Variants and genes together, in order along the genome.

    Attributes
    ----------
    places
        Positions, with chromosomes far apart.
    numbers
        A variant's row in the panel, or a gene's in the weights.
    cautious_z
        For a gene, less the standard error that the panel's LD gives it. Fine-mapping weighs squares of z-scores, so at
        a strong locus a gene would otherwise beat a causal variant by that error alone.
    """

    places: Ints
    is_gene: Mask
    numbers: Ints
    z: Floats
    cautious_z: Floats


def cut_regions(variables: Variables) -> tuple[Ints, Ints]:
    """Each variable's region, and each region's peak; regions are numbered from the strongest."""
    order = np.argsort(-np.abs(variables.z).round(9), kind="stable")
    regions = _claim(variables.places, order)
    return regions, order[np.unique(regions[order], return_index=True)[1]]


@kernel
def _claim(places: Ints, order: Ints) -> Ints:
    regions, count = np.full(len(places), -1), 0
    for peak in order:
        if regions[peak] < 0:
            for j in range(
                np.searchsorted(places, places[peak] - REACH), np.searchsorted(places, places[peak] + REACH + 1)
            ):
                regions[j] = count if regions[j] < 0 else regions[j]
            count += 1
    return regions


@dataclass(frozen=True)
class LocusFitter:
    """Everything that loci share.

    Attributes
    ----------
    weights
        Of the genes on the panel's rows, scaled to a variance of 1.
    variable_of
        For each row of the panel, its place among the variables.
    threshold
        The z-score that a gene needs to be chosen in the joint test.
    """

    panel: Panel
    weights: sparse.csr_array
    variables: Variables
    variable_of: Ints
    odds: Floats
    variances: Floats
    noise: float
    threshold: float
    most_effects: int

    def __call__(self, peak: int) -> dict[str, NDArray[Any]]:
        """``members`` are the variables seen, and the other arrays have a value for each or for the whole locus."""
        members, genes = self._members(peak)
        n_variants, rows = len(members) - genes.shape[0], self.variables.numbers[members]
        correlation, z = joint_correlation(self.panel, rows[:n_variants], genes), self.variables.z[members]
        n_checked, n_off = count_discord(z[:n_variants], correlation[:n_variants, :n_variants], self.noise)
        mismatches = n_off >= max(_FEWEST_OFF, _MOST_OFF * n_checked)
        given = self.variables.cautious_z[members], correlation, self.odds[members], self.variances[members]
        fit = fit_enough_effects(*given, 1 if mismatches else self.most_effects, self.noise)
        if not fit.converged:
            fit = fit_enough_effects(*given, 1, self.noise)._replace(converged=False)
        sets = np.zeros(len(members), dtype=np.int64)
        for number, own in reversed(list(enumerate(fit.credible_sets(correlation), start=1))):
            sets[own] = number
        chosen, conditional = select_jointly(
            z, correlation, np.arange(n_variants, len(members)), self.threshold, self.noise
        )
        return {
            "members": members,
            "pip": fit.pip,
            "credible_set": sets,
            "z_conditional": conditional,
            "joint": np.isin(np.arange(len(members)), chosen),
            "gene_alpha": fit.alpha[:, n_variants:],
            "checks": np.array([n_checked, n_off, mismatches, fit.converged]),
        }

    def _members(self, peak: int) -> tuple[Ints, sparse.csr_array]:
        places, is_gene, numbers, z, _ = self.variables
        near = np.arange(*np.searchsorted(places, [places[peak] - 2 * REACH, places[peak] + 2 * REACH + 1]))
        variants, genes = near[~is_gene[near]], near[is_gene[near]]
        strongest, weights = (
            variants[np.argsort(-np.abs(z[variants]), kind="stable")[:MOST_VARIANTS]],
            self.weights[numbers[genes]],
        )
        return np.append(np.union1d(strongest, self.variable_of[weights.indices]), genes), weights


def count_discord(z: Floats, correlation: Floats, noise: float) -> tuple[int, int]:
    """How many clear z-scores have close proxies in the panel, and how many of them most proxies do not follow."""
    clear = np.flatnonzero(np.abs(z) > _FAR_OFF)
    r = correlation[clear]
    r[np.arange(len(clear)), clear] = 0
    is_close = r**2 > _CLOSE_R2
    spread = np.sqrt((1.02 - r**2) * (1 + (0.01 + 4 * noise) * z[clear, None] ** 2))
    is_off = is_close & (np.abs(z - r * z[clear, None]) > _FAR_OFF * spread)
    return int(is_close.any(axis=1).sum()), int((2 * is_off.sum(axis=1) > is_close.sum(axis=1)).sum())
