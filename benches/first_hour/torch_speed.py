"""The step `torch-speed`: PyTorch at the shapes of the step `kernels`."""

from __future__ import annotations

from dataclasses import asdict, fields

import pytorch
import vramceil
from folder import Folder, ratio
from shapes import Shape, timed_shapes
from step import Step, require_answers

# `matmul` is the FFN's two products alone. `ffn` adds the biases and GELU, as vramceil does.
OPS = {"ffn": ["matmul", "ffn"], "attention": ["sdpa"]}
TIMINGS = ("median_ns", "p25_ns", "p75_ns", "samples")


def summarise(folder: Folder) -> None:
    """Sets vramceil's tuned speed beside each of PyTorch's, once both steps have the shape."""
    ours, rows = folder.table("kernels"), []
    for theirs in folder.table("torch-speed").rows:
        shape = {field.name: theirs[field.name] for field in fields(Shape)}
        rows += [
            {
                **shape,
                "op": theirs["op"],
                "allow_tf32": theirs["allow_tf32"],
                "torch_gflops": theirs["gflops"],
                "vramceil_gflops": tuned["gflops"],
                "vramceil_over_torch": ratio(tuned["gflops"], theirs["gflops"]),
            }
            for tuned in ours.where({**shape, "asked": "tuned"})
        ]
    folder.table("speed-ratios").replace(rows)


def measure(step: Step) -> None:
    device, table = pytorch.open_device(step), step.folder.table("torch-speed")
    queue = [
        (shape, op, allow_tf32)
        for shape in timed_shapes(step, vramceil.choose_adapter(step))
        for op in OPS[shape.workload]
        for allow_tf32 in ([False, True] if shape.dtype == "f32" else [False])
    ]
    for shape, op, allow_tf32 in queue:
        key = {**asdict(shape), "op": op, "allow_tf32": allow_tf32}
        name = f"{shape.name} {op}{' tf32' if allow_tf32 else ''}"
        if table.where(key) or not step.wants(name):
            continue
        found = pytorch.run_job(step, "speed", shape=asdict(shape), op=op, allow_tf32=allow_tf32)
        gflops = ratio(shape.flops, found.get("median_ns"))
        table.add(
            {
                **key,
                "status": found["status"],
                "flops": shape.flops,
                "gflops": gflops,
                **{column: found.get(column) for column in (*TIMINGS, "detail")},
                **{column: device[column] for column in ("device", "torch")},
            }
        )
        summarise(step.folder)
        step.say(f"{name}: {gflops} GFLOP/s" if gflops else f"{name}: {found['status']}")
    require_answers(table.rows, table.path.name)
