"""The sum of single effects (Wang et al. 2020) on z-scores, with a prior of its own for each variable.

``z ~ N(R b, R)``, where ``b`` is a sum of effects, each of which falls on one variable or on none.
"""

from typing import NamedTuple

import numpy as np

from grexkit.runtime.arrays import Floats, Ints, kernel

COVERAGE, PURITY = 0.95, 0.5
MOST_SWEEPS = 200

_TOLERANCE, _NEGLIGIBLE = 1e-4, 1e-9


class SingleEffects(NamedTuple):
    """For each effect and variable, the chance that it falls there, and its mean size if so."""

    alpha: Floats
    means: Floats
    converged: bool

    @property
    def pip(self) -> Floats:
        """Each variable's posterior inclusion probability."""
        return np.asarray(1 - np.prod(1 - self.alpha, axis=0))

    def credible_sets(self, correlation: Floats) -> list[Ints]:
        """For each effect, the fewest variables that hold it with :data:`COVERAGE`, if all are correlated enough."""
        sets: list[Ints] = []
        for alpha in self.alpha:
            order = np.argsort(-alpha, kind="stable")
            size = int(np.searchsorted(np.cumsum(alpha[order]), COVERAGE)) + 1
            members = order[
                : np.count_nonzero(alpha >= alpha[order[min(size, len(order)) - 1]] * (1 - 1e-6))
            ]  # and ties
            is_new = not any(set(members) == set(other) for other in sets)
            if size <= len(alpha) and is_new and np.abs(correlation[np.ix_(members, members)]).min() >= PURITY:
                sets.append(members)
        return sets


def log_bayes_factors(z: Floats, variances: Floats) -> Floats:
    """Of an effect with a normal prior against none (Wakefield 2009). Variances are in units of the z-scores'."""
    return np.asarray((z**2 * variances / (1 + variances) - np.log1p(variances)) / 2)


def fit_effects(
    z: Floats,
    correlation: Floats,
    odds: Floats,
    variances: Floats,
    n_effects: int,
    noise: float = 0,
    start: SingleEffects | None = None,
) -> SingleEffects:
    """Update each effect in turn on what the others leave, until none moves.

    Parameters
    ----------
    odds, variances
        For each variable, the prior odds of an effect falling on it against on none, and the variance of its size.
    noise
        The sampling variance of a small correlation. Taking out an effect ``b`` then leaves an error of variance
        ``noise b^2 (1 - r^2)`` in each z-score, which would otherwise pass for further effects.
    start
        A fit with no more effects than this one.
    """
    if not z.shape == odds.shape == variances.shape == correlation.shape[1:]:
        raise ValueError("Every variable needs a z-score, a row of correlations and a prior.")
    alpha, means = np.zeros((2, n_effects, len(z)))
    if start is not None:
        alpha[: len(start.alpha)], means[: len(start.alpha)] = start.alpha, start.means
    return SingleEffects(alpha, means, _sweep(z, correlation, np.log(odds), variances, noise, alpha, means))


def fit_enough_effects(
    z: Floats, correlation: Floats, odds: Floats, variances: Floats, most: int, noise: float
) -> SingleEffects:
    """Add effects until one is more likely absent than not. Spare ones would each count a weak signal again."""
    fit = None
    for n_effects in range(1, most + 1):
        fit = fit_effects(z, correlation, odds, variances, n_effects, noise, fit)
        if fit.alpha.sum(axis=1).min() < 0.5:
            break
    assert fit is not None
    return fit


@kernel
def _sweep(
    z: Floats, correlation: Floats, log_odds: Floats, variances: Floats, noise: float, alpha: Floats, means: Floats
) -> bool:
    fitted, errors = np.zeros(alpha.shape), np.zeros(alpha.shape)
    for k in range(len(alpha)):
        _spread(correlation, alpha[k], means[k], noise, fitted[k], errors[k])
    scores, plain = np.empty(len(z)), log_odds - np.log1p(variances) / 2
    for _ in range(MOST_SWEEPS):
        moved = 0.0
        for k in range(len(alpha)):
            residuals, spreads = z - fitted.sum(axis=0) + fitted[k], errors.sum(axis=0) - errors[k]
            for j in range(len(z)):
                spread = 1 + spreads[j]
                means[k, j] = residuals[j] * variances[j] / (variances[j] + spread)
                prior = log_odds[j] - np.log1p(variances[j] / spread) / 2 if noise else plain[j]
                scores[j] = prior + means[k, j] * residuals[j] / spread / 2
            largest = max(scores.max(), 0)
            weights = np.exp(scores - largest)
            weights /= weights.sum() + np.exp(-largest)
            moved, alpha[k] = max(moved, np.abs(weights - alpha[k]).max()), weights
            size = fitted[k].copy()
            _spread(correlation, alpha[k], means[k], noise, fitted[k], errors[k])
            moved = max(moved, np.abs(fitted[k] - size).max())
        if moved < _TOLERANCE:
            return True
    return False


@kernel
def _spread(correlation: Floats, alpha: Floats, means: Floats, noise: float, fitted: Floats, errors: Floats) -> None:
    """What one effect adds to every z-score, and the variance of the error in that."""
    fitted[:], size = 0, 0.0
    for j in range(len(alpha)):
        effect = alpha[j] * means[j]
        if abs(effect) > _NEGLIGIBLE:
            size += abs(effect)
            for i in range(len(fitted)):
                fitted[i] += effect * correlation[j, i]
    for i in range(len(fitted)):
        errors[i] = noise * max(size**2 - fitted[i] ** 2, 0)
