"""The part of ``grexkit qc`` that places a cohort among a labelled panel."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from grexkit.genetics.ancestry import FEWEST_PER_GROUP, MOST_COMPONENTS, assign, project
from grexkit.genetics.components import MOST_CALLS, evenly, principal_components, tells_ancestry
from grexkit.genetics.filters import PASSED, Filters
from grexkit.genetics.genotypes import Cohort
from grexkit.genetics.harmonise import Matching, candidates, check_overlap, harmonise
from grexkit.genetics.panel import GenotypePanel
from grexkit.genetics.people import join_people, shuffled_ranks
from grexkit.genetics.pruning import prune_in_windows
from grexkit.genetics.variants import VARIANT, along_genome
from grexkit.io.id_lists import read_labels
from grexkit.io.people_tables import IID, people_of, value_columns
from grexkit.io.tables import Table
from grexkit.runtime.arrays import Floats, Ints, Mask
from grexkit.runtime.errors import InputError, examples
from grexkit.workflows.inputs import GenotypesInput, TableInput, load_genotypes, load_table, require
from grexkit.workflows.recording import Run

_FILTERS = Filters(maf=0.05, geno=0.05, hwe=0)
_WINDOW, _MAX_R2 = 200, 0.2
_FEWEST_VARIANTS, _MOST_VARIANTS = 100, 100_000
_USUAL_LABELS = ("SuperPop", "super_pop", "superpopulation", "ancestry", "label", "population", "pop")


class Placement(NamedTuple):
    """``ancestry ancestry_probability PC1 ...`` of the cohort's people, and ``ancestry PC1 ...`` of the panel's."""

    cohort: pl.DataFrame
    reference: pl.DataFrame


class Reference(NamedTuple):
    """The options that describe the panel."""

    genotypes: GenotypesInput
    labels: TableInput
    column: str | None
    least_probability: float


def place(cohort: Cohort, usable: Ints, reference: Reference, matching: Matching, run: Run) -> Placement:
    """Fit components in half of each of the panel's groups, and project and compare the other half and the cohort."""
    panel, labels = _load_panel(reference, run)
    shared, rows, swapped = _shared_variants(panel, cohort, usable, matching, run)
    ranks = pl.DataFrame({"label": labels, "rank": shuffled_ranks(panel.people.ids, seed=0)})
    is_fitted = ranks.select(pl.col("rank").rank("ordinal").over("label") % 2 == 1).to_series().to_numpy()
    fitted, held_out = panel.subset(np.flatnonzero(is_fitted)), panel.subset(np.flatnonzero(~is_fitted))
    components = principal_components(fitted, shared, MOST_COMPONENTS)
    known = project(components, held_out, shared, np.zeros(len(shared), dtype=bool))
    unknown, labels = project(components, cohort, rows, swapped), labels.filter(~is_fitted)
    used = min(labels.n_unique() + 1, MOST_COMPONENTS)
    assigned = assign(known[:used], labels, unknown[:used], reference.least_probability)
    for label, count in assigned.labels.fill_null("no clear group").value_counts().sort(labels.name).rows():
        run.account.count(f"People like {label}", count)
    own = pl.DataFrame({"ancestry": assigned.labels, "ancestry_probability": assigned.probabilities})
    return Placement(own.hstack(as_columns(unknown)), labels.alias("ancestry").to_frame().hstack(as_columns(known)))


def as_columns(components: Floats) -> pl.DataFrame:
    """``PC1 PC2 ...``."""
    return pl.DataFrame({f"PC{number}": values for number, values in enumerate(components, start=1)})


def _load_panel(reference: Reference, run: Run) -> tuple[Cohort, pl.Series]:
    panel, source = load_genotypes(reference.genotypes, run.account), reference.labels
    table = load_table(source, "labels", IID) if isinstance(source, pl.DataFrame) else read_labels(Path(source))
    in_panel, in_table = join_people([panel.people, people_of(table)], run.account)
    labels = table.words(_label_column(table, reference.column)).gather(in_table).alias("label")
    is_usable = labels.to_frame().select(pl.col("label").count().over("label") >= FEWEST_PER_GROUP).to_series()
    reason = f"no label that {FEWEST_PER_GROUP} people have"
    run.account.drop("person", panel.people.ids["IID"].gather(in_panel).filter(~is_usable), panel.people.source, reason)
    require(
        labels.filter(is_usable).n_unique() > 1,
        f"{table.source} does not give two groups of {FEWEST_PER_GROUP} people of {panel.people.source} "
        f"(labels: {examples(labels.unique(maintain_order=True))}). Choose broader labels with --label-column.",
    )
    return panel.subset(in_panel[is_usable.to_numpy()]), labels.filter(is_usable)


def _label_column(table: Table, name: str | None) -> int:
    columns = value_columns(table)
    if name is not None or len(columns) == 1:
        return table.require(name or columns[0])
    if (usual := table.find(*_USUAL_LABELS)) is None:
        raise InputError(f"{table.source} has the columns {examples(columns, 8)}. Name one with --label-column.")
    return usual


def _shared_variants(
    panel: Cohort, cohort: Cohort, usable: Ints, matching: Matching, run: Run
) -> tuple[Ints, Ints, Mask]:
    """Common, pruned variants of the panel; their rows in the cohort; and whether it counts the other allele."""
    rows = along_genome(panel.variants, np.flatnonzero(tells_ancestry(panel.variants)))
    panel.prefetch(candidates(cohort.variants, panel.variants))
    target, source = GenotypePanel(cohort), panel.people.source
    ours = panel.variants[rows].select(*VARIANT, panel_row=rows, frequency=pl.lit(None, pl.Float64))
    matches = harmonise(ours, source, target, matching, run.account)
    check_overlap(matches, source, target, matching, run.account)
    matches = matches.filter(pl.col("row").is_in(usable), pl.col("row").is_first_distinct())
    if len(matches) >= _FEWEST_VARIANTS:
        quality = _FILTERS.apply(panel, matches["panel_row"].to_numpy(), run.threads)
        matches = matches.with_columns(quality["frequency"]).filter(quality["status"] == PASSED)
    if len(matches) >= _FEWEST_VARIANTS:
        shared = matches["panel_row"].to_numpy(), matches["frequency"].to_numpy()
        matches = matches.filter(prune_in_windows(panel, *shared, window=_WINDOW, max_r2=_MAX_R2, threads=run.threads))
    require(
        len(matches) >= _FEWEST_VARIANTS,
        f"{source} and {target.source} share only {len(matches)} common, unlinked variants, too few to tell ancestry. "
        "Give a --reference that covers more of them.",
    )
    matches = matches[evenly(np.arange(len(matches)), min(_MOST_VARIANTS, MOST_CALLS // len(panel.people.ids)))]
    run.account.count("Variants that tell ancestry", len(matches))
    return matches["panel_row"].to_numpy(), matches["row"].to_numpy(), matches["swapped"].to_numpy()
