"""Stage 2: test one gene's predicted expression against traits."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from grexkit.genetics.genotypes import Genotypes
from grexkit.methods.twas.delivr import TEST_SHARES, Curves, Lesson, fit_curves
from grexkit.methods.twas.network import UNUSED
from grexkit.methods.twas.nonlinearity import Window, test_beside_additive
from grexkit.methods.twas.profile import Point, profile
from grexkit.runtime.arrays import Floats, Ints
from grexkit.stats.pvalues import cauchy_log_p, normal_log_p
from grexkit.stats.regression import Association, NullModel, fit_null

Test: TypeAlias = Literal[
    "linear", "quadratic", "linear-quadratic", "nonlinear", "delivr", "delivr-nonlinear", "combined"
]
TESTS: tuple[Test, ...] = get_args(Test)
ASSOCIATION_TESTS: tuple[Test, ...] = ("linear", "quadratic", "linear-quadratic", "delivr")
NETWORK_TESTS: tuple[Test, ...] = ("delivr", "delivr-nonlinear")
NONLINEARITY_TESTS: tuple[Test, ...] = ("nonlinear", "delivr-nonlinear")
COMBINED = "combined"

OK = "ok"
_CONSTANT = "the prediction is constant, or the covariates explain it"
_NO_CURVE = "no curve is left beside the linear effects"
_SEPARATED = "the prediction separates cases from controls, so the effect has no estimate"


class Row(NamedTuple):
    """The result of one test. Its numbers are NaN unless it could be made."""

    test: Test
    trained_on: str | None
    status: str
    log_p: float = np.nan
    effect: float = np.nan
    se: float = np.nan
    z: float = np.nan


@dataclass(frozen=True)
class Outcome:
    """A trait, with all that the tests of every gene share.

    Attributes
    ----------
    shuffled
        The people with the trait, in a random order that does not depend on any file's.
    lesson, held_out
        For DeLIVR in one cohort: what to train on, and the null model of each repeat's test people. A repeat whose
        test people all have the same trait has None.
    """

    name: str
    mean: float
    null: NullModel
    shuffled: Ints
    lesson: Lesson | None = None
    held_out: Sequence[NullModel | None] = ()

    @classmethod
    def fit(cls, name: str, trait: Floats, covariates: Floats, order: Ints, *, binary: bool) -> "Outcome":
        """Fit the null model. ``order`` shuffles the people who have the trait."""
        null = fit_null(trait, covariates, binary=binary)
        return cls(name, float(np.nanmean(trait)), null, np.flatnonzero(null.included)[order])

    def split(self, trait: Floats, order: Ints, seed: int) -> "Outcome":
        """Set people aside for DeLIVR's tests, and fit their null models."""
        people, binary = np.flatnonzero(self.null.included), self.null.risk is not None
        lesson = Lesson.plan(self.name, people, self.null.residuals[people], order, seed, split=True)
        held_out = []
        for tested in (people[roles == UNUSED] for roles in lesson.roles):
            hidden = np.full(len(trait), np.nan)
            hidden[tested] = trait[tested]
            held_out.append(fit_null(hidden, self.null.covariates, binary=binary) if np.ptp(trait[tested]) else None)
        return replace(self, lesson=lesson, held_out=held_out)


@dataclass(frozen=True)
class Gene:
    """One model in the test cohort.

    Attributes
    ----------
    linear, quadratic
        The predictions of expression and of its square.
    window
        The rows of ``genotypes`` around the gene, the model's own first.
    problems
        Why some tests cannot be made with this model.
    """

    name: str
    linear: Floats
    quadratic: Floats | None
    genotypes: Genotypes
    window: Ints
    problems: Mapping[Test, str]


@dataclass(frozen=True)
class Analysis:
    """The tests of one gene against one trait.

    Attributes
    ----------
    trained
        With a training cohort, the curves that each of its traits gave; otherwise empty.
    as_published
        Test nonlinearity beside the prediction alone, use Wald tests for binary traits, and do not cap p-values
        before combining them.
    """

    gene: Gene
    outcome: Outcome
    trained: Mapping[str, Curves | None]
    tests: Collection[Test]
    seed: int
    as_published: bool

    def rows(self) -> list[Row]:
        """A row for each test, and for each training trait of a DeLIVR test."""
        rows: list[Row] = []
        for test in (test for test in TESTS if test in self.tests):
            if test in NETWORK_TESTS:
                rows += self._delivr(test)
            elif test == "combined":
                by_method = {
                    row.test: row for row in rows if row.test in ASSOCIATION_TESTS
                }  # the last sums up the rest
                rows.append(self._combine(test, None, list(by_method.values())))
            else:
                problem = self.gene.problems.get(test)
                rows.append(Row(test, None, problem) if problem else self._parametric(test))
        return rows

    def profile(self) -> Iterator[Point]:
        """The adjusted trait along the prediction, with the fitted curves."""
        null = self.outcome.null
        curves = self._curves if any(test in self.tests for test in NETWORK_TESTS) else {}
        series = {f"delivr: {name}" if name else "delivr": h for name, h in curves.items() if h}
        return profile(self.gene.linear[null.included], null.residuals[null.included] + self.outcome.mean, series)

    def _parametric(self, test: Test) -> Row:
        null, x = self.outcome.null, self._x
        if test == "linear":
            return self._association(test, null, x)
        if test == "nonlinear" and not self.as_published:
            return _row(test, test_beside_additive(null, self._window, x, x[None] ** 2), _NO_CURVE)
        assert self.gene.quadratic is not None
        x2 = self._centre(self.gene.quadratic)
        if test == "quadratic":
            return self._association(test, null, x2)
        if test == "nonlinear":
            return self._association(test, null.extend(x[None]), x2)
        log_p = null.test_jointly(np.array([x, x2]))
        return Row(test, None, _CONSTANT if np.isnan(log_p) else OK, log_p)

    def _association(self, test: Test, null: NullModel, predictor: Floats) -> Row:
        row = _row(test, null.test(predictor[None]), _CONSTANT)
        if null.risk is None or row.status != OK:
            return row
        effect, se = null.refit(predictor)
        if np.isnan(effect):
            return row._replace(status=_SEPARATED, effect=np.nan, se=np.nan)
        row = row._replace(effect=effect, se=se)
        return row._replace(z=effect / se, log_p=float(normal_log_p(effect / se))) if self.as_published else row

    def _delivr(self, test: Test) -> list[Row]:
        names: list[str | None] = list(self.trained) or [None]
        if problem := self.gene.problems.get(test):
            rows = [Row(test, name, problem) for name in names]
        else:
            log_p = self._test_curves(nonlinear=test == "delivr-nonlinear")
            combined = cauchy_log_p(log_p, cap=self._cap).tolist()
            failure = _CONSTANT if test == "delivr" else _NO_CURVE
            rows = [Row(test, name, failure if np.isnan(p) else OK, p) for name, p in zip(names, combined, strict=True)]
        return rows if len(rows) == 1 else [*rows, self._combine(test, COMBINED, rows)]

    def _test_curves(self, *, nonlinear: bool) -> Floats:
        """Log p-values of shape (training traits, repeats), each from people that the curve was not fitted to."""

        def test(null: NullModel | None, curves: Floats) -> Floats:
            if null is None:
                return np.full(len(curves), np.nan)
            if not nonlinear:
                return null.test(curves).log_p
            if self.as_published:
                return null.extend(self._x[None]).test(curves).log_p
            return test_beside_additive(null, self._window, self._x, curves).log_p

        h = self._curve_values
        if self.trained:
            return test(self.outcome.null, h.reshape(-1, h.shape[2])).reshape(h.shape[:2])
        return np.array([test(null, h[:, repeat]) for repeat, null in enumerate(self.outcome.held_out)]).T

    def _combine(self, test: Test, trained_on: str | None, rows: Sequence[Row]) -> Row:
        log_p = float(cauchy_log_p([row.log_p for row in rows], cap=self._cap))
        return Row(test, trained_on, rows[0].status if np.isnan(log_p) else OK, log_p)

    def _centre(self, prediction: Floats) -> Floats:
        included = self.outcome.null.included
        shifted = prediction - prediction[included.argmax()]  # exactly 0 if the prediction is constant
        return np.asarray(shifted - shifted @ included / self.outcome.null.n)

    @property
    def _cap(self) -> float:
        return 1.0 if self.as_published else 0.99

    @cached_property
    def _x(self) -> Floats:
        return self._centre(self.gene.linear)

    @cached_property
    def _window(self) -> Window:
        return Window(self.gene.genotypes, self.gene.window, self.outcome.shuffled)

    @cached_property
    def _curves(self) -> Mapping[str, Curves | None]:
        lesson = self.outcome.lesson
        return {"": fit_curves(self.gene.linear, lesson, self.seed, self.gene.name)} if lesson else self.trained

    @cached_property
    def _curve_values(self) -> Floats:
        """Shape (training traits, repeats, people), and 0 where there is no curve."""
        included = self.outcome.null.included
        x = self.gene.linear if included.all() else np.where(included, self.gene.linear, self.gene.linear[included][0])
        return np.array([h(x) if h else np.zeros((len(TEST_SHARES), len(x))) for h in self._curves.values()])


def _row(test: Test, association: Association, failure: str) -> Row:
    effect, se, z, log_p = (float(values[0]) for values in association)
    return Row(test, None, failure) if np.isnan(log_p) else Row(test, None, OK, log_p, effect, se, z)
