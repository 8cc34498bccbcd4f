"""The level of every test when the gene has no effect."""

from collections.abc import Iterator
from dataclasses import replace

from verification.qq import draw_qq
from verification.rules import level_table
from verification.scenarios import EVERY_MODEL, Scenario
from verification.settings import Settings
from verification.tables import Table
from verification.traits import no_effect

ONE_COHORT = Scenario("One cohort", no_effect, genes=100, draws=100, people=1_000, train_options=EVERY_MODEL)
TWO_COHORTS = replace(ONE_COHORT, name="Training and test cohorts", training_people=2_000)


def run(settings: Settings) -> Iterator[Table]:
    results = {}
    for scenario in (ONE_COHORT, TWO_COHORTS):
        results[scenario.name] = scenario.run(settings)
        yield level_table(scenario.name, results[scenario.name])
    if settings.figures:
        draw_qq(results, settings.figures / "verification-null.png")
