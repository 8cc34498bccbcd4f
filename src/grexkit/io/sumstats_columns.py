"""What the columns of summary statistics mean. To support a new layout, add its names here."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from grexkit.io.tables import Table, simplify
from grexkit.runtime.errors import InputError, examples

MEANINGS: dict[str, str] = {
    "chromosome": r"""hm_chrom chromosome chrom chr chr_name chr_id hg19chrc chromsome snp_chr seqnames
        chr(om|omosome)?\(?(b|grch|hg)\d\d\)?""",
    "position": r"""hm_pos base_pair_location position pos bp ps bpos genpos snp_pos
        (pos|position|bp)\(?(b|grch|hg)\d\d\)?""",
    "id": r"""hm_rsid rsid rsids rs_number rs id_dbsnp\d* snp snpid snp_name markername marker marker_id snptest_id id
        name variant_id predictor varid""",
    "site": r"""snp_hg19 snp_hg38 variant chrposid cptid chr:?(pos|position|bp)(\(b3\d\))? uniqid.* markername
        variant_id""",
    "beta": r"""hm_beta mtag_beta beta effect effect_size b log_odds log_or log\(or\) ln_or log_hr estimate est es
        slope alt_effsize (effect|beta)_a[12] beta1 std_beta frequentist_add_beta_1 beta_meta (META)_(beta|effect)""",
    "odds_ratio": r"hm_odds_ratio odds_ratio or hazard_ratio hr or\(a1\)",
    "se": r"""mtag_se standard_error se sebeta stderr std_error (log\(or\)|log_odds|beta|est)_se (se|stderr)_log_or
        slope_se se_d?gc standard_error_of_beta frequentist_add_se_1 se_meta (META)_(se|sebeta|stderr)""",
    "z": "mtag_z z zscore z_stat z_value t_stat t_or_f_stat stat ez gc_zscore",
    "p": """mtag_pval p_value p pval p_bolt_lmm p_bolt_lmm_inf p_wald p_lrt p_score score_pval p_linreg p_dgc
        pval_nominal p_value_gc frequentist_add_pvalue (META)_(p|pvalue)""",
    "neg_log10_p": r"""neg_log_10_p_value neg_log10_p log10p log\(p\) mlogp mlog10p lp pvalue_neg_log10
        neglog10_pval(_meta)? minus_log10_pval log10_pvalue (META)_mlogp""",
    "frequency": r"""hm_effect_allele_frequency effect_allele_frequency eaf effect_allele_freq effect_af
        freq_tested_allele.* coded_allele_freq eaf_.* frq_u_\d+ fcon frequency freq frq af f_u""",
    "n": """n n_total n_total_sum total_n total_sample_size sample_size samples (n|num|nr)_samples n_obs obs_ct nsum
        n_analyzed n_complete_samples n_informative all_total ss nmiss weight""",
    "n_effective": "n_eff n_effective effective_n effective_sample_size",
    "half_n_effective": "neff_half neff_div2",
    "cases": "n_cases n_case nca ncas num_cases cases cases_total case_ct nc (META)_cases",
    "controls": "n_controls n_control n_ctrl nco ncon num_controls controls controls_total ctrl_ct (META)_controls",
    "test": "test",
}
"""For each meaning, patterns of its names in order of preference. They match as :func:`simplify` leaves a name."""
_META = "meta|metal|fixed_effects|inv_var_meta|all_inv_var_meta"  # what META stands for in them

_EFFECT = "effect_allele ea tested_allele coded_allele risk_allele eff_allele inc_allele assessed_allele a_eff"
_OTHER = "other_allele non_effect_allele nea oa non_coded_allele non_eff_allele dec_allele alternative_allele a_noneff"
_ALLELE_PAIRS = (
    ("hm_effect_allele", "hm_other_allele"),
    (_EFFECT, f"{_OTHER} a2 allele2"),
    ("a1", "a2 a0 omitted ax"),
    ("allele1", "allele0 allele2"),
    ("al1", "al2"),
    ("refa", "none"),
    ("alleleb", "allelea"),
    ("reference_allele", "other_allele"),
    ("alt alt_allele alternate_allele alternative_allele", "ref ref_allele reference_allele"),
)
_FREQUENCY_OF = {
    "a1|allele1|al1": "a1_freq af1 freq1 freq_a1.* a1_af freq_allele1.* freq1_hapmap.*",
    "a2|allele2": "af_allele2 a2_freq freq2",
    "alt.*": "af_alt alt_freqs? alt_af pooled_alt_af all_meta_af af_meta aaf",
    "referenceallele": "ref_allele_frequency",
}
_HARMONISED = ("hm_beta", "hm_odds_ratio")
_ALL_MEANINGS = ("effect_allele", "other_allele", *MEANINGS)

KEYS = (*_EFFECT.split(), "a1", "allele1", "al1", "alleleb", "alt", "beta", "se", "p", "pval", "snp", "rsid", "chr")


@dataclass(frozen=True)
class Layout:
    """How to read one file.

    Attributes
    ----------
    columns
        The column of each meaning that the file has.
    either_allele
        The columns REF and ALT, where the other allele is whichever of them is not the effect allele.
    case_counts
        Cases and controls, where the header gives them.
    """

    columns: Mapping[str, int]
    named_by_user: frozenset[str]
    either_allele: tuple[int, int] | None = None
    case_counts: tuple[int, int] | None = None
    notes: Sequence[str] = field(default_factory=list)
    warnings: Sequence[str] = field(default_factory=list)


def parse_overrides(given: Sequence[str]) -> dict[str, str]:
    """Turn ``meaning=COLUMN`` pairs into a dictionary."""
    overrides = dict(pair.partition("=")[::2] for pair in given)
    if wrong := [pair for pair in given if "=" not in pair or pair.partition("=")[0] not in _ALL_MEANINGS]:
        raise InputError(
            f"--columns takes MEANING=COLUMN, not {wrong[0]}. The meanings are {', '.join(_ALL_MEANINGS)}."
        )
    return overrides


def recognise(table: Table, overrides: Mapping[str, str]) -> Layout:
    """Work out a table's layout. ``overrides`` name a meaning's column, or ``none`` to ignore it."""
    names = _without_common_suffix([simplify(name) for name in table.names])
    chosen = {meaning: table.require(name) for meaning, name in overrides.items() if name.lower() != "none"}

    def find(patterns: str) -> int | None:
        for pattern in (re.sub(r"_|-", "", pattern.replace("META", _META)) for pattern in patterns.split()):
            for column, name in enumerate(names):
                if re.fullmatch(pattern, name) and column not in chosen.values():
                    return column
        return None

    notes, warnings = [], []
    if "effect_allele" not in chosen:
        effect, other, reason = _find_alleles(names, find)
        chosen |= {"effect_allele": effect} if effect is not None else {}
        chosen |= {"other_allele": other} if other is not None and "other_allele" not in overrides else {}
        if effect is not None and reason:
            notes.append(f"In {table.source}, {table.names[effect]} is taken as the effect allele: {reason}.")
        if names[:5] == ["snp", "chr", "bp", "a1", "a2"] and effect == 3 and "mtagz" not in names:
            warnings.append(
                f"If {table.source} is from MungeSumstats, its effect allele is A2: add --columns effect_allele=A2."
            )
    elif "other_allele" not in overrides:
        partners = (f"{b} {a}" for a, b in _ALLELE_PAIRS if names[chosen["effect_allele"]] in _simplified(f"{a} {b}"))
        if (other := find(" ".join([*partners, _OTHER]))) is not None:
            chosen["other_allele"] = other

    patterns = dict(MEANINGS)
    effect_name = names[chosen["effect_allele"]] if "effect_allele" in chosen else ""
    for allele, frequencies in _FREQUENCY_OF.items():
        if re.fullmatch(allele, effect_name):
            patterns["frequency"] = f"{frequencies} {patterns['frequency']}"
    if (
        effect_name == "hmeffectallele"
        and "effect_allele" not in overrides
        and not any(_has_values(table, name) for name in _HARMONISED)
    ):
        plain = {"effect_allele": "effect_allele", "other_allele": "other_allele", "beta": "none", "odds_ratio": "none"}
        return recognise(table, {**plain, "frequency": "none", **overrides})  # only its z-scores are left
    if effect_name == "hmeffectallele":  # the signed columns without hm_ belong to the alleles without it
        patterns |= {meaning: patterns[meaning].split()[0] for meaning in ("beta", "odds_ratio", "frequency")} | {
            "z": ""
        }
    if "afallele2" in names:  # SAIGE's Tstat is a score, not a z-score
        patterns["z"] = ""
    if "nmiss" in names and "ps" in names:  # GEMMA counts missing calls
        patterns["n"] = "n_obs"
    if "p(r)" in names:  # PLINK's meta-analysis counts studies
        patterns["n"] = ""
    if "odds_ratio" in chosen:
        patterns["beta"] = ""
    for meaning in (meaning for meaning in patterns if meaning not in overrides):
        if (column := find(patterns[meaning])) is not None:
            chosen[meaning] = column

    ref, alt = table.find("ref"), table.find("alt", "alt1")
    either = (ref, alt) if "other_allele" not in chosen and ref is not None and alt is not None else None
    counts = [int(match[1]) for group in "au" for name in names if (match := re.fullmatch(rf"frq{group}(\d+)", name))]
    layout = Layout(
        chosen, frozenset(overrides), either, (counts[0], counts[1]) if len(counts) == 2 else None, notes, warnings
    )
    _check_enough(layout, table)
    return layout


def _simplified(names: str) -> list[str]:
    """Simplify each of some names parted by blanks."""
    return [simplify(name) for name in names.split()]


def _has_values(table: Table, name: str) -> bool:
    return (column := table.find(name)) is not None and table.words(column).count() > 0


def _without_common_suffix(names: list[str]) -> list[str]:
    """Turn ``beta_EUR`` and ``se_EUR``, or ``beta.exposure``, into plain names, if the file has one such set."""
    suffixes = [name[4:] for name in names if name.startswith("beta") and f"se{name[4:]}" in names]
    return [name.removesuffix(suffixes[0]) for name in names] if len(suffixes) == 1 else names


def _find_alleles(names: Sequence[str], find: Callable[[str], int | None]) -> tuple[int | None, int | None, str | None]:
    """The columns of the effect allele and the other, and the reason for the choice if their names do not give it."""
    if "afallele2" in names or "acallele2" in names:
        return find("allele2"), find("allele1"), "this is SAIGE's layout"
    if find("(effect|beta|or)_a2") is not None:
        return find("a2"), find("a1"), "the effect is named after it"
    if names[:5] == ["snp", "chr", "bp", "a1", "a2"] and find("lp imputation_.+ flipped") is not None:
        return 4, 3, "this is MungeSumstats' layout"
    for effects, others in _ALLELE_PAIRS:
        effect, other = find(effects), find(others)
        if effect is not None and (other is not None or effects in (_EFFECT, "a1", "refa")):
            return effect, other, None if effects in (_EFFECT, "hm_effect_allele") else "that is the usual rule"
    return None, None, None


def _check_enough(layout: Layout, table: Table) -> None:
    has = layout.columns.keys()
    lacks = {
        "an effect allele": ("effect_allele", "effect_allele" not in has and not is_neale_layout(table)),
        "variant IDs or positions": ("id", not ({"id", "site"} & has or {"chromosome", "position"} <= has)),
        "a signed effect (beta, odds ratio or z)": ("beta", not {"beta", "odds_ratio", "z"} & has),
        "a standard error, z-score or p-value": ("se", not {"se", "z", "p", "neg_log10_p"} & has),
    }
    for what, (meaning, is_lacking) in lacks.items():
        if is_lacking:
            raise InputError(
                f"{table.source} has no column for {what}; it has {examples(table.names, 20)}. "
                f"If one of those is it, name it: --columns {meaning}=NAME."
            )


def is_neale_layout(table: Table) -> bool:
    """The Neale lab's UK Biobank files give alleles only in ``variant``, as chromosome:position:other:effect."""
    return {"variant", "minorallele", "ytx"} <= set(map(simplify, table.names))
