"""The table of results that every kind of TWAS writes."""

import numpy as np
import polars as pl

from grexkit.genetics.variants import chromosome_order
from grexkit.stats.pvalues import bonferroni_log_p, fdr_log_p, to_p

COLUMNS = (
    *("gene", "tissue", "test", "n", "n_variants", "effect", "se", "z", "p", "neg_log10_p", "fdr", "status"),
    *("trait", "trained_on", "bonferroni", "symbol", "chromosome", "position", "n_model_variants", "variance_kept"),
)
FAMILY = ("trait", "test", "trained_on")
"""Multiple testing is corrected within each of these, over all genes and tissues."""


def finish_results(rows: pl.DataFrame) -> pl.DataFrame:
    """Turn ``log_p`` into p-values, raw and adjusted, and put the rows in order along the genome."""
    log_p = rows["log_p"].to_numpy()
    fdr, bonferroni = np.empty(len(rows)), np.empty(len(rows))
    for family in rows.with_row_index().group_by(FAMILY).agg("index")["index"]:
        members = family.to_numpy()
        fdr[members], bonferroni[members] = fdr_log_p(log_p[members]), bonferroni_log_p(log_p[members])
    columns = {
        "p": to_p(log_p),
        "neg_log10_p": np.abs(log_p) / np.log(10),
        "fdr": to_p(fdr),
        "bonferroni": to_p(bonferroni),
    }
    rows = rows.with_columns(**columns).fill_nan(None)
    return rows.sort(*chromosome_order(), "position", "gene", "tissue", maintain_order=True, nulls_last=True).select(
        COLUMNS
    )
