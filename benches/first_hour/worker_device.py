# mypy: disable-error-code="import-not-found", allow-subclassing-any
"""All that differs between a card and the CPU. ROCm's builds of torch answer to `cuda` too."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Union

import torch
from torch.utils._python_dispatch import TorchDispatchMode

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
Figures = dict[str, int]


class Card:
    type = "cuda"

    def describe(self) -> dict[str, object]:
        name, total = torch.cuda.get_device_name(), torch.cuda.mem_get_info()[1]
        return {"device": name, "total_bytes": total, "torch": torch.__version__}

    def synchronize(self) -> None:
        torch.cuda.synchronize()

    def forget_peak(self) -> None:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()

    @contextmanager
    def metered(self, limit: int | None) -> Iterator[Figures]:
        """Yields figures, which are filled in when the block ends."""
        free, total = torch.cuda.mem_get_info()
        figures = {"driver_start_bytes": total - free}
        if limit is not None:
            torch.cuda.set_per_process_memory_fraction(limit / total)
        yield figures
        torch.cuda.synchronize()
        figures["allocated_bytes"] = torch.cuda.max_memory_allocated()
        figures["reserved_bytes"] = torch.cuda.max_memory_reserved()
        # The allocator keeps what it has reserved, so the driver still shows the peak.
        figures["driver_bytes"] = total - torch.cuda.mem_get_info()[0]


class StorageCounter(TorchDispatchMode):
    """Counts the bytes of live tensors, since the CPU's allocator keeps no statistics."""

    def __init__(self) -> None:
        super().__init__()
        self.sizes: dict[int, int] = {}
        self.peak = 0
        self.limit: int | None = None

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        for value in result if isinstance(result, (list, tuple)) else [result]:
            if isinstance(value, torch.Tensor):
                storage = value.untyped_storage()
                if id(storage) not in self.sizes:
                    weakref.finalize(storage, self.sizes.pop, id(storage))
                self.sizes[id(storage)] = storage.nbytes()
        live = sum(self.sizes.values())
        if self.limit is not None and live > self.limit:
            raise MemoryError(f"out of memory: {live} bytes of tensors are past the limit")
        self.peak = max(self.peak, live)
        return result


class Cpu:
    """Stands in for a card in a rehearsal. It has no reserved memory and no driver."""

    type = "cpu"

    def __init__(self) -> None:
        self.counter = StorageCounter()

    def describe(self) -> dict[str, object]:
        return {"device": "cpu", "total_bytes": None, "torch": torch.__version__}

    def synchronize(self) -> None:
        """The CPU's work is done when the call that started it returns."""

    def forget_peak(self) -> None:
        self.counter.peak = 0

    @contextmanager
    def metered(self, limit: int | None) -> Iterator[Figures]:
        figures: Figures = {}
        self.counter.limit = limit
        with self.counter:
            yield figures
        figures["allocated_bytes"] = self.counter.peak


Device = Union[Card, Cpu]  # noqa: UP007 (Python 3.9 has no | for types)


def open_device() -> Device:
    return Card() if torch.cuda.is_available() else Cpu()
