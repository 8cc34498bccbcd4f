"""``grexkit gsva``."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, get_args

import numpy as np
import polars as pl

from grexkit.genetics.gene_sets import Membership, is_y_copy
from grexkit.genetics.genes import unversioned
from grexkit.genetics.people import person_keys, shuffled_ranks, written_ids
from grexkit.io import gsva_fit
from grexkit.io.expression import Expression
from grexkit.methods.pathways.gsva import MOST_FITTED, MOST_GENES, Distributions, Kernel, rank_genes, varies, walk
from grexkit.runtime.account import Account
from grexkit.runtime.arrays import Floats, Ints
from grexkit.runtime.errors import examples
from grexkit.runtime.tasks import run_tasks
from grexkit.workflows.gene_set_input import coverage, gene_map, load_gene_sets, load_sizes
from grexkit.workflows.inputs import (
    File,
    GeneSetsInput,
    Names,
    TableInput,
    listed,
    load_expression,
    load_genes,
    require,
)
from grexkit.workflows.options import public
from grexkit.workflows.recording import recorded

_GENES_PER_TASK, _PEOPLE_PER_TASK = 128, 256
_WRITES = ("scores.tsv", "sets.tsv", "gene_map.tsv", gsva_fit.FILE)


@dataclass(frozen=True)
class Gsva:
    """What :func:`gsva` returns: the tables of its folder, and the content of ``run.json``."""

    scores: pl.DataFrame
    sets: pl.DataFrame
    gene_map: pl.DataFrame
    dropped: pl.DataFrame
    record: dict[str, Any]


@public
def gsva(
    *,
    expression: TableInput,
    gene_sets: GeneSetsInput,
    out: File | None = None,
    genes: TableInput | None = None,
    min_size: int = 5,
    max_size: int = 500,
    kernel: Kernel = "gaussian",
    max_diff: bool = True,
    missing_codes: Names | None = None,
    save_fit: bool = False,
    fit: File | None = None,
    as_published: bool = False,
    threads: int | None = None,
    force: bool = False,
) -> Gsva:
    """Score gene sets in each person by GSVA, from measured or predicted expression.

    Parameters
    ----------
    expression
        A gene-by-person matrix, a BED file as tensorQTL takes, or a table with IID such as predict writes.
    genes
        A GTF file or a table of gene IDs and symbols, if the sets and the expression name genes differently.
    kernel
        gaussian smooths each gene's distribution. none takes it as it is, which suits tied values badly.
    max_diff
        Score by the walk's maximum plus its minimum. Otherwise by whichever is further from 0.
    missing_codes
        Values that mean missing, such as -9.
    save_fit
        Store each gene's distribution in the folder, for --fit.
    fit
        The folder of a run with --save-fit. People are placed in its distributions, so that their scores do not
        depend on who else is scored.
    as_published
        As Bioconductor's GSVA: genes that tie are ranked in the file's order, not by ID.
    """
    arguments, sizes = dict(locals()), load_sizes(min_size, max_size)
    require(kernel in get_args(Kernel), f"--kernel must be gaussian or none, not '{kernel}'.")
    require(not save_fit or (out is not None and fit is None), "--save-fit needs --out, and does not go with --fit.")
    with recorded("gsva", arguments, inputs=("expression", "gene_sets", "genes", "fit"), writes=_WRITES) as run:
        account, sets = run.account, load_gene_sets(gene_sets, run.account)
        measured = _without_empty_people(load_expression(expression, listed(missing_codes)), account)
        source, ids = measured.people.source, measured.people.ids
        method = f"--kernel {kernel}" + " --no-max-diff" * (not max_diff)
        if fit is None:
            require(len(ids) > 2, f"{source} has {len(ids)} people, too few to place among each other. Give a --fit.")
            fitted = np.flatnonzero(shuffled_ranks(ids, seed=0) < MOST_FITTED)
            rows = _usable_genes(measured, fitted, as_published, account)
        else:
            stored = gsva_fit.read_gsva_fit(Path(fit), method)
            rows = _genes_of_fit(measured, stored["gene"], account)
        require(
            len(rows) <= MOST_GENES, f"{source} has {len(rows):,} genes, and the limit is {MOST_GENES:,}. Filter them."
        )
        features = measured.genes[rows].select("gene", symbol=pl.lit(None, pl.String))
        matched = Membership.match(
            sets["members"], features, None if genes is None else load_genes(genes, needs_positions=False)
        )
        used = np.flatnonzero(sizes.allow(matched.members))
        covered = coverage(sets, matched, used, sizes, source, account)

        levels = measured.values[rows]
        distributions = Distributions.fit(levels.take(fitted, axis=1)) if fit is None else Distributions.of(stored)
        if save_fit and run.output:
            gsva_fit.write_gsva_fit(distributions.table(features["gene"]), run.output.staging, method)
        account.note(f"The kernel is {kernel}. Scores are relative to {'these people' if fit is None else 'the fit'}.")
        place = partial(_place, distributions, levels, kernel)
        places = np.vstack(
            list(run_tasks(place, range(0, len(rows), _GENES_PER_TASK), threads=run.threads, label="Genes"))
        )
        parts = [places[:, first : first + _PEOPLE_PER_TASK] for first in range(0, len(ids), _PEOPLE_PER_TASK)]
        score = partial(_score, matched.take(used), max_diff)
        values = np.hstack(list(run_tasks(score, parts, threads=run.threads, label="Sets")))
        scores = written_ids(ids).hstack(pl.DataFrame(dict(zip(_column_names(sets[used]), values, strict=True))))
        names = gene_map(matched)
        run.write("scores.tsv", scores)
        run.write("sets.tsv", covered)
        run.write("gene_map.tsv", names)
    return Gsva(scores, covered, names, account.dropped, run.record)


def _without_empty_people(measured: Expression, account: Account) -> Expression:
    (keys,), is_empty = person_keys([measured.people]), np.asarray(np.isnan(measured.values).all(axis=0))
    account.drop("person", keys.filter(is_empty), measured.people.source, "no gene has a value")
    people = measured.people._replace(ids=measured.people.ids.filter(~is_empty))
    return Expression(measured.genes, people, measured.values[:, ~is_empty]) if is_empty.any() else measured


def _usable_genes(measured: Expression, fitted: Ints, as_published: bool, account: Account) -> Ints:
    sample = measured.values if len(fitted) == measured.values.shape[1] else measured.values[:, fitted]
    reason = (
        pl.when(pl.Series(np.isnan(measured.values).sum(axis=1)) > 0)
        .then(pl.lit("it has missing values"))
        .when(pl.Series(~varies(sample)))
        .then(pl.lit("it is constant"))
        .when(is_y_copy(pl.col("gene")))
        .then(pl.lit("it is the Y copy of a pseudoautosomal gene"))
    )
    genes = measured.genes.with_columns(row=np.arange(len(measured.genes)), reason=reason)
    lost, kept, source = genes.drop_nulls("reason"), genes.filter(pl.col("reason").is_null()), measured.people.source
    account.drop("gene", lost["gene"], source, lost["reason"])
    require(
        len(kept) > 2, f"{source} has {len(kept)} genes that vary and have no missing value. Impute the missing ones."
    )
    if len(lost) > len(kept):
        account.warn(f"Only {len(kept):,} of the {len(genes):,} genes of {source} vary and have no missing value.")
    account.count("Genes ranked", len(kept))
    return (kept if as_published else kept.sort(unversioned(pl.col("gene")), "gene"))["row"].to_numpy()


def _genes_of_fit(measured: Expression, names: pl.Series, account: Account) -> Ints:
    """A person's ranking needs the very genes of the fit."""
    genes, source = measured.genes["gene"], measured.people.source
    whole = np.flatnonzero(~np.isnan(measured.values).any(axis=1))
    rows = names.replace_strict(genes.gather(whole), whole, default=None, return_dtype=pl.Int64)
    lacking = names.filter(rows.is_null())
    require(
        lacking.is_empty(),
        f"{source} lacks values of {len(lacking):,} genes of the fit ({examples(lacking)}). Fit again without them.",
    )
    account.drop("gene", genes.filter(~genes.is_in(names.implode())), source, "it is not in the fit")
    return rows.to_numpy()


def _place(distributions: Distributions, levels: Floats, kernel: Kernel, first: int) -> Ints:
    return distributions.places(levels[first : first + _GENES_PER_TASK], kernel, first)


def _score(sets: Membership, max_diff: bool, places: Ints) -> Floats:
    return walk(rank_genes(places), sets.members, max_diff=max_diff)


def _column_names(sets: pl.DataFrame) -> list[str]:
    """A set's name, after its collection's if another column has the same."""
    name = pl.col("gene_set")
    clashes = name.is_duplicated() | name.is_in(["IID", "FID"])
    return sets.select(pl.when(clashes).then(pl.col("collection") + ":" + name).otherwise(name)).to_series().to_list()
