"""The steps `suite` and `repeat`: the standard suite, and summaries of its rows."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Sequence
from datetime import datetime

import vendor
import vramceil
from folder import Row, parse_csv, ratio
from step import Step, StepFailed

# The columns that tell one search from another.
WORKLOAD = (
    *("workload", "pass", "optimizer", "checkpoint", "dtype", "attention", "causal", "activation"),
    *("axis", "batch", "seq", "hidden", "ffn", "heads", "kv_heads", "layers", "bytes"),
)
Search = tuple[str, ...]


def search_of(row: Row) -> Search:
    return tuple("" if column == row["axis"] else row[column] for column in WORKLOAD)


def search_seconds(probes: Sequence[Row], starts: Sequence[int]) -> Counter[Search]:
    """Gives each probe the time since the probe before it, or since the run was resumed."""
    seconds: Counter[Search] = Counter()
    previous = 0
    for probe in probes:
        end = int(datetime.strptime(probe["time"], "%Y-%m-%dT%H:%M:%S%z").timestamp())
        began = max([previous, *(start for start in starts if start <= end)]) or end
        seconds[search_of(probe)] += end - began
        previous = end
    return seconds


def summarise(step: Step) -> None:
    probes, facts = step.folder.table(step.name), step.folder.facts[step.name]
    if not probes.rows:
        return
    searches = parse_csv(vramceil.ask(step, "table", str(probes.path), "--format", "csv"))
    seconds = search_seconds(probes.rows, facts["starts"])
    step.folder.table(f"{step.name}-searches").replace(
        [{**search, "seconds": seconds[search_of(search)]} for search in searches]
    )
    kept = ("adapter", "ceiling", "full_speed_ceiling", "bound", "stopped_by", "heap_bytes")
    step.folder.table(f"{step.name}-memory").replace(
        [
            {
                **{column: search[column] for column in kept},
                **card,
                "share_of_free": ratio(search["full_speed_ceiling"], card["vendor_free_bytes"]),
            }
            for search in searches
            if search["workload"] == "memory"
            for card in facts["vendor_cards"] or [vendor.NO_CARD]
        ]
    )


def is_finished(step: Step, name: str) -> bool:
    return "exit_code" in step.folder.facts.get(name, {}) and bool(step.folder.table(name).rows)


def finish_run(step: Step) -> None:
    adapter, probes = vramceil.choose_adapter(step), step.folder.table(step.name)
    earlier = step.folder.facts.get(step.name) if probes.rows else None
    # `memory` is the first search, so the vendor's figures are those from just before it.
    facts = earlier or {"vendor_cards": vendor.cards(step), "starts": []}
    facts["starts"].append(int(time.time()))
    step.folder.remember(step.name, facts)

    command = [step.options.binary, "run", *adapter.flags, *adapter.limits]
    command += ["--resume" if probes.rows else "--out", str(probes.path)]
    # Tuning the whole suite takes a software adapter many minutes.
    command += ["--no-tune"] if step.options.rehearse else []
    try:
        output = step.run(command, math.inf, echo=True)
        if output.code not in (0, 1):
            raise StepFailed(f"vramceil run failed: {output.complaint}")
        step.folder.remember(step.name, {**facts, "exit_code": output.code})
        step.say(output.stdout)
    finally:
        summarise(step)


def measure(step: Step) -> None:
    if is_finished(step, step.name):
        summarise(step)
    else:
        finish_run(step)
    if step.folder.facts[step.name]["exit_code"] != 0:
        raise StepFailed(f"the adapter ran nothing, or computes wrongly; see {step.name}.csv")


def repeat(step: Step) -> None:
    if not is_finished(step, "suite"):
        raise StepFailed("there is no whole run to compare with; finish the step suite first")
    measure(step)
    files = [str(step.folder.table(name).path) for name in ("suite", step.name)]
    cells = parse_csv(vramceil.ask(step, "compare", *files, "--format", "csv"))
    step.folder.table("compare").replace(cells)
    step.say(vramceil.ask(step, "compare", *files))
