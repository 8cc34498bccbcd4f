"""Polygenic scores, beside bigsnpr, VIPRS and PRS-CS."""

import polars as pl

from benchmarks.polygenic import CAUSAL_SHARES, N_GWAS, N_VARIANTS, held_out_r2, write_prscs_panel, write_study
from benchmarks.timing import PEER_SCRIPTS, Row, command, grexkit, kept, location, measure, reported


def run(folder):
    write_study(folder)
    command("ld", genotypes=folder / "panel", out=folder / "ld")
    jobs = (
        ("LDpred2-auto, 30 chains, from stored LD", "bigsnpr", _bigsnpr, {"ld": folder / "ld", "chains": 30}),
        ("LDpred2-auto, from genotypes", "VIPRS", _viprs, {"ld": folder / "panel"}),
        ("PRS-CS-auto, from its own panel", "PRS-CS", _prscs, {"ld": write_prscs_panel(folder), "method": "prscs"}),
    )
    for job, peer, fit, options in jobs:
        for trait in CAUSAL_SHARES:
            theirs, weights = fit(folder, trait)
            ours = grexkit("prs", sumstats=folder / f"{trait}.fastGWA", out=folder / "ours", report=False, **options)
            r2 = (held_out_r2(folder, trait, one) for one in (weights, folder / "ours"))
            check = "held-out r²: {:.4f} and {:.4f}".format(*r2)
            yield Row(f"{job}, {N_VARIANTS:,} variants, {trait} trait", peer, theirs, ours, check)


def _bigsnpr(folder, trait):
    return _script(folder, trait, location("GREXKIT_BIGSNPR_RSCRIPT"), "ldpred2.R")


def _viprs(folder, trait):
    return _script(folder, trait, location("GREXKIT_MAGENPY_PYTHON"), "viprs_fit.py")


def _script(folder, trait, interpreter, name):
    weights = folder / f"{name}.{trait}.csv"
    words = interpreter, PEER_SCRIPTS / name, folder / "panel", folder / f"{trait}.fastGWA", weights
    return kept(weights.with_suffix(".json"), lambda: reported(measure(*words))[0][0]), pl.read_csv(weights)


def _prscs(folder, trait):
    gwas, out = folder / f"{trait}.prscs.txt", folder / f"prscs.{trait}"
    table = pl.read_csv(folder / f"{trait}.fastGWA", separator="\t", infer_schema=False)
    table.select("SNP", "A1", "A2", "BETA", "SE").write_csv(gwas, separator="\t")
    options = {"ref_dir": write_prscs_panel(folder), "bim_prefix": folder / "test", "sst_file": gwas, "out_dir": out}
    words = [f"--{name}={value}" for name, value in (options | {"n_gwas": N_GWAS, "chrom": 1, "seed": 1}).items()]
    program = location("GREXKIT_PEER_PYTHON"), location("GREXKIT_PRSCS") / "PRScs.py"
    seconds = kept(folder / f"prscs.{trait}.json", lambda: measure(*program, *words).cpu)
    weights = pl.read_csv(next(folder.glob(f"{out.name}_pst_eff_*")), separator="\t", has_header=False)
    return seconds, weights.select(id=pl.nth(1), weight=pl.nth(5))
