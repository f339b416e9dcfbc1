"""The steps `torch-memory` and `torch-batch`: what PyTorch takes, beside what `fit` says."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import pytorch
import vendor
import vramceil
from folder import ratio
from settings import PEAKS, SEARCHED, Setting, config_path, sized
from step import GIB, MIB, Step, StepFailed, require_answers

FIGURES = ("allocated_bytes", "reserved_bytes", "driver_start_bytes", "driver_bytes")
REHEARSAL_LIMIT_BYTES = 192 * MIB


def limit_bytes(step: Step, device: Mapping[str, Any]) -> int:
    """A common card's 12 GiB, or three quarters of a smaller card, in whole GiB."""
    if step.options.rehearse:
        return REHEARSAL_LIMIT_BYTES
    return min(12, max(1, int(0.75 * device["total_bytes"] / GIB))) * GIB


def estimate(step: Step, setting: Setting, memory: int, *flags: str) -> dict[str, Any]:
    config = str(config_path(step, setting.model))
    return vramceil.fit(step, config, *setting.fit_flags, "--memory", str(memory), *flags)


def probe(
    step: Step, device: Mapping[str, Any], setting: Setting, limit: int | None
) -> dict[str, Any]:
    """Steps a model in PyTorch, and returns the row that sets its memory beside the estimate."""
    # The peak and the overhead do not depend on the memory that `fit` is given.
    fit = estimate(step, setting, limit_bytes(step, device))
    cards = vendor.cards(step) if device["device"] != "cpu" else []
    others = cards[0]["vendor_used_bytes"] if len(cards) == 1 else None
    config = str(config_path(step, setting.model))
    found = pytorch.run_job(step, "memory", setting=asdict(setting), config=config, limit=limit)

    needed = fit["peak_bytes"] + fit["overhead_bytes"]
    allocated, driver = found.get("allocated_bytes"), found.get("driver_bytes")
    result = f"{allocated / MIB:,.0f} MiB" if allocated else found["status"]
    step.say(f"{setting.name}: {result}, where fit says {fit['peak_bytes'] / MIB:,.0f} MiB")
    return {
        **asdict(setting),
        "limit_bytes": limit,
        "status": found["status"],
        **{column: found.get(column) for column in FIGURES},
        "others_bytes": others,
        "fit_peak_bytes": fit["peak_bytes"],
        "fit_needed_bytes": needed,
        "peak_over_allocated": ratio(fit["peak_bytes"], allocated),
        "needed_over_driver": ratio(needed, driver and driver - int(others or 0)),
        "params": found.get("params"),
        "fit_params": fit["params"],
        "detail": found["detail"],
        "device": device["device"],
        "torch": device["torch"],
        "transformers": found.get("transformers"),
    }


def measure_peaks(step: Step) -> None:
    device, table = pytorch.open_device(step), step.folder.table("torch-memory")
    for setting in (sized(step, setting) for setting in PEAKS):
        if not table.where(asdict(setting)) and step.wants(setting.name):
            table.add(probe(step, device, setting, None))
    require_answers(table.rows, table.path.name)


def next_batch(fits: Mapping[int, bool], guess: int) -> int | None:
    """Returns the batch to try after those in `fits`, or None once the largest is known.

    The search strides away from the guess, further each time, and then bisects.
    """
    if not fits:
        return max(1, guess)
    failed = min((batch for batch in fits if not fits[batch]), default=None)
    held = max((batch for batch in fits if fits[batch]), default=0)
    stride = max(1, guess // 8) << (len(fits) - 1)
    if failed is None:
        return held + stride
    if failed - held <= 1:
        return None
    return (held + failed) // 2 if held else max(1, failed - stride)


def measure_batches(step: Step) -> None:
    device = pytorch.open_device(step)
    limit = limit_bytes(step, device)
    table, trials = step.folder.table("torch-batch"), step.folder.table("torch-batch-trials")
    for setting in (sized(step, setting) for setting in SEARCHED):
        key = {**asdict(setting), "limit_bytes": limit}
        del key["batch"]
        if table.where(key) or not step.wants(setting.name):
            continue
        advised = estimate(step, setting, limit)["max_batch"]
        bare = estimate(step, setting, limit, "--overhead", "0")["max_batch"]
        fits = {
            int(row["batch"]): row["status"] == "ok"
            for row in trials.where(key)
            if row["status"] in ("ok", "out_of_memory")
        }
        while (batch := next_batch(fits, bare)) is not None:
            row = probe(step, device, replace(setting, batch=batch), limit)
            trials.add(row)
            if row["status"] not in ("ok", "out_of_memory"):
                raise StepFailed(f"batch {batch} ended as {row['status']}: {row['detail']}")
            fits[batch] = row["status"] == "ok"
        largest = max((batch for batch in fits if fits[batch]), default=0)
        table.add(
            {**key, "max_batch": largest, "fit_max_batch": advised, "fit_bare_max_batch": bare}
        )
        step.say(f"{setting.model}: the largest batch is {largest}, where fit says {advised}")
