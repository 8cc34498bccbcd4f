"""Fine-map a genome: score the genes, learn the priors, fit each locus and gather the tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import sparse, special

from grexkit.genetics.genes import unversioned
from grexkit.genetics.panel import Panel
from grexkit.genetics.variants import VARIANT, chromosome_order
from grexkit.methods.finemap import priors as learning
from grexkit.methods.finemap.genes import GeneScorer
from grexkit.methods.finemap.loci import LocusFitter, Variables, cut_regions
from grexkit.methods.twas.summary import MOST_VARIANTS
from grexkit.methods.twas.summary_design import Design
from grexkit.runtime.arrays import Floats, Ints
from grexkit.runtime.errors import examples
from grexkit.runtime.tasks import run_tasks
from grexkit.stats.pvalues import normal_log_p, to_p
from grexkit.workflows.inputs import require
from grexkit.workflows.recording import Run

VARIANTS = "variants"
"""The name of the first group of priors. The others are tissues."""
VARIANT_P, GENE_P = 5e-8, 1e-3
"""A region is a locus, and is fitted with its LD, if a variant or a gene in it is this strong."""
MISMATCH, UNSETTLED = (
    "the LD does not match the GWAS, so one effect was fitted",
    "the fit did not settle, so one effect was fitted",
)

_MODELS_PER_TASK = 500
_NOISE_FLOOR = 1e-4  # no GWAS follows even its own people's LD exactly: covariates and missing calls see to that


class Mapped(NamedTuple):
    """``genes`` has a row per model and ``variants`` a row per variant in a locus, with its ``row`` in the panel."""

    genes: pl.DataFrame
    variants: pl.DataFrame
    loci: pl.DataFrame
    priors: pl.DataFrame


@dataclass(frozen=True)
class Genome:
    """The variables, in their order, as a table: ``number is_gene chromosome position group z cautious_z``."""

    panel: Panel
    models: pl.DataFrame
    weights: sparse.csr_array
    table: pl.DataFrame
    noise: float
    run: Run

    @classmethod
    def of(cls, design: Design, panel: Panel, run: Run) -> "Genome":
        """Z-scores are put on the scale of correlations, so that those of a strong effect follow the LD."""
        z, n, entries = design.evidence.z, design.evidence.n, design.table.filter(pl.col("linear") != 0)
        z = z * np.sqrt(np.nan_to_num((n - 1) / (n - 2 + z**2), nan=1))
        weights = sparse.csr_array(
            (entries["linear"], (entries["model"], entries["row"])), (len(design.models), len(z))
        )
        is_large = pl.Series(np.diff(weights.indptr) > MOST_VARIANTS)
        status = pl.coalesce(
            "problem:linear", pl.when(is_large).then(pl.lit(f"it has over {MOST_VARIANTS:,} variants"))
        )
        models = (
            design.models.drop("joint")
            .with_columns(status=status, number=np.arange(len(design.models)))
            .filter("covered")
        )
        usable = models.filter(pl.col("status").is_null())
        require(len(usable) > 0, f"No gene can be fine-mapped; {examples(models['status'].unique())}. Check --weights.")
        tasks = [part["number"].to_list() for part in usable.iter_slices(_MODELS_PER_TASK)]
        own, sds, errors, anchors = np.vstack(
            list(run_tasks(GeneScorer(panel, weights, z), tasks, threads=run.threads, label="Genes"))
        ).T
        noise, scales = _NOISE_FLOOR + 1 / (panel.n_people or 500), np.zeros(weights.shape[0])
        scales[usable["number"]] = np.nan_to_num(1 / sds)

        genes = usable.select(
            "number",
            group="tissue",
            name="gene",
            z=own,
            cautious_z=own * (1 - errors * np.sqrt(noise)).clip(0),
            row=anchors,
        )
        genes = genes.drop_nans("z").cast({"row": pl.Int64}).with_columns(is_gene=True)
        rows = np.flatnonzero(~np.isnan(z))
        variants = pl.DataFrame(
            {"number": rows, "row": rows, "z": z[rows], "cautious_z": z[rows], "is_gene": False, "group": None}
        )
        table = pl.concat([variants, genes], how="diagonal_relaxed")
        table = table.hstack(panel.variants[table["row"]].select(*VARIANT))
        require(
            table["position"].null_count() == 0,
            f"Some variants of {panel.source} have no position. Give a panel that has them all.",
        )
        alleles = pl.col("effect_allele", "other_allele")
        table = table.sort(
            *chromosome_order(), "position", pl.min_horizontal(alleles), pl.max_horizontal(alleles), "name", "group"
        )
        return cls(panel, models, sparse.csr_array(weights * scales[:, None]), table, noise, run)

    def fine_map(self, given: pl.DataFrame | None, most_effects: int) -> Mapped:
        """``given`` are priors to use, with ``group odds variance``."""
        table = self.table
        places = table["chromosome"].rle_id().cast(pl.Int64) * 2**40 + table["position"]
        variables = Variables(
            places.to_numpy(), *(column.to_numpy() for column in table["is_gene", "number", "z", "cautious_z"])
        )
        regions, peaks = cut_regions(variables)
        groups = table["group"].rank("dense").fill_null(0).cast(pl.Int64).to_numpy()
        priors = self._priors(variables.cautious_z, groups, regions, given)
        odds, variances = (priors[name].to_numpy()[groups] for name in ("odds", "variance"))

        is_strong = normal_log_p(variables.z) < np.log(np.where(variables.is_gene, GENE_P, VARIANT_P))
        peaks = np.sort(peaks[np.unique(regions[is_strong])])
        variable_of, threshold = (
            np.zeros(len(self.panel.variants), dtype=np.int64),
            -special.ndtri(0.025 / variables.is_gene.sum()),
        )
        variable_of[variables.numbers[~variables.is_gene]] = np.flatnonzero(~variables.is_gene)
        fitter = LocusFitter(
            self.panel, self.weights, variables, variable_of, odds, variances, self.noise, threshold, most_effects
        )
        fits = list(self.run.tasks(fitter, peaks.tolist(), "Loci"))
        table = table.with_columns(rough_pip=learning.single_effect(variables.cautious_z, odds, variances, regions))
        return self._gather(table.with_row_index("members"), regions, peaks, fits, priors)

    def _priors(self, z: Floats, groups: Ints, regions: Ints, given: pl.DataFrame | None) -> pl.DataFrame:
        account, names = self.run.account, [VARIANTS, *self.table["group"].drop_nulls().unique().sort()]
        table = pl.DataFrame({"group": names, "size": np.bincount(groups)})
        if given is not None:
            table = table.join(given, on="group", how="left", maintain_order="left")
            lacking = table.filter(~((pl.col("odds") > 0) & (pl.col("variance") > 0)).fill_null(False))["group"]
            require(lacking.is_empty(), f"--priors has no odds and variance above 0 for {examples(lacking)}. Add rows.")
            return table
        odds, variances, effects = learning.estimate_priors(z, groups, regions)
        if effects.sum() < learning.FEWEST_EFFECTS:
            account.warn(
                f"There are too few loci to estimate the priors: about {effects.sum():.0f} effects, where "
                f"{learning.FEWEST_EFFECTS} are needed. The probabilities lean on the assumption that "
                f"{learning.GENE_SHARE:.0%} of effects go through these genes. Give the whole genome, or --priors."
            )
        return table.with_columns(odds=odds, variance=variances, effects=effects)

    def _gather(
        self, table: pl.DataFrame, regions: Ints, peaks: Ints, fits: Sequence[dict[str, Any]], priors: pl.DataFrame
    ) -> Mapped:
        """Each variable takes its values from the fit of its own region."""
        keys = table.select(unversioned(pl.col("name")).rank("dense").fill_null(0)).to_series().to_numpy()
        parts = [pl.DataFrame(schema=_FITTED)]
        for locus, (peak, fit) in enumerate(zip(peaks, fits, strict=True), start=1):
            members, alpha, gene_pip = fit["members"], fit["gene_alpha"], np.zeros(len(fit["members"]))
            genes = keys[members[len(members) - alpha.shape[1] :]]
            gene_pip[len(members) - len(genes) :] = 1 - np.prod(1 - alpha @ (genes[:, None] == genes), axis=0)
            columns = {name: fit[name] for name in _FITTED if name in fit} | {"locus": locus, "gene_pip": gene_pip}
            parts.append(pl.DataFrame(columns).filter(regions[members] == regions[peak]).cast(_FITTED))
        table = table.join(pl.concat(parts), on="members", how="left", maintain_order="left").with_columns(
            pl.col("credible_set").replace(0, None),
            pl.col("z_conditional").fill_nan(None),
            pip=pl.coalesce("pip", "rough_pip"),
        )
        genes, variants = table.filter("is_gene"), table.filter(~pl.col("is_gene")).drop_nulls("locus")
        counts = np.array([fit["checks"] for fit in fits], dtype=np.int64).reshape(-1, 4)
        checks = pl.DataFrame(counts, ["n_checked", "n_discordant", "mismatches", "converged"], orient="row")
        loci = _describe_loci(table.drop_nulls("locus"), checks)
        return Mapped(self._describe_genes(genes, loci), variants, loci, priors)

    def _describe_genes(self, genes: pl.DataFrame, loci: pl.DataFrame) -> pl.DataFrame:
        gene = unversioned(pl.col("name"))
        genes = genes.with_columns(
            gene_pip=pl.coalesce(pl.max("gene_pip").over(gene), pl.sum("pip").over(gene)).clip(0, 1),
            p=to_p(log_p := normal_log_p(genes["z"].to_numpy())),
            neg_log10_p=np.abs(log_p) / np.log(10),
            p_conditional=to_p(normal_log_p(genes["z_conditional"].to_numpy())),
        )
        genes = (
            genes.join(loci.select("locus", trouble="status"), on="locus", how="left")
            .drop("chromosome", "name")
            .rename({"position": "anchor"})
        )
        rows = self.models.join(genes.fill_nan(None), on="number", how="left", maintain_order="left")
        status: Any = pl.when(pl.col("z").is_null()).then(pl.lit("its prediction does not vary, or its LD is unknown"))
        status = (
            status.when(pl.col("locus").is_null())
            .then(pl.lit("it is in no locus"))
            .when(pl.col("trouble") != "ok")
            .then("trouble")
        )
        status = (
            status.when(pl.col("p_conditional").is_null())
            .then(pl.lit("it is collinear with the joint genes"))
            .otherwise(pl.lit("ok"))
        )
        return rows.with_columns(status=pl.coalesce("status", status)).sort(
            *chromosome_order(), "position", "gene", "tissue", nulls_last=True
        )


_FITTED = pl.Schema(
    {
        "members": pl.UInt32(),
        "pip": pl.Float64(),
        "credible_set": pl.Int64(),
        "z_conditional": pl.Float64(),
        "joint": pl.Boolean(),
        "locus": pl.Int64(),
        "gene_pip": pl.Float64(),
    }
)


def _describe_loci(table: pl.DataFrame, checks: pl.DataFrame) -> pl.DataFrame:
    is_gene = pl.col("is_gene")
    loci = table.group_by("locus").agg(
        pl.first("chromosome"),
        start=pl.min("position"),
        end=pl.max("position"),
        n_genes=is_gene.sum(),
        n_variants=(~is_gene).sum(),
        n_credible_sets=pl.col("credible_set").drop_nulls().n_unique(),
        gene_effects=pl.col("pip").filter(is_gene).sum(),
        variant_effects=pl.col("pip").filter(~is_gene).sum(),
        top_gene=pl.col("name")
        .filter(is_gene)
        .sort_by(pl.col("pip").filter(is_gene).round(9), maintain_order=True)
        .last(),
        top_z=pl.col("z").filter(~is_gene).abs().max(),
        top_z_conditional=pl.col("z_conditional").filter(~is_gene).abs().max(),
    )
    status = (
        pl.when(mismatches=1).then(pl.lit(MISMATCH)).when(converged=0).then(pl.lit(UNSETTLED)).otherwise(pl.lit("ok"))
    )
    return loci.sort("locus").hstack(checks.select("n_checked", "n_discordant", status=status))
