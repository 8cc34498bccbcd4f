"""Storing LD, beside magenpy."""

import shutil

import numpy as np

from benchmarks.inputs import linked_blocks, with_map, write_bed
from benchmarks.timing import PEER_SCRIPTS, Row, grexkit, location, measure, reported

N_PEOPLE, N_VARIANTS = 2_000, 20_000


def run(folder):
    python = location("GREXKIT_MAGENPY_PYTHON")
    prefix = write_bed(
        folder / "panel", N_VARIANTS, N_PEOPLE, linked_blocks(N_VARIANTS, N_PEOPLE, np.random.default_rng(0))
    )
    with_map(prefix)

    shutil.rmtree(folder / "magenpy", ignore_errors=True)
    theirs = reported(measure(python, PEER_SCRIPTS / "ld.py", prefix, folder / "magenpy"))[0][0]
    for precision in ("int8", "float32"):
        ours = grexkit("ld", genotypes=prefix, precision=precision, out=folder / precision)
        sizes = [
            sum(file.stat().st_size for file in (folder / name).rglob("*")) / 1e6 for name in ("magenpy", precision)
        ]
        job = f"LD of {N_VARIANTS:,} variants in {N_PEOPLE:,} people, 3 cM, `{precision}`"
        yield Row(job, "magenpy", theirs, ours, "{:.0f} MB and {:.0f} MB on disk".format(*sizes))
