"""Covariate-adjusted linear and logistic regression: fit the covariates once, then test any number of predictors."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from grexkit.runtime.arrays import Floats, Ints, Mask
from grexkit.stats import saddlepoint
from grexkit.stats.linalg import ALIASED, inverse_root, weighted_gram
from grexkit.stats.moments import Moments
from grexkit.stats.pvalues import chi2_log_p, f_log_p, normal_log_p, normal_score

_CERTAIN = 1e-9  # a fitted variance this small means that a person's outcome is predicted without error


class Association(NamedTuple):
    """One test per predictor. All four are NaN for a predictor that the covariates explain entirely."""

    effect: Floats
    se: Floats
    z: Floats
    log_p: Floats


@dataclass(frozen=True)
class NullModel:
    """A trait regressed on covariates alone; see :func:`fit_null`.

    Every array spans all the people, with weight 0 for those who lack the trait, so that models of many traits and
    many subsets share one copy of the covariates.

    Attributes
    ----------
    covariates
        Shape (covariates, people), the intercept among them.
    weights
        For a logistic model ``risk * (1 - risk)``; for a linear one, whether the person is included.
    root
        ``inverse_root(C W C')``.
    risk
        Fitted probabilities of a logistic model; None for a linear one.
    """

    covariates: Floats
    included: Mask
    weights: Floats | Mask
    residuals: Floats
    root: Floats
    risk: Floats | None

    @cached_property
    def n(self) -> int:
        """The number of people in the fit."""
        return int(np.count_nonzero(self.included))

    @property
    def df(self) -> int:
        """Residual degrees of freedom."""
        return self.n - len(self.root)

    @property
    def separated(self) -> Mask:
        """The people whose case status the covariates predict without error."""
        return np.asarray(self.included & (self.weights < _CERTAIN))

    @property
    def deviance(self) -> float:
        """Of a logistic model: minus twice its log likelihood."""
        return float(-2 * np.log1p(-np.abs(self.residuals)).sum())

    def moments(self, predictors: Floats) -> Moments:
        """Cross-products after the covariates. A logistic model gives those of its working linear model."""
        weighted = self._weigh(predictors)
        raw, explained = weighted @ predictors.T, weighted @ self.covariates.T @ self.root.T
        gram = raw - explained @ explained.T
        varies = np.diag(gram) > ALIASED * np.diag(raw)
        total = float(self.residuals @ self.residuals) if self.risk is None else self.df
        return Moments(gram * np.outer(varies, varies), predictors @ self.residuals * varies, total, self.df)

    def adjust(self, predictors: Floats) -> Floats:
        """Regress the covariates out of predictors, with the model's weights."""
        coefficients = self._weigh(predictors) @ self.covariates.T @ self.root.T @ self.root
        return np.asarray(predictors - coefficients @ self.covariates)

    def among(self, people: Ints) -> "NullModel":
        """The same fit without the people of weight 0, given the indices of all the others."""
        if len(people) == len(self.included):
            return self
        covariates, risk = self.covariates.take(people, axis=1), None if self.risk is None else self.risk[people]
        return NullModel(
            covariates, self.included[people], self.weights[people], self.residuals[people], self.root, risk
        )

    def extend(self, terms: Floats) -> "NullModel":
        """Refit with further covariates, of shape (terms, people)."""
        covariates = np.vstack([self.covariates, terms])
        if self.risk is None:
            return _fit_linear(self.residuals, covariates, self.included)
        return self._refit_logistic(covariates)[0]

    def test(self, predictors: Floats) -> Association:
        """Test each row of ``predictors`` on its own, beside the covariates.

        A linear model gives the least-squares t-test. A logistic model gives the score test with a saddlepoint
        p-value, the ``z`` that has this p-value, and one-step estimates; :meth:`refit` gives the exact ones.
        """
        weighted = self._weigh(predictors)
        total = np.vecdot(weighted, predictors)
        explained = weighted @ self.covariates.T @ self.root.T
        information = total - np.vecdot(explained, explained)
        information[(information <= ALIASED * total) | (self.df < 2)] = np.nan
        score = predictors @ self.residuals
        if self.risk is not None:
            return logistic_score_test(self, score, information, lambda j: self.adjust(predictors[j]))
        effect = score / information
        se = np.sqrt(self._residual_variance(score * effect, 1) / information)
        return Association(effect, se, effect / se, f_log_p((effect / se) ** 2, 1, self.df - 1))

    def test_jointly(self, predictors: Floats, combinations: Floats | None = None) -> float:
        """The log p-value of all rows of ``predictors``, or of ``combinations @ predictors``, together.

        A linear model gives the F-test. A logistic model sums the squared ``z`` of uncorrelated components. Either
        has as many degrees of freedom as the predictors have rank.
        """
        moments, combinations = (
            self.moments(predictors),
            np.eye(len(predictors)) if combinations is None else combinations,
        )
        components = inverse_root(combinations @ moments.gram @ combinations.T) @ combinations
        if not 0 < (rank := len(components)) < self.df:
            return np.nan
        if self.risk is not None:
            return float(chi2_log_p(np.sum(self.test(components @ predictors).z ** 2), rank))
        explained = np.sum((components @ moments.cross) ** 2)
        return float(f_log_p(explained / rank / self._residual_variance(explained, rank), rank, self.df - rank))

    def refit(self, predictor: Floats) -> tuple[float, float]:
        """The maximum-likelihood log odds ratio of a predictor and its standard error; NaN under separation."""
        full, shift = self._refit_logistic(np.vstack([self.covariates, predictor]))
        if np.any(full.separated & (self.weights > 1e3 * _CERTAIN)) and np.abs(full.residuals).max() < 0.99:
            return np.nan, np.nan
        return float(shift[-1]), float(np.linalg.norm(full.root[:, -1]))

    def _weigh(self, predictors: Floats) -> Floats:
        return predictors if self.risk is None and self.n == len(self.included) else predictors * self.weights

    def _residual_variance(self, explained: Floats | float, n_terms: int) -> Floats:
        total = self.residuals @ self.residuals
        return np.asarray(np.maximum(total - explained, total * 1e-15) / max(self.df - n_terms, 1))

    def _refit_logistic(self, covariates: Floats) -> tuple["NullModel", Floats]:
        assert self.risk is not None
        start = special.logit(np.clip(self.risk, 1e-15, 1 - 1e-15))
        return _fit_logistic(np.rint(self.risk + self.residuals), covariates, self.included, start)


def fit_null(trait: Floats, covariates: Floats, *, binary: bool = False) -> NullModel:
    """Regress a trait on covariates. Covariates that are collinear among the people used do no harm.

    Parameters
    ----------
    trait
        NaN for people to leave out. A binary trait is 0 or 1, and has both values.
    covariates
        Shape (covariates, people), with an intercept, and on comparable scales.
    """
    included = ~np.isnan(trait)
    y = np.where(included, trait, 0)
    if not binary:
        return _fit_linear(y, covariates, included)
    return _fit_logistic(y, covariates, included, np.full(len(y), special.logit(y.sum() / included.sum())))[0]


def logistic_score_test(
    null: NullModel, scores: Floats, information: Floats, adjusted: Callable[[int], Floats]
) -> Association:
    """Finish score tests. ``adjusted(j)`` gives predictor ``j`` less its covariates, and is called only in the tail."""
    assert null.risk is not None
    z = scores / np.sqrt(information)
    log_p = normal_log_p(z)
    for j in np.flatnonzero(np.abs(z) > saddlepoint.NORMAL_WITHIN).tolist():
        log_p[j] = saddlepoint.score_log_p(scores[j], adjusted(j), null.risk)
    return Association(scores / information, information**-0.5, np.sign(z) * normal_score(log_p), log_p)


def _fit_linear(y: Floats, covariates: Floats, included: Mask) -> NullModel:
    root = inverse_root(weighted_gram(covariates, included))
    residuals = (y - (covariates @ y) @ root.T @ root @ covariates) * included
    return NullModel(covariates, included, included, residuals, root, None)


def _fit_logistic(y: Floats, covariates: Floats, included: Mask, log_odds: Floats) -> tuple[NullModel, Floats]:
    """Newton's method from ``log_odds``. Also returns how far each coefficient has moved."""
    shift = np.zeros(len(covariates))
    for _ in range(100):
        risk = special.expit(log_odds) * included
        weights, residuals = risk * (1 - risk), y - risk
        root = inverse_root(weighted_gram(covariates, weights))
        score = root @ (covariates @ residuals)
        if score @ score < 1e-14:
            break
        step = score @ root
        change = step @ covariates
        length = _step_length(y, log_odds, change * included)
        shift += length * step
        log_odds = log_odds + length * change
    return NullModel(covariates, included, weights, residuals, root, risk), shift


def _step_length(y: Floats, log_odds: Floats, change: Floats) -> float:
    """Halve a Newton step until it lowers the deviance. One that moves no log odds by more than 1 always does."""

    def loss(length: float) -> float:
        return float(np.logaddexp(0, (1 - 2 * y) * (log_odds + length * change)).sum())

    length = 1.0
    while length * np.abs(change).max() > 1 and loss(length) > loss(0):
        length /= 2
    return length
