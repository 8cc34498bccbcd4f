"""The level of the tests when only 1 person in 100 is a case."""

from collections.abc import Iterator
from functools import partial

from grexkit.methods.twas.catalogue import ASSOCIATION_TESTS, NONLINEARITY_TESTS
from verification.rules import level_table
from verification.scenarios import EVERY_MODEL, Scenario
from verification.settings import Settings
from verification.tables import Table
from verification.traits import rare_disease

NO_EFFECT = Scenario(
    "Rare disease, no effect",
    partial(rare_disease, odds_ratio=1),
    genes=50,
    draws=80,
    people=3_000,
    train_options=EVERY_MODEL,
    twas_options={"tests": (*ASSOCIATION_TESTS, "combined")},
)
LOGIT_LINEAR = Scenario(
    "Rare disease, logit-linear effect",
    partial(rare_disease, odds_ratio=3),
    genes=50,
    draws=60,
    people=10_000,
    twas_options={"tests": NONLINEARITY_TESTS},
)


def run(settings: Settings) -> Iterator[Table]:
    for scenario in (NO_EFFECT, LOGIT_LINEAR):
        yield level_table(scenario.name, scenario.run(settings))
