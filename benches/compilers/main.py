"""Compiles each kernel for GPUs with the compilers of five cards, and counts the result.

It fails if an op has no variant that keeps within a card's registers, or if a kernel on the Radeon is
worse than on record. On the other cards it stops at each op's first such variant, unless it is given
a pattern or --update.
"""

import argparse
import csv
import os
import re
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import radeon
from cards import CARDS, RADEON
from kernels import Kernel, Row, kernels

COUNTS = Path(__file__).with_name("counts")


def label(row: Row, columns: str = "kernel op dtype head") -> str:
    return " ".join(filter(None, (row[name] for name in columns.split())))


def by_job(offered: list[Kernel]) -> dict[str, list[Kernel]]:
    """Groups the variants that can stand in for each other."""
    jobs: dict[str, list[Kernel]] = {}
    for kernel in offered:
        tokens = re.search(r"(one|several|more than \d+) tokens?", kernel.needs)
        job = label(kernel.labels, "op dtype head") + (f" for {tokens[0]}" if tokens else "")
        jobs.setdefault(job, []).append(kernel)
    return jobs


def counted(count: Callable[[Kernel], Row], takes_all: bool, variants: list[Kernel]) -> list[Row]:
    rows = []
    for kernel in variants:
        rows.append(count(kernel))
        if rows[-1]["spilled"] == "0" and not takes_all:
            break
    return rows


def on_record(card: str) -> list[Row]:
    return list(csv.DictReader((COUNTS / f"{card}.csv").read_text().splitlines()))


def record(card: str, rows: list[Row]) -> None:
    with (COUNTS / f"{card}.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[-1]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(sorted(rows, key=lambda row: label(row, "op kernel dtype head")))


def against_record(rows: list[Row], is_whole: bool) -> Iterator[str]:
    recorded = {label(row): row for row in on_record(RADEON)}
    for row in rows:
        if before := recorded.pop(label(row), None):
            yield from (f"{label(row)}: {loss}" for loss in radeon.losses(row, before))
        else:
            yield f"{label(row)} is not on record; run with --update"
    if is_whole:
        yield from (f"{name} is no longer counted" for name in recorded)


def check(name: str, chosen: list[Kernel], options: argparse.Namespace) -> Iterator[str]:
    """Prints one card's counts, and gives what is wrong with them."""
    card, mesa = CARDS[name], options.radv if name == RADEON else options.mesa
    count = partial(card.compile, mesa=mesa, examples=options.build.resolve() / "examples")
    takes_all = name == RADEON or options.update or bool(options.pattern)
    # Those that spill take longest to compile, so they come last.
    spilling = {label(row) for row in on_record(name) if row["spilled"] != "0"}
    chosen = sorted(chosen, key=lambda kernel: label(kernel.labels) in spilling)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        offered = zip(chosen, pool.map(card.is_offered, chosen), strict=True)
        jobs = by_job([kernel for kernel, is_offered in offered if is_offered])
        results = list(pool.map(partial(counted, count, takes_all), jobs.values()))
    rows = [row for of_job in results for row in of_job]
    if options.update:
        record(
            name, [row for row in on_record(name) if options.pattern not in row["kernel"]] + rows
        )
    if not rows:
        return
    lines = [list(rows[0]), *(list(row.values()) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    print(f"\n{name}")
    for line in lines:
        print(*map(str.ljust, line, widths), sep="  ")

    if name == RADEON:
        yield from against_record(rows, is_whole=not options.pattern)
    for job, of_job in zip(jobs, results, strict=True):
        if not options.pattern and all(row["spilled"] != "0" for row in of_job):
            yield f"every variant of {job} spills registers"


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/compilers/run", description=__doc__)
    add = parser.add_argument
    add("pattern", nargs="?", default="", help="count only the kernels whose names contain this")
    add("--card", choices=CARDS, action="append", help="count only for this card; may be repeated")
    add("--update", action="store_true", help="put these kernels' counts on record in counts/")
    for folder in ("--radv", "--mesa", "--build"):
        add(folder, type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    chosen = [k for k in kernels(options.build / "vramceil") if options.pattern in k.name]
    if not chosen:
        parser.error(f"no kernel for GPUs has {options.pattern!r} in its name")
    cards = options.card or CARDS
    problems = [f"{card}: {problem}" for card in cards for problem in check(card, chosen, options)]
    if problems:
        sys.exit("\n".join(problems))


if __name__ == "__main__":
    main()
