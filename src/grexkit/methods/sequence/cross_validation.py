"""Repeated cross-validation of genes' features, always beside covariates and genotypes on the same folds."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from grexkit.genetics.features import Window
from grexkit.methods.sequence.learning import Block, Outcome, Predictors, filled, from_covariates, having, unseen_gains
from grexkit.methods.sequence.reduction import Aggregation, local_components
from grexkit.runtime.arrays import Floats, Ints, Mask

COVARIATES, GENOTYPES, SEQUENCE = "covariates", "genotypes", "sequence"
ALL_GENES = "all genes"


class Reduction(NamedTuple):
    """How many components of each bin to keep, and how to join a person's haplotypes."""

    components: int
    how: Aggregation


@dataclass(frozen=True)
class CrossValidation:
    """The outcomes of some people, and their folds.

    Attributes
    ----------
    people
        Their rows in the features.
    folds
        Shape (repeats, people).
    reductions
        For quantitative and for binary outcomes.
    extras
        Further predictors of binary outcomes, by name, each a list of columns: ``apoe`` and ``imaging``.
    imputable
        Outcomes to impute from each gene, as further predictors still.
    stacked
        The places of the outcomes that all genes are to predict together.
    """

    people: Ints
    outcomes: Sequence[Outcome]
    folds: Ints
    reductions: tuple[Reduction, Reduction]
    extras: Mapping[str, Sequence[Floats]]
    imputable: Sequence[Outcome]
    stacked: Sequence[int]

    @cached_property
    def baselines(self) -> list[list[Floats]]:
        """For each fold of each repeat, each outcome's predictions from its covariates."""
        return [
            [from_covariates(one, having(one, folds != fold)) for one in self.outcomes]
            for _, folds, fold in self._splits()
        ]

    def without_genes(self) -> dict[str, Floats]:
        """Held-out predictions by the name of their predictors; shape (outcomes, repeats, people), NaN if not made."""
        found: dict[str, Floats] = {}
        for number, (_, folds, fold) in enumerate(self._splits()):
            extras = {name: Predictors(filled(columns, folds != fold)) for name, columns in self.extras.items()}
            self._predict(found, number, {COVARIATES: Predictors()}, {COVARIATES: Predictors(), **extras})
        return found

    def of_gene(self, windows: Sequence[Window]) -> dict[str, Floats]:
        """The same with a gene. Under ``stack`` and a name are its columns for :meth:`of_all_genes`."""
        found: dict[str, Floats] = {}
        is_fitted = [folds != fold for _, folds, fold in self._splits()]
        kinds = {one.binary for one in (*self.outcomes, *self.imputable)}
        most = {how: count for count, how in sorted(self.reductions[kind] for kind in kinds)}
        reduced = {how: local_components(windows, self.people, is_fitted, count, how) for how, count in most.items()}
        firsts = np.unique(np.concatenate([window.sites for window in windows]), return_index=True)[1]
        genotypes = np.hstack([window.genotypes[self.people] for window in windows])[:, firsts].astype(np.float32)
        for number, (_, folds, fold) in enumerate(self._splits()):
            by_kind = {}
            for kind in kinds:
                count, how = self.reductions[kind]
                by_kind[kind] = _varying(reduced[how][number][..., :count].reshape(len(folds), -1), is_fitted[number])
            calls, sets = _varying(genotypes, is_fitted[number]), []
            for kind in (False, True):
                sets.append(
                    {GENOTYPES: Predictors(calls), SEQUENCE: Predictors(by_kind[kind])} if kind in kinds else {}
                )
            if True in kinds:
                extras = {name: filled(columns, is_fitted[number]) for name, columns in self.extras.items()}
                if self.imputable:
                    imputed = [unseen_gains(sets[False][SEQUENCE], one, folds, fold) for one in self.imputable]
                    extras["imputed imaging"] = filled(imputed, is_fitted[number])
                    sets[True]["imputed imaging"] = Predictors(extras["imputed imaging"])
                sets[True] |= {f"{SEQUENCE}+{name}": Predictors(by_kind[True], block) for name, block in extras.items()}
                sets[True] |= {f"{GENOTYPES}+apoe": Predictors(calls, extras["apoe"])} if "apoe" in extras else {}
            self._predict(found, number, *sets)
            for name in (GENOTYPES, SEQUENCE) if self.stacked else ():
                columns = found.setdefault(f"stack {name}", np.zeros((len(is_fitted), len(self.stacked), len(folds))))
                outcomes = (self.outcomes[place] for place in self.stacked)
                columns[number] = [unseen_gains(sets[one.binary][name], one, folds, fold) for one in outcomes]
        return found

    def of_all_genes(self, columns: Mapping[str, Floats]) -> dict[str, Floats]:
        """Boost trees on each gene's predictions, given with shape (genes, folds of all repeats, stacked, people)."""
        found = {name: self._empty() for name in columns}
        for number, (repeat, folds, fold) in enumerate(self._splits()):
            for name, genes in columns.items():
                for k, place in enumerate(self.stacked):
                    outcome, block = (
                        self.outcomes[place]._replace(learner="trees"),
                        Block(genes[:, number, k].T, folds != fold),
                    )
                    predicted = Predictors(block).add_to(
                        self.baselines[number][place], outcome, having(outcome, folds != fold)
                    )
                    found[name][place, repeat, folds == fold] = predicted[folds == fold]
        return found

    def _splits(self) -> Iterator[tuple[int, Ints, int]]:
        return ((repeat, folds, fold) for repeat, folds in enumerate(self.folds) for fold in range(folds.max() + 1))

    def _empty(self) -> Floats:
        return np.full((len(self.outcomes), *self.folds.shape), np.nan)

    def _predict(self, found: dict[str, Floats], number: int, *by_kind: Mapping[str, Predictors]) -> None:
        repeat, folds, fold = list(self._splits())[number]
        for place, (outcome, baseline) in enumerate(zip(self.outcomes, self.baselines[number], strict=True)):
            for name, predictors in by_kind[outcome.binary].items():
                predicted = predictors.add_to(baseline, outcome, having(outcome, folds != fold))
                found[name] = found[name] if name in found else self._empty()
                found[name][place, repeat, folds == fold] = predicted[folds == fold]


def _varying(features: Floats, is_fitted: Mask) -> Block:
    return Block(features[:, np.ptp(features[is_fitted], axis=0) > 0], is_fitted)
