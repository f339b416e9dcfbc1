"""The step `verify`: the adapters, and then each kernel against f64."""

from __future__ import annotations

import vendor
import vramceil
from folder import parse_csv
from step import Step, StepFailed, require_answers


def measure(step: Step) -> None:
    # These come first, as they show why a card is missing.
    step.folder.table("vendor").replace(vendor.cards(step))
    adapters = parse_csv(vramceil.ask(step, "adapters", "--format", "csv"))
    step.folder.table("adapters").replace(adapters)
    for row in adapters:
        step.say(f"adapter {row['adapter_index']}: {row['adapter']} on {row['backend']}")

    command = ["verify", *vramceil.choose_adapter(step).flags]
    table = step.folder.table("verify")
    for kernel in vramceil.kernel_names(step, *command):
        if table.where({"kernel": kernel}) or not step.wants(kernel):
            continue
        output = step.run([step.options.binary, *command, "--kernel", kernel, "--format", "csv"])
        rows = parse_csv(output.stdout)
        if output.timed_out:
            rows.append({"kernel": kernel, "status": "timed_out"})
        elif output.code not in (0, 1):
            raise StepFailed(f"vramceil verify failed: {output.complaint}")
        table.add(*rows)
        passed = sum(row["status"] == "ok" for row in rows)
        step.say(f"{kernel}: {passed} of {len(rows)} cases are right")
        vramceil.stop_after_reset(rows)
    require_answers(table.rows, table.path.name)
