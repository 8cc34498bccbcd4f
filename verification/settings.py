"""What every study is told."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Settings:
    """The options of a run, and the folder of public data if there is one."""

    seed: int
    scale: float
    figures: Path | None
    data: Path | None

    def genes(self, usual: int) -> int:
        """How many genes to simulate; at least two, so that there is a standard error."""
        return max(round(usual * self.scale), 2)
