"""Storing LD, beside magenpy."""

import shutil

import numpy as np
import polars as pl

from benchmarks.inputs import linked_blocks, write_bed
from benchmarks.timing import PEER_SCRIPTS, Row, grexkit, location, measure, reported

N_PEOPLE, N_VARIANTS = 2_000, 20_000
BASES_PER_VARIANT, CM_PER_VARIANT = 2_100, 0.0045  # as on chromosome 22 at HapMap3's density


def run(folder):
    python = location("GREXKIT_MAGENPY_PYTHON")
    prefix = write_bed(
        folder / "panel", N_VARIANTS, N_PEOPLE, linked_blocks(N_VARIANTS, N_PEOPLE, np.random.default_rng(0))
    )
    bim, number = pl.read_csv(f"{prefix}.bim", separator="\t", has_header=False), pl.int_range(1, N_VARIANTS + 1)
    bim = bim.with_columns(
        (number * CM_PER_VARIANT).alias(bim.columns[2]), (number * BASES_PER_VARIANT).alias(bim.columns[3])
    )
    bim.write_csv(f"{prefix}.bim", separator="\t", include_header=False)

    shutil.rmtree(folder / "magenpy", ignore_errors=True)
    theirs = reported(measure(python, PEER_SCRIPTS / "ld.py", prefix, folder / "magenpy"))[0][0]
    for precision in ("int8", "float32"):
        ours = grexkit("ld", genotypes=prefix, precision=precision, out=folder / precision)
        sizes = [
            sum(file.stat().st_size for file in (folder / name).rglob("*")) / 1e6 for name in ("magenpy", precision)
        ]
        job = f"LD of {N_VARIANTS:,} variants in {N_PEOPLE:,} people, 3 cM, `{precision}`"
        yield Row(job, "magenpy", theirs, ours, "{:.0f} MB and {:.0f} MB on disk".format(*sizes))
