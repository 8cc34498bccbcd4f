"""The one join on people. IDs are text, and are never changed to make them match."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from grexkit.runtime.account import Account
from grexkit.runtime.arrays import Ints
from grexkit.runtime.errors import InputError, examples
from grexkit.runtime.seeds import generator


class People(NamedTuple):
    """The people of one file: ``ids`` has the column ``IID``, and ``FID`` if the file has one."""

    source: str
    ids: pl.DataFrame


def person_keys(lists: Sequence[People]) -> list[pl.Series]:
    """Identify people by IID, or by FID and IID where any of the lists repeats an IID."""
    repeating = [people for people in lists if people.ids["IID"].is_duplicated().any()]
    if not repeating:
        return [people.ids["IID"] for people in lists]
    keys = [people.ids.select(pl.concat_str(pl.col("^[FI]ID$"), separator=" ")).to_series() for people in lists]
    for people, key in zip(lists, keys, strict=True):
        if len(repeats := key.filter(key.is_duplicated()).unique(maintain_order=True)):
            raise InputError(
                f"{people.source} lists some people more than once ({examples(repeats)}). "
                "Keep one row for each, or tell them apart with an FID column."
            )
    for people in lists:
        if "FID" not in people.ids.columns:
            raise InputError(
                f"{repeating[0].source} repeats IIDs in different families, but {people.source} has no FID column "
                "to tell them apart. Add one, or make the IIDs unique."
            )
    return keys


def join_people(lists: Sequence[People], account: Account) -> list[Ints]:
    """Find the people who are in every list: their rows in each, in the order of the first.

    People with a negative ID, which is how biobanks mark withdrawn consent, are left out.
    """
    keys = person_keys(lists)
    withdrawn = lists[0].ids["IID"].str.contains(r"^-\d+$")
    account.drop("person", keys[0].filter(withdrawn), lists[0].source, "withdrawn (negative ID)")
    shared = keys[0].filter(~withdrawn)
    for people, key in zip(lists[1:], keys[1:], strict=True):
        found = shared.is_in(key.implode())
        if not found.any():
            raise InputError(_explain_no_match(lists[0], people, shared))
        account.drop("person", shared.filter(~found), lists[0].source, f"not in {people.source}")
        strangers = key.filter(~key.is_in(keys[0].implode()))
        account.drop("person", strangers, people.source, f"not in {lists[0].source}")
        if len(strangers) and (respelling := _respelling(lists[0], people, strangers)):
            account.warn(f"Some IDs in {people.source} are left out that would match {lists[0].source} {respelling}.")
        shared = shared.filter(found)
    return [shared.replace_strict(key, np.arange(len(key)), return_dtype=pl.Int64).to_numpy() for key in keys]


def written_ids(ids: pl.DataFrame) -> pl.DataFrame:
    """The columns that identify people in a result: ``IID``, and ``FID`` only if it is needed."""
    return ids.select("IID", "FID") if ids["IID"].is_duplicated().any() else ids.select("IID")


def shuffled_ranks(ids: pl.DataFrame, seed: int) -> Ints:
    """Rank people at random, in a way that does not depend on the order of any file."""
    by_id = ids.select(pl.arg_sort_by([name for name in ("IID", "FID") if name in ids.columns])).to_series()
    ranks = np.empty(len(ids), dtype=np.int64)
    ranks[by_id.to_numpy()] = generator(seed, "people").permutation(len(ids))
    return ranks


def _explain_no_match(first: People, other: People, remaining: pl.Series) -> str:
    respelling = _respelling(first, other, other.ids["IID"])
    return (
        f"{first.source} and {other.source} have no people in common"
        f"{' who are also in the other files' if len(remaining) < len(first.ids) else ''}.\n"
        f"  IDs in {first.source}: {examples(first.ids['IID'])}\n"
        f"  IDs in {other.source}: {examples(other.ids['IID'])}\n"
        + (f"  They would match {respelling}. Spell them alike." if respelling else "  Check the files and the IIDs.")
    )


def _respelling(first: People, other: People, strangers: pl.Series) -> str | None:
    """Name a change of spelling under which some of the other list's unmatched IDs would be found in the first."""
    unmatched = first.ids.filter(~pl.col("IID").is_in(other.ids["IID"].implode()))["IID"]
    respellings = {
        "without leading zeros": pl.first().str.strip_chars_start("0"),
        "in the same letter case": pl.first().str.to_lowercase(),
        "without a decimal point": pl.first().str.strip_suffix(".0"),
        "if FID_IID were split into FID and IID": pl.first().str.replace("^[^_]*_", ""),
    }
    for description, respell in respellings.items():
        ours, theirs = (ids.to_frame().select(respell).to_series() for ids in (unmatched, strangers))
        if ours.is_in(theirs.implode()).any():
            return description
    return None
