"""The output folder: its CSV files, and the facts that one run of the script leaves to the next."""

from __future__ import annotations

import csv
import io
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

Row = dict[str, str]


class WrongFolder(Exception):
    """The folder holds rows that this run must not add to."""


def parse_csv(text: str) -> list[Row]:
    return list(csv.DictReader(io.StringIO(text), restval=""))


def cell(value: object) -> str:
    """Spells a value as vramceil's result files do."""
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)


def ratio(numerator: str | float | None, denominator: str | float | None) -> float | None:
    """Divides two cells. The ratio is unknown if either of them is."""
    if not numerator or not denominator or not float(denominator):
        return None
    return round(float(numerator) / float(denominator), 4)


def write_whole(path: Path, text: str) -> None:
    """Replaces a file in one step, so that a killed script never leaves half a row."""
    partial = path.with_name(path.name + ".part")
    with partial.open("w", encoding="utf-8", newline="") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


class Table:
    """A small CSV file, which is saved whenever it changes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.rows = parse_csv(path.read_text(encoding="utf-8-sig")) if path.exists() else []

    def where(self, key: Mapping[str, object]) -> list[Row]:
        wanted = [(column, cell(value)) for column, value in key.items()]
        return [row for row in self.rows if all(row.get(c, "") == value for c, value in wanted)]

    def add(self, *rows: Mapping[str, object]) -> None:
        self.replace([*self.rows, *rows])

    def replace(self, rows: Sequence[Mapping[str, object]]) -> None:
        if not rows:
            return
        columns = list(dict.fromkeys(column for row in rows for column in row))
        self.rows = [{column: cell(row.get(column)) for column in columns} for row in rows]
        text = io.StringIO()
        writer = csv.DictWriter(text, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(self.rows)
        write_whole(self.path, text.getvalue())


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        (self.path / "logs").mkdir(parents=True, exist_ok=True)
        self.facts_path = self.path / "facts.json"
        self.facts: dict[str, Any] = {}
        if self.facts_path.exists():
            try:
                self.facts = json.loads(self.facts_path.read_text(encoding="utf-8"))
            except ValueError:
                raise WrongFolder(f"{self.facts_path} is damaged; give another --out") from None

    def table(self, name: str) -> Table:
        return Table(self.path / f"{name}.csv")

    def remember(self, name: str, value: object) -> None:
        self.facts[name] = value
        write_whole(self.facts_path, json.dumps(self.facts, indent=2) + "\n")

    def first(self, name: str, value: object) -> Any:
        """Returns the first value that the folder was given under this name."""
        if name not in self.facts:
            self.remember(name, value)
        return self.facts[name]

    def require(self, name: str, value: str) -> None:
        """Keeps one card's rows from being skipped because another card has them."""
        if self.first(name, value) != value:
            raise WrongFolder(
                f"the {name} of {self.path} is {self.facts[name]}, not {value}; give another --out"
            )
