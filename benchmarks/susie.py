"""The sum of single effects beside susieR, on the same inputs."""

import time

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.timing import PEER_SCRIPTS, Ours, Row, location, measure, reported
from grexkit.methods.finemap.susie import fit_effects
from grexkit.methods.simulate import draw_region

LOCI, EFFECTS, VARIANCE, ODDS = 10, 5, 50.0, 2e-4


def run(folder):
    for n_regions in (2, 6):
        rng, cases = np.random.default_rng(n_regions), []
        for number in range(LOCI):
            calls = np.vstack([draw_region(rng).genotypes(4000, rng) for _ in range(n_regions)]).astype(float)
            calls = calls[calls.std(axis=1) > 0]
            calls = (calls - calls.mean(axis=1, keepdims=True)) / calls.std(axis=1, keepdims=True) / np.sqrt(4000)
            z = calls @ (rng.normal(0, 9, 3) @ calls[rng.choice(len(calls), 3)] + rng.normal(size=4000))
            cases.append((z, calls @ calls.T))
            np.vstack(cases[-1]).tofile(folder / f"{number}.bin")
        cost = measure(
            location("GREXKIT_SUSIE_RSCRIPT"), PEER_SCRIPTS / "susie.R", folder, LOCI, EFFECTS, VARIANCE, ODDS
        )
        with threadpool_limits(1):
            for _ in range(2):
                started = time.process_time()
                fits = [fit_effects(z, r, np.full(len(z), ODDS), np.full(len(z), VARIANCE), EFFECTS) for z, r in cases]
                for fit, (_, r) in zip(fits, cases, strict=True):
                    fit.credible_sets(r)
                ours = (time.process_time() - started) / LOCI
        theirs = np.mean(reported(cost))
        gap = max(np.abs(fit.pip - np.fromfile(folder / f"{k}.pip")).max() for k, fit in enumerate(fits))
        job = f"{EFFECTS} single effects among {len(z):,} variables, with credible sets"
        yield Row(job, "`susie_rss`", theirs, Ours(None, ours), f"probabilities differ by {gap:.0e}")
