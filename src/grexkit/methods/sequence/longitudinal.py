"""Traits that follow from diagnoses over time. Visits are rows of ``IID month stage``."""

import polars as pl

NORMAL, MCI, DEMENTIA = "normal", "MCI", "dementia"
TRAITS = ("dementia", "impairment", "progression")

_STAGE, _MONTH = pl.col("stage"), pl.col("month")


def traits_of(visits: pl.DataFrame, horizon: float) -> pl.DataFrame:
    """``IID``, the three traits, and the ``reason`` why a person has no value of ``progression``.

    ``dementia`` is 1 if ever demented and 0 if always normal; ``impairment`` counts MCI as a case too. ``progression``
    is for people with MCI at their first visit: 1 for dementia within ``horizon`` months of it, and 0 for MCI still at
    or after that.
    """
    elapsed = _MONTH - _MONTH.min()
    people = (
        visits.sort("IID", "month")
        .group_by("IID", maintain_order=True)
        .agg(
            first=_STAGE.first(),
            demented=(_STAGE == DEMENTIA).any(),
            impaired=(_STAGE != NORMAL).any(),
            progresses=((_STAGE == DEMENTIA) & (elapsed <= horizon)).any(),
            reverts=(_STAGE == NORMAL).any(),
            stays=((_STAGE == MCI) & (elapsed >= horizon)).any(),
        )
    )
    reason = (
        pl.when(pl.col("first") != MCI)
        .then(pl.lit("no MCI at their first visit"))
        .when("reverts")
        .then(pl.lit("their MCI reverts to normal"))
        .when(~pl.col("progresses"), ~pl.col("stays"))
        .then(pl.lit(f"their state at {horizon:g} months is unknown"))
    )
    return people.select(
        "IID",
        dementia=pl.when(pl.col("demented") | ~pl.col("impaired")).then("demented").cast(pl.Int64),
        impairment=pl.col("impaired").cast(pl.Int64),
        progression=pl.when(reason.is_null()).then("progresses").cast(pl.Int64),
        reason=reason,
    )


def trajectories(visits: pl.DataFrame) -> pl.DataFrame:
    """``trajectory people``: how many pass through each series of stages."""
    paths = (
        visits.sort("IID", "month")
        .group_by("IID")
        .agg(_STAGE.filter(_STAGE.ne_missing(_STAGE.shift())).str.join(" → ").alias("trajectory"))
    )
    return paths.group_by("trajectory").len("people").sort("people", "trajectory", descending=[True, False])
