"""Many small regressions of one outcome at once. A batch has shape (groups, predictors, people)."""

from typing import NamedTuple

import numpy as np
from scipy import special

from grexkit.runtime.arrays import Floats, Ints
from grexkit.stats.linalg import ALIASED, inverse_roots
from grexkit.stats.pvalues import chi2_log_p, f_log_p
from grexkit.stats.regression import NullModel

_MOST_STEPS = 30
_LARGEST_MOVE = 4.0
_SEPARATED = 25.0  # a log odds


class JointTests(NamedTuple):
    """Each group's log p-value, NaN if it adds nothing to the covariates; its rank; and its orthonormal components.

    Components have the covariates taken out and are in the null model's metric. Those beyond the rank are 0.
    """

    log_p: Floats
    rank: Ints
    components: Floats


def joint_tests(null: NullModel, batch: Floats, condition_number: float = np.inf) -> JointTests:
    """The F-test or, for a logistic model, the score test of each group's principal components together.

    The fitted covariates understate the score's variance by ``df / n``, which matters in a hundred people.
    """
    adjusted = null.adjust(batch.reshape(-1, batch.shape[-1])).reshape(batch.shape)
    weighted = adjusted * null.weights
    grams = weighted @ adjusted.mT
    varies = np.diagonal(grams, axis1=1, axis2=2) > ALIASED * np.vecdot(batch, batch) * np.mean(null.weights)
    roots = inverse_roots(
        grams * varies[:, :, None] * varies[:, None], negligible=1e-9, condition_number=condition_number
    )
    components, rank = roots @ adjusted, roots.any(axis=2).sum(axis=1)
    explained, df = (
        ((components @ null.residuals) ** 2).sum(axis=1),
        np.where((rank > 0) & (rank < null.df), rank, np.nan),
    )
    if null.risk is not None:
        return JointTests(chi2_log_p(explained * null.df / null.n, df), rank, components)
    left = np.maximum(null.residuals @ null.residuals - explained, 1e-12)
    return JointTests(f_log_p(explained / df / (left / (null.df - df)), df, null.df - df), rank, components)


class LogisticFits(NamedTuple):
    """For each group: the coefficients of the covariates and then its predictors; their covariance; the deviance.

    The deviance is NaN where the fit does not converge, as under separation.
    """

    coefficients: Floats
    covariances: Floats
    deviances: Floats


def with_covariates(covariates: Floats, batch: Floats) -> Floats:
    """Each group's design matrix."""
    return np.concatenate([np.broadcast_to(covariates, (len(batch), *covariates.shape)), batch], axis=1)


def fit_logistic(designs: Floats, y: Floats, offset: Floats, *, firth: bool = False) -> LogisticFits:
    """Newton's method from the log odds ``offset``. A row of zeros takes no part.

    Firth's (1993) penalty keeps the estimates finite under separation, and takes out most of their bias.
    """
    n_groups, k, _ = designs.shape
    coefficients, covariances = np.zeros((n_groups, k)), np.zeros((n_groups, k, k))
    deviances, active = np.full(n_groups, np.nan), np.arange(n_groups)
    log_odds = np.tile(offset, (n_groups, 1))
    for _ in range(_MOST_STEPS * (1 + 2 * firth)):
        risk = 1 / (1 + np.exp(-log_odds.clip(-50, 50)))
        residuals, weighted = y - risk, designs * (risk * (1 - risk))[:, None]
        inverses = covariances[active] = np.linalg.inv(weighted @ designs.mT + 1e-10 * np.eye(k))
        if firth:
            residuals += np.einsum("gkn,gkn->gn", inverses @ designs, weighted) * (0.5 - risk)
        scores = designs @ residuals[..., None]
        steps = (inverses @ scores).mT
        changes, gains = (steps @ designs)[:, 0], (steps @ scores)[:, 0, 0]
        largest = np.abs(changes).max(axis=1)
        damping = (_LARGEST_MOVE / np.maximum(largest, _LARGEST_MOVE))[:, None]
        coefficients[active] += damping * steps[:, 0]
        settled = largest < (1e-4 if firth else 0.01)  # the step's own gain then gives the deviance to six decimals
        deviances[active[settled]] = deviance(y, log_odds[settled]) - gains[settled]
        goes_on = ~settled & (firth | (np.abs(log_odds - offset).max(axis=1) < _SEPARATED))
        log_odds = (log_odds + damping * changes)[goes_on]
        if not goes_on.all():
            designs, active = designs[goes_on], active[goes_on]
        if not len(active):
            break
    return LogisticFits(coefficients, covariances, deviances)


def deviance(y: Floats, log_odds: Floats) -> Floats:
    """Minus twice the log likelihood, along the last axis."""
    return np.asarray(-2 * special.log_expit((2 * y - 1) * log_odds).sum(axis=-1))
