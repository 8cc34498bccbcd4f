"""The second cohort of a two-cohort TWAS, which DeLIVR's curves are fitted in."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from grexkit.genetics.genotypes import Cohort
from grexkit.genetics.people import People, shuffled_ranks
from grexkit.io.people_tables import IID, TraitType, value_columns
from grexkit.io.tables import Table, bare_name
from grexkit.methods.twas.catalogue import COMBINED
from grexkit.methods.twas.delivr import Lesson
from grexkit.runtime.account import Account
from grexkit.runtime.errors import InputError, examples
from grexkit.stats.regression import fit_null
from grexkit.workflows.inputs import TableInput, load_table
from grexkit.workflows.samples import Covariates, check_fit, load_traits, refuse_shared_people


def load_lessons(
    cohort: Cohort,
    sources: Sequence[TableInput],
    names: Sequence[str],
    test_traits: Sequence[str],
    kind: TraitType,
    tested: People,
    covariates: Covariates,
    seed: int,
    account: Account,
) -> list[Lesson]:
    """Read the training traits and adjust them for their covariates.

    Parameters
    ----------
    names
        The traits to train on. Without any, a table gives its only trait, or else those named like ``test_traits``.
    tested
        The people of the test cohort, none of whom may be trained on.
    """
    tables = [load_table(source, "training phenotypes", IID) for source in sources]
    for name in names:
        if all(table.find(name) is None for table in tables):
            tables[0].require(name)
    lessons = []
    for table, label in zip(tables, _labels(sources), strict=True):
        chosen = _choose(table, names, test_traits)
        sample, traits = load_traits(
            cohort.people, table, chosen, "quantitative" if kind == "quantitative" else "auto", covariates, account
        )
        ids = cohort.people.ids[sample.in_genotypes]
        refuse_shared_people(cohort.people._replace(ids=ids), tested)
        for trait in traits:
            null = fit_null(trait.values, sample.covariates)
            check_fit(null, trait, sample, table.source, account)
            name = trait.name if len(tables) == 1 else label if len(traits) == 1 else f"{label}:{trait.name}"
            order = np.argsort(shuffled_ranks(ids.filter(null.included), seed))
            people, y = sample.in_genotypes[null.included], null.residuals[null.included]
            lessons.append(Lesson.plan(name, people, y, order, seed, split=False))
    if len({COMBINED, *(lesson.name for lesson in lessons)}) <= len(lessons):
        found = examples((lesson.name for lesson in lessons), 10)
        raise InputError(f"The training traits ({found}) need different names, and not '{COMBINED}'. Rename them.")
    return lessons


def _choose(table: Table, names: Sequence[str], test_traits: Sequence[str]) -> list[str]:
    columns = value_columns(table)
    if chosen := [name for name in names or test_traits if table.find(name) is not None]:
        return chosen
    if len(columns) == 1 and not names:
        return columns
    raise InputError(
        f"{table.source} has the traits {examples(columns, 8)}. Name at least one of them in --train-trait."
    )


def _labels(sources: Sequence[TableInput]) -> list[str]:
    """Name files by their own names or, if those are not all different, by their folders'."""
    paths = [Path(f"table{i}" if isinstance(s, pl.DataFrame) else s) for i, s in enumerate(sources, start=1)]
    stems = [bare_name(path) for path in paths]
    is_generic = [stems.count(stem) > 1 or stem == "imputed" for stem in stems]
    return [
        p.resolve().parent.name if generic else stem for p, stem, generic in zip(paths, stems, is_generic, strict=True)
    ]
