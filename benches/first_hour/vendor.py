"""What the vendors' own tools say of each card's memory."""

from __future__ import annotations

import shutil
from pathlib import Path

from folder import Row, cell
from step import MIB, Step

COLUMNS = ("source", "card", "total_bytes", "used_bytes", "free_bytes", "gtt_bytes")


def describe(*values: object) -> Row:
    return {f"vendor_{column}": cell(value) for column, value in zip(COLUMNS, values)}


NO_CARD = describe(*[None] * len(COLUMNS))


def cards(step: Step) -> list[Row]:
    return nvidia_cards(step) + amd_cards(Path("/sys/class/drm"))


def nvidia_cards(step: Step) -> list[Row]:
    if not shutil.which("nvidia-smi"):
        return []
    fields = "--query-gpu=name,memory.total,memory.used,memory.free"
    output = step.query(["nvidia-smi", fields, "--format=csv,noheader,nounits"])
    if output.code != 0:
        step.say(f"warning: nvidia-smi failed: {output.stdout.strip() or output.complaint}")
        return []
    found = []
    for line in output.stdout.splitlines():
        name, *figures = [part.strip() for part in line.rsplit(",", 3)]
        if len(figures) == 3:
            # A card that shares the host's memory gives "[N/A]".
            sizes = [int(figure) * MIB if figure.isdigit() else None for figure in figures]
            found.append(describe("nvidia-smi", name, *sizes, None))
    return found


def amd_cards(drm: Path) -> list[Row]:
    """Reads the amdgpu driver's own files, which are there with or without ROCm."""
    found = []
    for card in sorted(drm.glob("card*")):
        try:
            total, used, gtt = (
                int((card / "device" / f"mem_info_{name}").read_text())
                for name in ("vram_total", "vram_used", "gtt_total")
            )
        except (OSError, ValueError):
            continue
        found.append(describe("amdgpu", card.name, total, used, total - used, gtt))
    return found
