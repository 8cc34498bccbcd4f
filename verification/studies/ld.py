"""The simulator's LD against that of real genotypes."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

import grexkit
from grexkit.methods.simulate import PRESETS, draw_locus, plan_genome
from grexkit.methods.simulate.population import REGION_LENGTH
from grexkit.runtime.arrays import Floats, Ints
from grexkit.runtime.seeds import generator
from verification.settings import Settings
from verification.tables import Check, Table

PANEL = "geuvadis/1000G_eur_chr22.bed"
MIN_MAF = 0.05
DISTANCES_KB = (0, 1, 5, 10, 25, 50, 100, 200, 500)
WINDOW, FEWEST_IN_WINDOW = 200_000, 30
MOST_RELATIVE_ERROR = 0.2


def run(settings: Settings) -> Iterator[Table]:
    if settings.data is None:
        print("Skipped: GREXKIT_DATA is not set.\n")
        return
    genotypes, positions = _read_panel(settings.data / PANEL)
    real, simulated = _describe(genotypes, positions), _describe(*_simulate_panel(genotypes.shape[1], settings.seed))
    rows = []
    for name, value in real.items():
        is_close = abs(simulated[name] / value - 1) <= MOST_RELATIVE_ERROR
        rows.append({"Measure": name, "Real": f"{value:.3g}", "Simulated": Check(f"{simulated[name]:.3g}", is_close)})
    yield Table("LD against real genotypes", rows)


def _read_panel(path: Path) -> tuple[Ints, Ints]:
    panel = grexkit.open_genotypes(path)
    return panel.read(np.arange(len(panel.variants))), panel.variants["position"].to_numpy()


def _simulate_panel(n_people: int, seed: int) -> tuple[Ints, Ints]:
    """People on the genome of the biobank preset, with its regions end to end."""
    design, rng = PRESETS["biobank"], generator(seed, "ld")
    plans = [replace(plan, start=plan.number * REGION_LENGTH) for plan in plan_genome(design, seed)]
    regions = [draw_locus(plan, design, seed).region for plan in plans]
    genotypes = np.vstack([region.genotypes(n_people, rng) for region in regions])
    return genotypes, np.concatenate([region.positions for region in regions])


def _describe(genotypes: Ints, positions: Ints) -> dict[str, float]:
    maf = 0.5 - np.abs(genotypes.mean(axis=1) / 2 - 0.5)
    is_common = maf > MIN_MAF
    z, positions = genotypes[is_common].astype(np.float32), positions[is_common]
    z -= z.mean(axis=1, keepdims=True)
    z /= np.linalg.norm(z, axis=1, keepdims=True)

    starts = np.searchsorted(positions, np.arange(positions[0], positions[-1], WINDOW)[1:])
    windows = [_describe_window(part @ part.T) for part in np.split(z, starts) if len(part) >= FEWEST_IN_WINDOW]
    return {
        f"Share of variants with MAF > {MIN_MAF}": is_common.mean(),
        "Their median MAF": np.median(maf[is_common]),
        **_decay(z, positions),
        **{name: np.mean([window[name] for window in windows]) for name in windows[0]},
    }


def _decay(z: Floats, positions: Ints) -> dict[str, float]:
    """The mean r2 of all pairs of variants, by distance."""
    edges = 1000 * np.array(DISTANCES_KB)
    sums, counts = np.zeros((2, len(edges) - 1))
    for i, position in enumerate(positions):
        bounds = np.searchsorted(positions, position + edges, side="right")
        running = np.cumulative_sum((z[bounds[0] : bounds[-1]] @ z[i]) ** 2, include_initial=True)
        sums += np.diff(running[bounds - bounds[0]])
        counts += np.diff(bounds)
    names = [f"Mean r², {near} to {far} kb apart" for near, far in pairwise(DISTANCES_KB)]
    return dict(zip(names, sums / counts, strict=True))


def _describe_window(r: Floats) -> dict[str, float]:
    r2 = r**2 - np.eye(len(r))
    explained = np.cumsum(np.linalg.eigvalsh(r)[::-1]) / len(r)
    return {
        f"Variants in a {WINDOW // 1000} kb window": len(r),
        **{f"Share kept by pruning at r² {limit}": _share_kept(r2, limit) for limit in (0.64, 0.95)},
        "Share with a proxy at r² > 0.95": np.mean(r2.max(axis=1) > 0.95),
        "Principal components for 99% of the variance, per variant": (np.searchsorted(explained, 0.99) + 1) / len(r),
    }


def _share_kept(r2: Floats, limit: float) -> float:
    kept: list[int] = []
    for variant, row in enumerate(r2):
        if np.all(row[kept] < limit):
            kept.append(variant)
    return len(kept) / len(r2)
