"""How well an imputed trait's GWAS repeats its source, and how well imputed traits agree with each other."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
import polars as pl

from grexkit.runtime.arrays import Floats
from grexkit.stats.prediction import variance_explained
from grexkit.stats.regression import fit_null

GENOME_WIDE = 5e-8


def recovery(found: pl.DataFrame, source: pl.DataFrame) -> dict[str, float | None]:
    """Compare two GWAS with the columns ``row beta se z log_p``, on the variants that both have.

    ``z_error`` is the root mean square difference of their z-scores, which grows whichever of the three is off.
    """
    both, hit = found.join(source, on="row", suffix="2"), np.log(GENOME_WIDE)
    figures = both.select(
        n_variants=pl.len(),
        **{f"r_{name}": pl.corr(name, f"{name}2") for name in ("beta", "se", "log_p")},
        z_error=((pl.col("z") - pl.col("z2")) ** 2).mean().sqrt(),
        hits=(pl.col("log_p") < hit).sum(),
        source_hits=(pl.col("log_p2") < hit).sum(),
        shared_hits=(pl.max_horizontal("log_p", "log_p2") < hit).sum(),
    )
    return figures.fill_nan(None).row(0, named=True)


def pairwise_r2(traits: Mapping[str, Floats]) -> pl.DataFrame:
    """``first second n r2 kind`` for each two traits, in the people with both; Nagelkerke's if either is 0 or 1."""
    rows = []
    for (first, x), (second, y) in combinations(traits.items(), 2):
        both = ~np.isnan(x) & ~np.isnan(y)
        x, y = sorted((x[both], y[both]), key=_is_binary)
        r2, binary = None, _is_binary(y)
        if both.sum() > 3 and np.ptp(x) > 0 and np.ptp(y) > 0:
            r2 = variance_explained(fit_null(y, np.ones((1, len(y))), binary=binary), y, x).value
        rows.append((first, second, int(both.sum()), r2, "Nagelkerke" if binary else "linear"))
    schema = {"first": pl.String, "second": pl.String, "n": pl.Int64, "r2": pl.Float64, "kind": pl.String}
    return pl.DataFrame(rows, schema, orient="row")


def _is_binary(values: Floats) -> bool:
    return bool(np.isin(values, (0, 1)).all())
