"""APOE's two sites, the epsilon genotypes that they make, and the named regions of long-range LD."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from grexkit.genetics.genotypes import Genotypes
from grexkit.genetics.harmonise import Matching, candidates, harmonise
from grexkit.genetics.panel import GenotypePanel
from grexkit.genetics.variants import normalise_variants
from grexkit.runtime.account import Account
from grexkit.runtime.arrays import Floats

Build: TypeAlias = Literal["GRCh37", "GRCh38"]

_ALLELES = pl.DataFrame(
    {"chromosome": "19", "id": ["rs429358", "rs7412"], "effect_allele": ["C", "T"], "other_allele": ["T", "C"]}
)
SITES: dict[Build, pl.DataFrame] = {
    "GRCh37": _ALLELES.with_columns(position=pl.Series([45_411_941, 45_412_079])),
    "GRCh38": _ALLELES.with_columns(position=pl.Series([44_908_684, 44_908_822])),
}
"""The effect alleles are those of e4 and of e2."""
REGIONS: dict[str, dict[Build, tuple[str, int, int]]] = {
    "APOE": {"GRCh37": ("19", 44_400_000, 46_500_000), "GRCh38": ("19", 43_890_000, 46_000_000)},
    "MHC": {"GRCh37": ("6", 25_000_000, 34_000_000), "GRCh38": ("6", 25_000_000, 34_000_000)},
}

_UNCERTAIN = 0.2  # how far a dosage may be from a whole number


class ApoeCounts(NamedTuple):
    """Each person's alleles of e4 and of e2, NaN without a call; and the build, if a site is at its known place."""

    counts: Floats | None
    build: Build | None


def find_apoe(genotypes: Genotypes) -> ApoeCounts:
    """Look for the sites on either build, or by rsID. ``counts`` is None unless both are there."""
    panel, found, build = GenotypePanel(genotypes), None, None
    ways: list[tuple[Build, Literal["position", "id"]]] = [
        ("GRCh37", "position"),
        ("GRCh38", "position"),
        ("GRCh37", "id"),
    ]
    for name, on in ways:
        sites = normalise_variants(SITES[name]).with_columns(frequency=pl.lit(None, pl.Float64))
        genotypes.prefetch(candidates(sites, genotypes.variants))
        if on == "position":
            sites = sites.with_columns(id=pl.lit(None, pl.String))
        matches = harmonise(sites, "APOE", panel, Matching(on), Account())
        build = build or (name if on == "position" and matches["row"].count() else None)
        found = matches if found is None and matches["row"].count() == 2 else found
    if found is None:
        return ApoeCounts(None, build)
    dosages = genotypes.read(found["row"].to_numpy()).astype(float)
    dosages[(dosages < 0) | (np.abs(dosages - np.rint(dosages)) > _UNCERTAIN)] = np.nan
    return ApoeCounts(np.rint(np.where(found["swapped"].to_numpy()[:, None], 2 - dosages, dosages)), build)


def epsilon_genotypes(counts: Floats) -> pl.DataFrame:
    """``genotype e2 e4 status``, without phase: alleles are paired so that as few as possible are the very rare e1."""
    people = pl.DataFrame({"e4": counts[0], "e2": counts[1]}).fill_nan(None).cast(pl.Int64)
    e1 = (pl.col("e2") + pl.col("e4") - 2).clip(0)
    people = people.select(e1=e1, e2=pl.col("e2") - e1, e3=2 - pl.col("e2") - pl.col("e4") + e1, e4=pl.col("e4") - e1)
    alleles = pl.concat_list(pl.lit(name).repeat_by(pl.col(name)) for name in people.columns)
    genotype = pl.when(pl.col("e1").is_not_null()).then(alleles.list.join("/"))
    status = (
        pl.when(genotype.is_null())
        .then(pl.lit("a site has no certain call"))
        .when(genotype == "e2/e4")
        .then(pl.lit("may be the very rare e1/e3"))
        .otherwise(pl.lit("ok"))
    )
    return people.select(genotype=genotype, e2="e2", e4="e4", status=status)
