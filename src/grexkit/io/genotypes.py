"""Open genotypes of any format by their file name."""

from os import PathLike
from pathlib import Path

from grexkit.genetics.genotypes import Genotypes
from grexkit.runtime.errors import InputError

_MAIN_FILES = {".bim": ".bed", ".fam": ".bed", ".pvar": ".pgen", ".psam": ".pgen", ".sample": ".bgen"}
_SUFFIXES = (".pgen", ".bed", ".bgen", ".vcf.gz", ".vcf.bgz", ".bcf", ".vcf")
ENDINGS = (*_SUFFIXES, *_MAIN_FILES, ".pvar.zst", ".bgen.bgi")
"""Of every file that can belong to a set of genotypes."""


def is_genotypes(path: Path) -> bool:
    """Whether a file is named like genotypes or one of their companions."""
    return path.name.lower().endswith(ENDINGS)


def find_genotypes(name: Path) -> Path:
    """The file that holds the genotypes, given it, one of its companions, or their common prefix."""
    if name.suffix in _MAIN_FILES:
        name = name.with_suffix(_MAIN_FILES[name.suffix])
    for path in (name, *(Path(f"{name}{suffix}") for suffix in _SUFFIXES)):
        if path.is_file() and is_genotypes(path):
            return path
    problem = "is not a genotype file" if name.exists() else "does not exist"
    raise InputError(f"{name} {problem}. Give a PLINK prefix, or a file ending in {', '.join(_SUFFIXES)}.")


def open_genotypes(name: str | PathLike[str]) -> Genotypes:
    """Open one PLINK 1, PLINK 2, BGEN, VCF or BCF file. Only that format's library is imported."""
    path = find_genotypes(Path(name))
    if path.suffix.lower() in (".bed", ".pgen"):
        from grexkit.io.plink import PlinkGenotypes

        return PlinkGenotypes(path)
    if path.suffix.lower() == ".bgen":
        from grexkit.io.bgen import BgenGenotypes

        return BgenGenotypes(path)
    from grexkit.io.vcf import VcfGenotypes

    return VcfGenotypes(path)
