"""Questions for the vramceil binary."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from folder import Row, parse_csv
from step import Step, StepFailed


def ask(step: Step, *arguments: str) -> str:
    """Runs a command that measures nothing. Its exit code 1 is an answer like any other."""
    output = step.query([step.options.binary, *arguments])
    if output.code not in (0, 1):
        raise StepFailed(f"vramceil {arguments[0]} failed: {output.complaint}")
    return output.stdout


def fit(step: Step, *arguments: str) -> dict[str, Any]:
    return dict(json.loads(ask(step, "fit", *arguments, "--format", "json")))


@dataclass(frozen=True)
class Adapter:
    # The flags that select it, and those that cap a rehearsal.
    flags: Sequence[str]
    limits: Sequence[str]
    memory_bytes: int


def choose_adapter(step: Step) -> Adapter:
    selector = step.options.adapter or "all"
    row = parse_csv(ask(step, "adapters", "--adapter", selector, "--format", "csv"))[0]
    name = f"{row['adapter']} on {row['backend']} ({row['driver']})"
    if row["adapter_kind"] == "software" and not step.options.rehearse:
        raise StepFailed(
            f"{name} is a software adapter. If the machine has a card, its graphics driver is "
            "missing or VK_DRIVER_FILES hides it. To try the script on a CPU, add --rehearse"
        )
    step.folder.require("adapter", name)
    flags = ["--adapter", row["adapter_index"]]
    if step.options.rehearse:
        cap = step.options.rehearsal_bytes
        return Adapter(flags, ["--max-memory", str(cap)], cap)
    sizes = [int(row[c]) for c in ("heap_bytes", "budget_bytes", "host_guard_bytes") if row[c]]
    if not sizes:
        raise StepFailed(f"{name} does not say how much memory it has; try another --adapter")
    # The budget moves with other programs' use, and the shapes must not move with it.
    return Adapter(flags, [], step.folder.first("adapter_bytes", min(sizes)))


def kernel_names(step: Step, *arguments: str) -> list[str]:
    """Lists the kernels that a command can use, which it names when it refuses an unknown one."""
    output = step.query([step.options.binary, *arguments, "--kernel", "?"])
    if listed := re.search(r"try one of (.+)", output.stderr):
        return re.findall(r"[\w-]+", listed[1])
    # That is the remedy if the adapter has no kernel for the workload, as without f16.
    if "leave --kernel out" in output.stderr:
        return []
    raise StepFailed(f"vramceil {arguments[0]} did not list its kernels: {output.complaint}")


def stop_after_reset(rows: Iterable[Row]) -> None:
    if any(row["status"] in ("hung", "device_lost", "timed_out") for row in rows):
        raise StepFailed(
            "the last row may have reset the card, and repeated resets can take a system down; "
            "run the step again to go on with the next row"
        )
