"""Usage: python ld.py BED_PREFIX FOLDER. Stores LD within 3 cM with magenpy, and prints the CPU seconds."""

import sys
import time

import magenpy

started = time.process_time()
loader = magenpy.GWADataLoader(bed_files=sys.argv[1], temp_dir=f"{sys.argv[2]}.temp", threads=1)
loader.compute_ld(estimator="windowed", cm_window_size=3, output_dir=sys.argv[2])
print("\nRESULT", time.process_time() - started)
