# mypy: disable-error-code="import-not-found"
"""Times one of PyTorch's operations, by the wall clock as vramceil does."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
from shapes import Shape
from torch.nn import functional
from worker_device import DTYPES, Device

SAMPLE_NS, TOTAL_NS, LEAST_SAMPLES = 10**7, 2 * 10**9, 5


def load(device: Device, shape: Shape, op: str) -> Callable[[], object]:
    def noise(*size: int, fan_in: int = 1) -> Any:
        # A card multiplies zeros faster than real data.
        values = torch.empty(size, device=device.type, dtype=DTYPES[shape.dtype])
        return values.normal_(std=fan_in**-0.5)

    if op == "sdpa":
        assert shape.heads
        size = shape.batch, shape.heads, shape.seq, shape.hidden // shape.heads
        q, k, v = noise(*size), noise(*size), noise(*size)
        return lambda: functional.scaled_dot_product_attention(q, k, v)
    assert shape.ffn
    x = noise(shape.batch * shape.seq, shape.hidden)
    up = noise(shape.hidden, shape.ffn, fan_in=shape.hidden)
    down = noise(shape.ffn, shape.hidden, fan_in=shape.ffn)
    if op == "matmul":
        return lambda: torch.matmul(torch.matmul(x, up), down)
    up_bias, down_bias = noise(shape.ffn), noise(shape.hidden)
    return lambda: torch.addmm(down_bias, functional.gelu(torch.addmm(up_bias, x, up)), down)


def time_op(device: Device, shape: dict[str, Any], op: str, allow_tf32: bool) -> dict[str, object]:
    torch.backends.cuda.matmul.allow_tf32 = allow_tf32
    step = load(device, Shape(**shape), op)

    def step_ns(count: int) -> float:
        device.synchronize()
        start = time.perf_counter_ns()
        for _ in range(count):
            step()
        device.synchronize()
        return (time.perf_counter_ns() - start) / count

    # The first step loads the kernels, and the second shows how many steps make a sample.
    step_ns(1)
    count = math.ceil(SAMPLE_NS / step_ns(1))
    samples: list[float] = []
    while len(samples) < LEAST_SAMPLES or count * sum(samples) < TOTAL_NS:
        samples.append(step_ns(count))
    lower, median, upper = map(round, statistics.quantiles(samples, method="inclusive"))
    return {"median_ns": median, "p25_ns": lower, "p75_ns": upper, "samples": len(samples)}
