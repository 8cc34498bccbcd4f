"""A study's results: tables in which some cells are checks."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Check:
    """A measurement, and whether it meets its rule."""

    text: str
    passed: bool

    def __str__(self) -> str:
        return self.text if self.passed else f"**{self.text} FAILS**"


@dataclass(frozen=True)
class Table:
    """Rows with the same keys, each named by its first cell."""

    title: str
    rows: Sequence[Mapping[str, Check | str]]

    def markdown(self) -> str:
        def line(cells: Iterable[Check | str]) -> str:
            return f"| {' | '.join(map(str, cells))} |"

        header = self.rows[0].keys()
        body = [line(row.values()) for row in self.rows]
        return "\n".join([self.title, "", line(header), "|---" * len(header) + "|", *body])

    def failures(self) -> list[str]:
        return [
            f"{self.title}; {next(iter(row.values()))}; {column}: {cell}"
            for row in self.rows
            for column, cell in row.items()
            if isinstance(cell, Check) and not cell.passed
        ]
