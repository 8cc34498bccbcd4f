"""Usage: python viprs_fit.py BED_PREFIX GWAS OUT. Goes from genotypes to VIPRS weights, and prints the CPU seconds."""

import sys
import tempfile
import time

import magenpy
import viprs

with tempfile.TemporaryDirectory() as scratch:
    started = time.process_time()
    loader = magenpy.GWADataLoader(
        bed_files=sys.argv[1], sumstats_files=sys.argv[2], sumstats_format="fastGWA", temp_dir=scratch, threads=1
    )
    loader.compute_ld(estimator="windowed", cm_window_size=3, output_dir=scratch)
    table = viprs.VIPRS(loader, threads=1).fit().to_table()
    print("\nRESULT", time.process_time() - started)
    frequency = next(iter(loader.genotype.values())).maf  # the effects are per standard deviation
table["weight"] = table["BETA"] / (2 * frequency * (1 - frequency)) ** 0.5
table.rename(columns={"SNP": "id"})[["id", "weight"]].to_csv(sys.argv[3], index=False)
