"""A polygenic study: an LD panel, a GWAS of a sparse and of a dense trait, and people to judge scores in."""

import numpy as np
import polars as pl
from scipy.special import ndtr

from benchmarks.inputs import variant_table, with_map, write_bed
from grexkit.methods.simulate import REGION_VARIANTS, draw_region

N_VARIANTS, N_PANEL, N_GWAS, N_TEST, H2 = 20_000, 2_000, 50_000, 10_000, 0.3
CAUSAL_SHARES = {"sparse": 0.005, "dense": 0.2}


def write_study(folder):
    """Write ``panel`` and ``test`` genotypes, ``traits.tsv`` and a GWAS named after each trait, once."""
    if (folder / "traits.tsv").exists():
        return
    rng, n_people = np.random.default_rng(0), N_PANEL + N_TEST + N_GWAS
    regions = [draw_region(rng) for _ in range(-(-N_VARIANTS // REGION_VARIANTS))]
    calls = np.vstack([region.genotypes(n_people, rng) for region in regions])[:N_VARIANTS]
    sds = np.concatenate([np.sqrt(2 * region.frequencies * (1 - region.frequencies)) for region in regions])
    effects = np.array([rng.normal(size=N_VARIANTS) * (rng.random(N_VARIANTS) < p) for p in CAUSAL_SHARES.values()])
    effects /= np.sqrt(sds[:N_VARIANTS])  # rarer variants explain less, as in real traits
    blocks = [slice(first, first + 200) for first in range(0, N_VARIANTS, 200)]
    genetic = sum(effects[:, block] @ calls[block] for block in blocks)
    traits = np.sqrt(H2) * genetic / genetic.std(axis=1, keepdims=True) + rng.normal(0, np.sqrt(1 - H2), genetic.shape)

    panel, test, gwas = slice(N_PANEL), slice(N_PANEL, N_PANEL + N_TEST), slice(N_PANEL + N_TEST, None)
    with_map(write_bed(folder / "panel", N_VARIANTS, N_PANEL, [calls[:, panel]]))
    variants = with_map(write_bed(folder / "test", N_VARIANTS, N_TEST, [calls[:, test]]))
    y = traits[:, gwas] - traits[:, gwas].mean(axis=1, keepdims=True)
    products = np.hstack([y @ calls[block, gwas].T for block in blocks])
    variances = np.concatenate([calls[block, gwas].var(axis=1) for block in blocks])
    for name, trait, product in zip(CAUSAL_SHARES, y, products, strict=True):
        beta = product / variances / N_GWAS
        se = np.sqrt((trait.var() / variances - beta**2) / (N_GWAS - 2))
        table = variants.select(CHR="chromosome", SNP="id", POS="position", A1="effect_allele", A2="other_allele")
        table = table.with_columns(N=N_GWAS, AF1=calls[:, gwas].mean(axis=1) / 2, BETA=beta, SE=se)
        table.with_columns(P=2 * ndtr(-np.abs(beta / se))).write_csv(folder / f"{name}.fastGWA", separator="\t")
    table = pl.DataFrame(dict(zip(CAUSAL_SHARES, traits[:, test], strict=True)))
    table.select(pl.format("P{}", pl.row_index()).alias("IID"), pl.all()).write_csv(
        folder / "traits.tsv", separator="\t"
    )


def write_prscs_panel(folder):
    """The panel in PRS-CS's layout, with the true regions as blocks."""
    import h5py

    import grexkit

    panel = folder / "ldblk_1kg_sim"
    if not panel.exists():
        panel.mkdir()
        calls = grexkit.open_genotypes(folder / "panel").read(np.arange(N_VARIANTS))
        variants = with_map(folder / "panel")
        info = variants.select(CHR="chromosome", SNP="id", BP="position", A1="effect_allele", A2="other_allele")
        info.with_columns(MAF=calls.mean(axis=1) / 2).write_csv(panel / "snpinfo_1kg_hm3", separator="\t")
        with h5py.File(panel / "ldblk_1kg_chr1.hdf5", "w") as file:
            for number, first in enumerate(range(0, N_VARIANTS, REGION_VARIANTS), start=1):
                block = slice(first, first + REGION_VARIANTS)
                file[f"blk_{number}/ldblk"] = np.corrcoef(calls[block])
                file[f"blk_{number}/snplist"] = variants["id"][block].to_numpy().astype("S")
    return panel


def held_out_r2(folder, trait, weights):
    """The squared correlation of a score with the trait, in people who are in neither the GWAS nor the panel."""
    import grexkit

    if isinstance(weights, pl.DataFrame):  # a peer's, as ``id weight`` for the first allele
        weights = variant_table(N_VARIANTS).drop("position").join(weights, on="id").with_columns(gene=pl.lit("peer"))
    score = grexkit.predict(genotypes=folder / "test", weights=weights).predictions[:, 1]
    return np.corrcoef(score, pl.read_csv(folder / "traits.tsv", separator="\t")[trait])[0, 1] ** 2
