"""The level of the nonlinearity tests on genes whose effect is strong and purely linear."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from grexkit.methods.twas.catalogue import NONLINEARITY_TESTS
from verification.rules import above, level_table
from verification.scenarios import Scenario
from verification.settings import Settings
from verification.tables import Table
from verification.traits import heteroscedastic, linear, pleiotropic

VARIANCE, PEOPLE = 0.025, 40_000
BIOBANK_PEOPLE, SMALL_COHORT, SMALLEST_COHORT = 367_182, 10_000, 4_000


def matching_variance(people: int, *, strength_of: int) -> float:
    """The ``v`` whose non-centrality ``n v / (1 - v)`` in ``people`` is that of `VARIANCE` in another cohort."""
    odds = VARIANCE / (1 - VARIANCE) * strength_of / people
    return odds / (1 + odds)


STRONG = Scenario(
    "Linear effect",
    partial(linear, variance=VARIANCE),
    genes=100,
    draws=2,
    people=PEOPLE,
    twas_options={"tests": NONLINEARITY_TESTS},
)
# How often the published tests reject depends on the gene, so each gene gives one draw.
AS_PUBLISHED = replace(STRONG, draws=1, twas_options={"tests": NONLINEARITY_TESTS, "as_published": True})
MANY_DRAWS = replace(
    STRONG,
    name="Linear effect, many draws",
    trait=partial(linear, variance=matching_variance(SMALLEST_COHORT, strength_of=PEOPLE)),
    draws=60,
    people=SMALLEST_COHORT,
)
BIOBANK = replace(
    STRONG,
    name="Biobank strength",
    trait=partial(linear, variance=matching_variance(PEOPLE, strength_of=BIOBANK_PEOPLE)),
    genes=50,
)
PLEIOTROPY = replace(
    STRONG,
    name="Direct effects of cis variants",
    trait=partial(pleiotropic, variance=matching_variance(SMALL_COHORT, strength_of=PEOPLE)),
    genes=50,
    draws=4,
    people=SMALL_COHORT,
)
VARIANCE_EFFECT = replace(
    PLEIOTROPY,
    name="Variance effect",
    trait=partial(heteroscedastic, variance=matching_variance(SMALL_COHORT, strength_of=PEOPLE), log_sd=0.3),
)


def run(settings: Settings) -> Iterator[Table]:
    for scenario in (STRONG, MANY_DRAWS, BIOBANK, PLEIOTROPY, VARIANCE_EFFECT):
        yield level_table(scenario.name, scenario.run(settings))
    yield level_table("Linear effect, as published (must exceed the level)", AS_PUBLISHED.run(settings), above)
