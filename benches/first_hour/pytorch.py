"""Runs jobs in PyTorch, each in a new process, so that none inherits another's cached memory."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

from step import Step, StepFailed

WORKER = Path(__file__).with_name("worker.py")


def run_job(step: Step, job: str, **arguments: object) -> dict[str, Any]:
    """Returns what the job found, with its `status` and, for a failure, its `detail`."""
    output = step.run([sys.executable, "-B", str(WORKER), job, json.dumps(arguments)])
    if output.timed_out:
        return {"status": "timed_out", "detail": None}
    # Libraries print things too.
    for line in output.stdout.splitlines():
        if line.startswith("answer "):
            answer = dict(json.loads(line.removeprefix("answer ")))
            if answer["status"] == "not_installed":
                raise StepFailed(
                    f"{answer['detail']}; run the script with a Python that has torch and "
                    "transformers, as in: /path/to/python benches/first_hour/run"
                )
            return answer
    return {"status": "crashed", "detail": output.complaint}


def open_device(step: Step) -> dict[str, Any]:
    """Returns the name of PyTorch's device, its `total_bytes`, and PyTorch's version."""
    found = run_job(step, "describe")
    if found["status"] != "ok":
        raise StepFailed(f"PyTorch did not start: {found['detail'] or found['status']}")
    if found["device"] == "cpu" and not step.options.rehearse:
        raise StepFailed(
            f"torch {found['torch']} sees no CUDA or ROCm card. "
            "To try the script on a CPU, add --rehearse"
        )
    step.folder.require("PyTorch device", found["device"])
    step.say(f"torch {found['torch']} on {found['device']}")
    return found
