"""Founder haplotypes from the sequentially Markov coalescent (McVean and Cardin 2005).

A tree of ``n`` leaves is two arrays over its ``2 n - 1`` nodes, leaves first: each node's parent and its age in
coalescent units. A branch is named after the node below it.
"""

import numpy as np

from grexkit.runtime.arrays import Floats, Ints, Mask, kernel

ROOT = -1
DETACHED = -2


@kernel
def founder_alleles(distances: Floats, discovery: Floats, rng: np.random.Generator) -> Mask:
    """Walk along a chromosome, changing the tree at each recombination and mutating one branch at each variant.

    Parameters
    ----------
    distances
        Population recombination rate ``4 N r`` between each variant and the one before.
    discovery
        Relative chance that a mutation in 0, 1, ..., ``n`` of the ``n`` founders is genotyped.

    Returns
    -------
    Whether each founder carries the mutation, shape (variants, founders).
    """
    n_leaves = len(discovery) - 1
    parents = np.full(2 * n_leaves - 1, DETACHED)
    ages = np.zeros(len(parents))
    parents[0] = ROOT
    for leaf in range(1, n_leaves):
        _graft(parents, ages, leaf, n_leaves + leaf - 1, 0.0, rng)

    alleles = np.zeros((len(distances), n_leaves), dtype=np.bool_)
    for variant, distance in enumerate(distances):
        lengths = _branch_lengths(parents, ages)
        while (distance := distance - 2 * rng.standard_exponential() / lengths.sum()) > 0:
            branch = _choose(lengths, rng)
            age = ages[branch] + rng.random() * lengths[branch]
            _graft(parents, ages, branch, _prune(parents, branch), age, rng)
            lengths = _branch_lengths(parents, ages)
        mutated = _choose(lengths * discovery[_clade_sizes(parents, n_leaves)], rng)
        for leaf in range(n_leaves):
            alleles[variant, leaf] = _descends(parents, leaf, mutated)
    return alleles


@kernel
def _prune(parents: Ints, branch: int) -> int:
    """Cut a branch from the tree and return the node that joined it, now free."""
    joint: int = parents[branch]
    parents[branch] = DETACHED
    for node in range(len(parents)):
        if parents[node] == joint:
            parents[node] = parents[joint]
    parents[joint] = DETACHED
    return joint


@kernel
def _graft(parents: Ints, ages: Floats, branch: int, joint: int, since: float, rng: np.random.Generator) -> None:
    """Join a loose branch to the tree: from age ``since`` it coalesces with every other lineage at rate 1."""
    target, earliest = 0, np.inf
    for node, parent in enumerate(parents):
        top = ages[parent] if parent >= 0 else np.inf
        if parent != DETACHED and top > since:
            age = max(since, ages[node]) + rng.standard_exponential()
            if age < min(top, earliest):
                target, earliest = node, age
    ages[joint] = earliest
    parents[joint] = parents[target]
    parents[target] = parents[branch] = joint


@kernel
def _branch_lengths(parents: Ints, ages: Floats) -> Floats:
    lengths = np.zeros(len(parents))
    for node, parent in enumerate(parents):
        if parent != ROOT:
            lengths[node] = ages[parent] - ages[node]
    return lengths


@kernel
def _clade_sizes(parents: Ints, n_leaves: int) -> Ints:
    sizes = np.zeros(len(parents), dtype=np.int64)
    for node in range(n_leaves):
        while node != ROOT:
            sizes[node] += 1
            node = parents[node]
    return sizes


@kernel
def _descends(parents: Ints, node: int, ancestor: int) -> bool:
    while node != ancestor and node != ROOT:
        node = parents[node]
    return node == ancestor


@kernel
def _choose(weights: Floats, rng: np.random.Generator) -> int:
    """Draw an index with probability proportional to its weight, never one of weight zero."""
    remaining, chosen = rng.random() * weights.sum(), 0
    for index, weight in enumerate(weights):
        if weight > 0 and remaining >= 0:
            remaining, chosen = remaining - weight, index
    return chosen
