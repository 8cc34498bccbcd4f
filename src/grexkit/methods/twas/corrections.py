"""What is done to a table of tests as a whole: variance control, combination over methods, multiple testing."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from grexkit.methods.twas.catalogue import ASSOCIATION_TESTS, COMBINED, OK
from grexkit.stats.pvalues import bonferroni_log_p, cauchy_log_p, chi2_log_p, chi2_statistic, fdr_log_p

FAMILY = ("trait", "test", "trained_on", "model")
"""Multiple testing is corrected within each of these, over all genes and tissues."""

_MODEL = ("gene", "tissue", "trait")


def control_variance(rows: pl.DataFrame, heritability: Mapping[str, float]) -> pl.DataFrame:
    """Divide each association test's chi-square by ``1 + phi N h2``, and keep ``z_raw`` and ``log_p_raw``.

    A test of several predictors takes the largest of their ``phi``. Rows with no ``phi`` stay as they are, and have
    no ``inflation``.

    Parameters
    ----------
    rows
        With ``n_effective``, the sample size that goes with the heritability's scale.
    heritability
        Of each trait.
    """
    test, linear, quadratic = pl.col("test"), pl.col("phi"), pl.col("phi_quadratic")
    phi = (
        pl.when(test.is_in(["linear", "delivr", "multi-tissue"]))
        .then(linear)
        .when(test == "quadratic")
        .then(quadratic)
        .when(test == "linear-quadratic")
        .then(pl.max_horizontal(linear, quadratic))
    )
    h2 = pl.col("trait").replace_strict(heritability, default=None, return_dtype=pl.Float64)
    inflation = pl.when(pl.col("log_p").is_not_null()).then(1 + phi.clip(0) * pl.col("n_effective") * h2)
    rows = rows.with_columns(inflation=inflation, z_raw="z", log_p_raw="log_p")
    log_p, df, factor = (rows[name].to_numpy() for name in ("log_p", "df", "inflation"))
    corrected = pl.Series(chi2_log_p(chi2_statistic(log_p, df) / factor, df)).fill_nan(None)
    root = pl.col("inflation").sqrt().fill_null(1)
    return rows.with_columns(pl.col("z") / root, pl.col("se") * root, log_p=pl.coalesce(corrected, "log_p"))


def combine_methods(rows: pl.DataFrame, cap: float) -> pl.DataFrame:
    """Add, for each model and trait, the Cauchy combination of its association tests."""
    methods = rows.filter(pl.col("test").is_in(ASSOCIATION_TESTS))
    methods = methods.unique([*_MODEL, "test"], keep="last", maintain_order=True)  # DeLIVR's last row sums up the rest
    n_methods = methods["test"].n_unique()
    methods = methods.sort(*_MODEL, maintain_order=True)
    combined = methods.gather_every(n_methods).with_columns(
        pl.when(False).then(pl.col("effect", "se", "z", "trained_on", "^z_raw$", "^inflation$")).name.keep(),
        n_variants=methods["n_variants"].to_numpy().reshape(-1, n_methods).max(axis=1),
        test=pl.lit(COMBINED),
    )
    for column in {"log_p", "log_p_raw"} & set(rows.columns):
        log_p = cauchy_log_p(methods[column].to_numpy().reshape(-1, n_methods), cap=cap)
        combined = combined.with_columns(pl.Series(column, log_p).fill_nan(None))
    status = pl.when(pl.col("log_p").is_null()).then("status").otherwise(pl.lit(OK))
    return pl.concat([rows, combined.with_columns(status=status)])


def adjust_for_multiple_tests(rows: pl.DataFrame) -> pl.DataFrame:
    """Add ``log_fdr`` and ``log_bonferroni``. TEDE has them only over the genes that its own model found."""
    log_p, is_tede = rows["log_p"].to_numpy(), (rows["test"] == "tede").to_numpy()
    adjusted = np.full((2, len(rows)), np.nan)
    rows = rows.with_row_index()

    def adjust(members: pl.DataFrame) -> None:
        for family in members.group_by(FAMILY).agg("index")["index"]:
            index = family.to_numpy()
            adjusted[:, index] = fdr_log_p(log_p[index]), bonferroni_log_p(log_p[index])

    adjust(rows.filter(~is_tede))
    hits = rows.filter(adjusted[1] < np.log(0.05)).select(*_MODEL, model="test")
    adjust(rows.filter(is_tede).join(hits, on=[*_MODEL, "model"], how="semi"))
    return rows.drop("index").with_columns(log_fdr=adjusted[0], log_bonferroni=adjusted[1])
