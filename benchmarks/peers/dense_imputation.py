"""Usage: python dense_imputation.py BED_PREFIX GWAS OUT. Solves LS-imputation densely, and prints the CPU seconds."""

import sys
import time

import numpy as np
import polars as pl
from bed_reader import open_bed
from scipy import linalg

started = time.process_time()
a = open_bed(f"{sys.argv[1]}.bed").read(dtype=np.float64, num_threads=1)
a -= a.mean(axis=0)
a /= np.vecdot(a.T, a.T)
gram = linalg.blas.dsyrk(1, a)
gram[np.diag_indices(len(gram))] += 1e-6
beta = pl.read_csv(sys.argv[2], separator="\t")["beta"].to_numpy()
np.save(sys.argv[3], linalg.cho_solve(linalg.cho_factor(gram, overwrite_a=True, check_finite=False), a @ beta))
print("RESULT", time.process_time() - started)
