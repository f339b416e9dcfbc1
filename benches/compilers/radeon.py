"""The Radeon's counts, which are held to those on record, as its compiler's version is fixed."""

import re
from collections.abc import Iterator

from assembly import hot_loop
from kernels import Row

# How much longer a hot loop may grow before that counts as a loss.
MARGIN = 1.03


def count(report: str) -> Row:
    disassembly, _, statistics = report.partition("*** SHADER STATS ***")
    stats = dict(re.findall(r"^(.+): (\d+)$", statistics, re.MULTILINE))
    loop = hot_loop(disassembly)
    row = {
        "vgprs": stats["VGPRs"],
        "spilled": int(stats["Spilled VGPRs"]) + int(stats["Scratch size"]),
        "lds_bytes": stats["LDS size"],
        "waves": stats["Subgroups per SIMD"],
        "loop": loop and loop.instructions,
        "inner_loop": loop and ("yes" if loop.has_inner_loop else ""),
        "fma_percent": loop and round(100 * loop.fmas / loop.instructions, 1),
        "per_wmma": loop and (round(loop.instructions / loop.wmmas, 1) if loop.wmmas else None),
        "lds_accesses": loop and loop.lds_accesses,
        "barriers": loop and loop.barriers,
        "divisions": loop and loop.divisions,
        "load_bits": loop and loop.narrowest_load_bits,
        "prefetch": loop and loop.prefetch,
    }
    return {name: "" if value is None else str(value) for name, value in row.items()}


def losses(row: Row, before: Row) -> Iterator[str]:
    if row["spilled"] != "0":
        yield "it spills registers"
    if row["divisions"] not in ("", "0"):
        yield "it divides in its hot loop"
    if row["loop"] and before["loop"] and int(row["loop"]) > MARGIN * int(before["loop"]):
        yield f"its hot loop grew from {before['loop']} instructions to {row['loop']}"
    for name in ("waves", "load_bits", "prefetch"):
        if before[name] and MARGIN * int(row[name] or 0) < int(before[name]):
            yield f"{name} fell from {before[name]} to {row[name] or 'none'}"
