"""``--keep`` and ``--extract``."""

from pathlib import Path

import numpy as np
import polars as pl

from grexkit.genetics.genotypes import Cohort
from grexkit.genetics.people import People, join_people
from grexkit.genetics.variants import site_names, variant_labels
from grexkit.io.id_lists import VARIANT_ID, all_passed, read_people_list, read_variant_list
from grexkit.io.people_tables import IID, people_of
from grexkit.runtime.account import Account
from grexkit.runtime.arrays import Ints
from grexkit.runtime.errors import InputError, examples
from grexkit.workflows.inputs import GenotypesInput, TableInput, load_genotypes, load_table


def load_kept(genotypes: GenotypesInput, keep: TableInput | None, account: Account) -> Cohort:
    """Open genotypes, with only the people in a list if there is one."""
    return kept(load_genotypes(genotypes, account), keep, account)


def kept(cohort: Cohort, keep: TableInput | None, account: Account) -> Cohort:
    """The people of a cohort who are in a list, or all."""
    if keep is None:
        return cohort
    return cohort.subset(join_people([cohort.people, load_people_list(keep)], account)[0])


def load_people_list(source: TableInput) -> People:
    """Read a list of people, in which a repeat does no harm."""
    if isinstance(source, pl.DataFrame):
        people = people_of(all_passed(load_table(source, "list of people", IID)))
    else:
        people = read_people_list(Path(source))
    return people._replace(ids=people.ids.unique(maintain_order=True))


def extracted(variants: pl.DataFrame, source: str, extract: TableInput | None, account: Account) -> Ints:
    """The rows of the variants that a list names, by ID or as ``chromosome:position:other:effect``; or else all."""
    if extract is None:
        return np.arange(len(variants))
    if isinstance(extract, pl.DataFrame):
        table = all_passed(load_table(extract, "list of variants", VARIANT_ID))
        name, wanted = table.source, table.text(table.require(*VARIANT_ID))
    else:
        name, wanted = Path(extract).name, read_variant_list(Path(extract))
    is_listed = variants["id"].is_in(wanted.implode()).fill_null(False) | site_names(variants).is_in(wanted.implode())
    if not is_listed.any():
        raise InputError(
            f"None of the variants in {name} ({examples(wanted)}) is in {source} "
            f"({examples(variant_labels(variants.head(4)))}). Name them alike."
        )
    account.drop("variant", variant_labels(variants.filter(~is_listed)), source, f"not in {name}")
    return is_listed.arg_true().cast(pl.Int64).to_numpy()
