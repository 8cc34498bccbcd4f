"""The traits of a sequence analysis: columns of a table, diagnoses over time, and brain measures by visit."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from grexkit.genetics.people import People, join_people
from grexkit.io import visits as visit_format
from grexkit.io.freesurfer import HEAD_SIZE, freesurfer_from_table, read_freesurfer
from grexkit.io.people_tables import IID, Trait, people_of, read_trait
from grexkit.io.tables import Table
from grexkit.methods.sequence import longitudinal
from grexkit.runtime.account import Account
from grexkit.runtime.arrays import Floats, Ints
from grexkit.runtime.errors import InputError, examples
from grexkit.workflows.inputs import TableInput, listed, load_table, require
from grexkit.workflows.samples import Covariates, load_sample, refuse_imputed
from grexkit.workflows.selection import load_people_list

FEWEST_PEOPLE = 20


class Measure(NamedTuple):
    """A brain measure at one visit, in everyone, and the head sizes to adjust it for, if any."""

    region: str
    measure: str
    visit: str
    values: Floats
    head_sizes: Floats | None

    @property
    def name(self) -> str:
        """What results call it."""
        return ":".join(filter(None, self[:3]))


@dataclass(frozen=True)
class Subjects:
    """The people with features, every covariate and some trait, in order of ID.

    Attributes
    ----------
    rows
        Theirs in the features.
    visits
        Their diagnoses over time, if those were given.
    """

    people: People
    rows: Ints
    covariates: Floats
    traits: list[Trait]
    measures: list[Measure]
    visits: pl.DataFrame | None

    @classmethod
    def load(cls, featured: People, options: Mapping[str, Any], account: Account) -> "Subjects":
        """From the arguments of a command."""
        names, covariates, visits, traits = (
            list(dict.fromkeys(listed(options["trait"]))),
            Covariates.of(options),
            None,
            [],
        )
        if options["diagnoses"] is not None:
            visits = visit_format.visits_from_table(load_table(options["diagnoses"], "diagnoses", visit_format.KEYS))
            traits += _from_visits(
                featured, visits, [name for name in names if name in longitudinal.TRAITS], options["horizon"], account
            )
        if others := [name for name in names if name not in [trait.name for trait in traits]]:
            require(
                options["phenotypes"] is not None,
                f"--trait {others[0]} needs --phenotypes; --diagnoses gives only {', '.join(longitudinal.TRAITS)}.",
            )
            refuse_imputed(table := load_table(options["phenotypes"], "phenotypes", IID), others)
            found = (read_trait(table, name, covariates.missing_codes, options["trait_type"]) for name in others)
            traits += [
                trait._replace(values=spread(trait.values, people_of(table), featured, account)) for trait in found
            ]
        measures = _load_measures(featured, options, account) if options.get("imaging") is not None else []
        require(
            bool(traits or measures), "There is nothing to predict. Give --trait, with --phenotypes or --diagnoses."
        )
        values = np.array([one.values for one in traits] + [one.values for one in measures])
        if options["keep"] is not None:
            is_kept = np.isin(
                np.arange(len(featured.ids)), join_people([featured, load_people_list(options["keep"])], account)[0]
            )
            values[:, ~is_kept] = np.nan
        sample = load_sample(
            featured,
            featured._replace(source="the traits"),
            values,
            covariates,
            account,
            [*names, *listed(options.get("group"))],
        )
        order = featured.ids[sample.in_genotypes].select(pl.arg_sort_by(featured.ids.columns)).to_series().to_numpy()
        rows = sample.in_genotypes[order]
        traits = [trait._replace(values=trait.values[rows]) for trait in traits]
        for trait in traits:
            own = trait.values[~np.isnan(trait.values)]
            require(
                _is_usable(own),
                f"{trait.name} has {len(own)} people with features, or does not vary. It needs {FEWEST_PEOPLE}.",
            )
            account.count(f"People with {trait.name}", len(own))
            if trait.binary:
                account.count(f"Cases of {trait.name}", own.sum())
        measures = [
            one._replace(values=one.values[rows], head_sizes=None if one.head_sizes is None else one.head_sizes[rows])
            for one in measures
        ]
        usable = [one for one in measures if _is_usable(one.values[~np.isnan(one.values)])]
        if usable and usable[0].visit != measures[0].visit and any(trait.binary for trait in traits):
            raise InputError(
                f"Under {FEWEST_PEOPLE} people have a scan at the first visit, {measures[0].visit}, and later "
                f"scans can show the outcome. Add the first scans; or remove them to predict from {usable[0].visit}."
            )
        if len(usable) < len(measures):
            account.note(
                f"Brain measures left out as constant, or in under {FEWEST_PEOPLE} people: "
                f"{len(measures) - len(usable):,}."
            )
        people = featured._replace(ids=featured.ids[rows])
        visits = None if visits is None else visits.join(people.ids, on="IID", how="semi")
        return cls(people, rows, sample.covariates[:, order], traits, usable, visits)


def spread(values: Floats, theirs: People, ours: People, account: Account) -> Floats:
    """Put a file's values in the order of our people, with NaN for those that it lacks."""
    in_ours, in_theirs = join_people([ours, theirs], account)
    placed = np.full((len(ours.ids), *values.shape[1:]), np.nan)
    placed[in_ours] = values[in_theirs]
    return placed


def _is_usable(values: Floats) -> bool:
    return len(values) >= FEWEST_PEOPLE and bool(np.ptp(values) > 0)


def _from_visits(
    featured: People, visits: pl.DataFrame, names: Sequence[str], horizon: float, account: Account
) -> list[Trait]:
    table = longitudinal.traits_of(visits, horizon)
    people = People("the diagnoses", table.select("IID"))
    if "progression" in names:
        lost = table.drop_nulls("reason").join(featured.ids, on="IID", how="semi", maintain_order="left")
        account.drop("person", lost["IID"], "progression", lost["reason"])
    return [
        Trait(name, spread(table[name].cast(float).to_numpy(), people, featured, account), True)
        for name in dict.fromkeys(names)
    ]


def _load_measures(featured: People, options: Mapping[str, Any], account: Account) -> list[Measure]:
    """The first visit's measures come first."""
    parts = (
        freesurfer_from_table(Table.from_frame("the imaging", source))
        if isinstance(source, pl.DataFrame)
        else read_freesurfer(Path(source))
        for source in listed(options["imaging"])
    )
    rows = pl.concat(parts).filter(pl.col("value") > 0)  # FreeSurfer writes 0 for what it could not measure
    scans = _identify_scans(rows["scan"].unique().sort(), featured, options["scans"], account)
    rows = rows.join(_in_time(scans, needs_first=bool(options["trait"])), on="scan")
    key = ["row", "visit", "side", "region", "measure"]
    rows = rows.filter(pl.col("is_long") == pl.max("is_long").over(key))
    clashes = rows.filter(pl.max("value").over(key) > 1.001 * pl.min("value").over(key))["scan"].unique().sort()
    require(
        clashes.is_empty(),
        f"The scans {examples(clashes)} give one person and visit different values. Keep one, or add --scans.",
    )
    rows = rows.group_by(key).agg(pl.min("value", "month"))
    if options["hemispheres"] == "apart":
        rows = rows.with_columns(region=(pl.col("side") + " " + pl.col("region")).str.strip_chars())
    else:
        rows = rows.filter(
            pl.len().over("row", "visit", "region", "measure") == pl.n_unique("side").over("region", "measure")
        )
    both = pl.when(pl.first("measure") == "thickness").then(pl.mean("value")).otherwise(pl.sum("value"))
    grouped = rows.sort("side").group_by("row", "month", "visit", "region", "measure").agg(both.alias("value"))
    grouped = grouped.group_by("visit", "region", "measure").agg("row", "value", pl.first("month"))
    grouped = grouped.sort("month", "visit", "measure", "region", nulls_last=True)
    columns = {}
    for visit, region, measure, people, values, _ in grouped.rows():
        columns[visit, region, measure] = np.full(len(featured.ids), np.nan)
        columns[visit, region, measure][people] = values
    account.note(f"The visits of the scans are {examples(grouped['visit'].unique(maintain_order=True), 12)}.")
    return [
        Measure(
            region,
            measure,
            visit,
            values,
            None if measure == "thickness" else columns.get((visit, HEAD_SIZE, "volume")),
        )
        for (visit, region, measure), values in columns.items()
        if region != HEAD_SIZE
    ]


def _in_time(scans: pl.DataFrame, *, needs_first: bool) -> pl.DataFrame:
    """Add ``month``, or the number in a name such as v2, and give the visits of one month their commonest name."""
    visits = scans["visit"]
    month = visit_format.months(visits).fill_null(visits.str.extract(r"(\d+)").cast(pl.Float64)).set(visits == "", 0)
    require(
        not (needs_first and month.has_nulls() and visits.n_unique() > 1),
        f"The first of the visits ({examples(visits.unique().sort())}) is unknown. Name them like bl and m06, in "
        "--scans if need be.",
    )
    named = pl.when(pl.col("month").is_null()).then("visit").otherwise(pl.col("visit").mode().min().over("month"))
    return scans.with_columns(month=month).with_columns(visit=named)


def _identify_scans(scans: pl.Series, featured: People, given: TableInput | None, account: Account) -> pl.DataFrame:
    """``scan row visit is_long``. By default a scan is named after its person, and perhaps after that its visit."""
    ids = featured.ids["IID"]
    require(
        ids.is_unique().all(), f"{featured.source} repeats IIDs, so scans cannot be matched to them. Make them unique."
    )
    rows, listing, found = dict(zip(ids, range(len(ids)), strict=True)), {}, []
    if given is not None:
        table = load_table(given, "scans", ("scan",))
        names, people, visits = (
            table.text(table.require(*aliases)) for aliases in (("scan",), IID, ("visit", "VISCODE"))
        )
        listing = dict(zip(names, zip(people, visits, strict=True), strict=True))
    for scan in scans:
        name, is_long = re.subn(r"\.long\..*", "", scan.rstrip("/").rpartition("/")[2])
        cuts = [len(name), *reversed([cut.start() for cut in re.finditer("[_.-]", name)])]
        guesses = [
            (person, name[cut + 1 :]) for cut in cuts for person in (name[:cut], name[:cut].removeprefix("sub-"))
        ]
        candidates = guesses if given is None else [listing[key] for key in (scan, name) if key in listing]
        found += [(scan, rows[person], visit, is_long) for person, visit in candidates if person in rows][:1]
    require(
        bool(found),
        f"No scan ({examples(scans)}) belongs to a person of {featured.source} ({examples(ids)}). Name scans like "
        "ID_m06, or give --scans, a table of scan, IID and visit.",
    )
    matched = pl.DataFrame(found, ["scan", "row", "visit", "is_long"], orient="row")
    account.drop(
        "person", scans.filter(~scans.is_in(matched["scan"].implode())), "the scans", f"not in {featured.source}"
    )
    return matched
