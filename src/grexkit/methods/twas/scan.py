"""Stage 2 over many genes: cut them into batches, predict each batch, and test it against every trait."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from grexkit.genetics.alignment import NO_VARIANTS, Alignment
from grexkit.genetics.genotypes import Genotypes
from grexkit.genetics.regions import PositionIndex
from grexkit.genetics.scoring import ScoreMatrix, score
from grexkit.genetics.variants import chromosome_order
from grexkit.genetics.weights import LINEAR, QUADRATIC
from grexkit.methods.twas.delivr import Lesson, fit_curves
from grexkit.methods.twas.nonlinearity import MOST_WINDOW_VARIANTS
from grexkit.methods.twas.profile import Point
from grexkit.methods.twas.stage2 import NONLINEARITY_TESTS, TESTS, Analysis, Gene, Outcome, Row, Test
from grexkit.runtime.arrays import Ints

_VALUES_PER_BATCH = 2**22
_MOST_PER_BATCH = 16
_LONGEST_GAP = 2_000_000  # variants further apart than this belong to different loci, each with its own window


class Model(NamedTuple):
    """What a batch knows of a model; see :class:`~grexkit.methods.twas.stage2.Gene`."""

    number: int
    gene: str
    window: Ints
    problems: Mapping[Test, str]


class Batch(NamedTuple):
    """Neighbouring models, and their weights in the test cohort and, if there is one, in the training cohort."""

    models: Sequence[Model]
    matrices: Sequence[ScoreMatrix]


@dataclass(frozen=True)
class Scan:
    """All that the batches of a run share. Calling it tests one batch.

    Attributes
    ----------
    cohorts
        The test cohort and then, if there are ``lessons``, the training cohort.
    """

    cohorts: Sequence[Genotypes]
    outcomes: Sequence[Outcome]
    lessons: Sequence[Lesson]
    tests: Collection[Test]
    seed: int
    as_published: bool

    def __call__(self, batch: Batch) -> dict[str, list[Any]]:
        """Plain rows, for :func:`tabulate`. Profiles are made of the associations that could prove significant."""
        scores = [score(*pair) for pair in zip(self.cohorts, batch.matrices, strict=True)]
        predictions = [one.values for one in scores]
        tested = predictions[0].reshape(len(batch.models), -1, predictions[0].shape[1])
        rows, points = [], []
        for k, model in enumerate(batch.models):
            gene = Gene(model.gene, tested[k, LINEAR], tested[k, -1], self.cohorts[0], model.window, model.problems)
            trained = {
                lesson.name: fit_curves(predictions[1][k], lesson, self.seed, gene.name) for lesson in self.lessons
            }
            for number, outcome in enumerate(self.outcomes):
                analysis = Analysis(gene, outcome, trained, self.tests, self.seed, self.as_published)
                results = analysis.rows()
                rows += [(model.number, number, *row) for row in results]
                if "linear" not in model.problems and any(row.log_p < np.log(0.05) for row in results):
                    points += [(model.number, number, *point) for point in analysis.profile()]
        return {"rows": rows, "points": points, "uncalled": scores[0].uncalled.tolist()}


def plan_batches(scan: Scan, alignments: Sequence[Alignment], flank: int) -> list[Batch]:
    """Group the models by position, so that those of one gene in several tissues share their reads."""
    models = alignments[0].models.with_row_index("number").filter("covered")
    models = models.sort(*chromosome_order(), "position", "gene", "tissue")
    needs_windows = any(test in scan.tests for test in NONLINEARITY_TESTS) and not scan.as_published
    windows = dict(_find_windows(alignments[0], scan.cohorts[0], flank)) if needs_windows else {}
    planned = []
    for model in models.iter_rows(named=True):
        window = windows.get(model["number"], np.zeros(0, dtype=np.int64))
        planned.append(Model(model["number"], model["gene"], window, _problems(model, len(window), scan.as_published)))

    terms = [LINEAR, QUADRATIC] if any("quadratic" in test for test in scan.tests) or scan.as_published else [LINEAR]
    n_people = sum(len(cohort.people.ids) for cohort in scan.cohorts)
    size = int(np.clip(_VALUES_PER_BATCH // n_people, 1, _MOST_PER_BATCH))
    groups = [planned[start : start + size] for start in range(0, len(planned), size)]
    numbers = [np.array([model.number for model in group]) for group in groups]
    matrices = [alignments[0].matrix(terms).split([(len(terms) * n[:, None] + terms).ravel() for n in numbers])]
    matrices += [alignment.matrix().split(numbers) for alignment in alignments[1:]]
    return [Batch(group, parts) for group, *parts in zip(groups, *matrices, strict=True)]


def tabulate(scan: Scan, models: pl.DataFrame, done: Sequence[dict[str, Any]]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Gather what the batches returned into a table of tests and a table of curves."""
    traits = pl.DataFrame({"trait": [one.name for one in scan.outcomes], "n": [one.null.n for one in scan.outcomes]})

    def gather(key: str, fields: Sequence[str], texts: Collection[str]) -> pl.DataFrame:
        schema = {"model": pl.Int64, "outcome": pl.Int64} | {f: pl.String if f in texts else pl.Float64 for f in fields}
        table = pl.DataFrame([row for result in done for row in result[key]], schema, orient="row")
        return table.hstack(models.drop("covariance")[table["model"]]).hstack(traits[table["outcome"]])

    test = pl.col("test")
    uses_both = (test == "linear-quadratic") | (test == "combined") | ((test == "nonlinear") & scan.as_published)
    n_variants = pl.when(test == "quadratic").then("n_quadratic").when(uses_both & "joint").then("n_joint")
    rows = gather("rows", Row._fields, ("test", "trained_on", "status"))
    curves = gather("points", Point._fields, ("series",)).select("gene", "tissue", "trait", *Point._fields)
    return rows.with_columns(n_variants=n_variants.otherwise("n_linear")), curves.fill_nan(None)


def _problems(model: Mapping[str, Any], n_window: int, as_published: bool) -> dict[Test, str]:
    """Why each test cannot be made, for those that cannot."""

    def problem(is_usable: bool, what: str, *n_found: int) -> str | None:
        return f"it has no usable model of {what}" if not is_usable else None if all(n_found) else NO_VARIANTS

    linear = problem(model["linear"], "expression", model["n_linear"])
    joint = problem(model["joint"], "both expression and its square", model["n_linear"], model["n_quadratic"])
    problems: dict[Test, str | None] = dict.fromkeys(TESTS, linear)
    problems["quadratic"] = problem(model["quadratic"], "squared expression", model["n_quadratic"])
    problems["linear-quadratic"] = joint
    if as_published:
        problems["nonlinear"] = joint
    elif n_window > MOST_WINDOW_VARIANTS:
        problems |= dict.fromkeys(NONLINEARITY_TESTS, f"its window holds over {MOST_WINDOW_VARIANTS:,} variants")
    return {test: reason for test, reason in problems.items() if reason}


def _find_windows(alignment: Alignment, genotypes: Genotypes, flank: int) -> Iterator[tuple[int, Ints]]:
    """Each model's own variants, then all others from ``flank`` before it and its gene to ``flank`` after."""
    index = PositionIndex(genotypes.variants)
    own = alignment.entries.filter(term=LINEAR).select("model", "row")
    own = own.hstack(genotypes.variants[own["row"]]).sort("model", "chromosome", "position", "id")
    starts_locus = (pl.col("position").diff() > _LONGEST_GAP) | (pl.col("chromosome") != pl.col("chromosome").shift())
    loci = own.group_by("model", starts_locus.fill_null(True).cum_sum().alias("locus"), maintain_order=True)
    spans = loci.agg(pl.first("chromosome"), start=pl.min("position"), end=pl.max("position")).drop("locus")
    genes = alignment.models.with_row_index("model").select(spans.columns).cast(spans.schema)
    spans = pl.concat([spans, genes]).drop_nulls().group_by("model").agg(pl.struct("chromosome", "start", "end"))
    models = own.group_by("model").agg("row").join(spans, on="model", how="left")
    for model, rows, regions in models.iter_rows():
        around = [index.between(r["chromosome"], r["start"] - flank, r["end"] + flank) for r in regions or ()]
        window = np.concatenate([rows, *around])
        window = window[np.sort(np.unique(window, return_index=True)[1])][: MOST_WINDOW_VARIANTS + 1]
        if len(window) <= MOST_WINDOW_VARIANTS:
            genotypes.prefetch(window)
        yield model, window
