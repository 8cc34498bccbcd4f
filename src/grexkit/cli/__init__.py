"""The ``grexkit`` command: parse, call one public function, print."""

import atexit
import gc
import os
import sys

from cyclopts import App, Parameter

from grexkit.runtime.errors import InputError

_COMMANDS = {
    "demo": "Simulate a study, analyse it and write its report.",
    "run": "Run every step of a study file, and join their evidence in one report.",
    "train": "Train a model of each gene or protein from the variants around it.",
    "predict": "Predict expression, protein levels or polygenic scores.",
    "twas": "Test predicted levels against traits, in people or from summary statistics.",
    "finemap": "Find the likely causal genes of each locus.",
    "qc": "Filter people and variants, prune, and find ancestry, relatives and principal components.",
    "gwas": "Test each variant against a trait.",
    "prs": "Fit a polygenic score to a GWAS.",
    "score": "Compute polygenic scores, adjust them for ancestry and evaluate them.",
    "impute": "Impute a trait that a cohort lacks.",
    "impute ls": "Impute a trait from a GWAS by least squares.",
    "impute proxy": "Impute disease status from family history.",
    "impute prs": "Take a polygenic score as an imputed trait.",
    "impute compare": "Compare imputed traits with each other and with a GWAS.",
    "pathways": "Test gene sets within strata of polygenic risk, for resilience and extra burden.",
    "gsva": "Score gene sets in each person.",
    "apoe": "Call APOE genotypes.",
    "sequence": "Run personal genomes through a sequence model, and relate its predictions to traits.",
    "sequence features": "Predict each person's epigenomic tracks around some genes.",
    "sequence associate": "Predict traits and brain measures from those features.",
    "sequence enrich": "Test each bin and track against a trait.",
    "sequence simulate": "Simulate a study, and train a tiny Enformer for it.",
    "check": "Say how summary statistics are read and matched, and standardise them.",
    "ld": "Store the linkage disequilibrium of genotypes.",
    "heritability": "Estimate SNP heritability by LD score regression.",
    "convert": "Write models in another format.",
    "simulate": "Simulate genotypes, expression and traits, with the truth written out.",
}


def _build_app() -> App:
    """The program. A command's code is imported only if it is run."""
    app = App(
        name="grexkit",
        help="From genotypes to the genes and proteins behind a trait.",
        help_format="plaintext",
        default_parameter=Parameter(consume_multiple=True, negative=(), allow_repeating=True),
        result_action="return_none",
    )
    for place, (name, summary) in enumerate(_COMMANDS.items()):
        *group, word = name.split()
        if any(other.startswith(f"{name} ") for other in _COMMANDS):
            app.command(App(name=name, help=summary, sort_key=place))
        else:
            function = f"grexkit.cli.commands:{name.replace(' ', '_')}"
            (app[group[0]] if group else app).command(function, name=word, help=summary, sort_key=place)
    return app


app = _build_app()


def main() -> None:
    """Run the program. Bad input and failures of the system end it with a message and status 1."""
    for pool in ("POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS"):  # tasks are the only parallelism: see --threads
        os.environ.setdefault(pool, "1")
    atexit.register(gc.freeze)  # spares a last search for garbage among Numba's objects, a quarter of a second
    try:
        app()
    except (InputError, OSError, MemoryError) as error:
        sys.exit(f"Error: {error}")
