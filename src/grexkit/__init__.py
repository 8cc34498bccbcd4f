"""From genotypes to the genes and proteins behind a trait.

Each command is a function of the same name. Names are imported on first use, so that ``grexkit --help`` is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from grexkit.genetics.genotypes import GenotypeArray
    from grexkit.genetics.weights import Weights
    from grexkit.io.genotypes import open_genotypes
    from grexkit.io.ld_folder import read_ld
    from grexkit.io.weights import read_weights
    from grexkit.runtime.errors import InputError
    from grexkit.runtime.progress import on_progress
    from grexkit.stats.pvalues import cauchy_log_p
    from grexkit.workflows.check import check
    from grexkit.workflows.convert import convert
    from grexkit.workflows.demo import demo
    from grexkit.workflows.heritability import heritability
    from grexkit.workflows.ld import ld
    from grexkit.workflows.predict import predict
    from grexkit.workflows.simulate import simulate
    from grexkit.workflows.train import train
    from grexkit.workflows.twas import twas

_HOMES = {
    "GenotypeArray": "genetics.genotypes",
    "InputError": "runtime.errors",
    "Weights": "genetics.weights",
    "cauchy_log_p": "stats.pvalues",
    "on_progress": "runtime.progress",
    "open_genotypes": "io.genotypes",
    "read_ld": "io.ld_folder",
    "read_weights": "io.weights",
}
__all__ = [
    "GenotypeArray",
    "InputError",
    "Weights",
    "cauchy_log_p",
    "check",
    "convert",
    "demo",
    "heritability",
    "ld",
    "on_progress",
    "open_genotypes",
    "predict",
    "read_ld",
    "read_weights",
    "simulate",
    "train",
    "twas",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'grexkit' has no attribute '{name}'")
    return getattr(import_module(f"grexkit.{_HOMES.get(name, f'workflows.{name}')}"), name)


def __dir__() -> list[str]:
    return __all__
