"""Does one job in PyTorch, and prints `answer` and what it found as JSON.

Only this process imports the modules named worker_*, which are those that need torch.
"""

from __future__ import annotations

import json
import os
import sys
import traceback

OUT_OF_MEMORY = ("out of memory", "ALLOC_FAILED", "can't allocate memory")


def do(job: str, text: str) -> dict[str, object]:
    from worker_device import open_device

    device, arguments = open_device(), json.loads(text)
    if job == "speed":
        from worker_speed import time_op

        return time_op(device, **arguments)
    if job == "memory":
        from worker_model import step_model

        return step_model(device, **arguments)
    return device.describe()


def main() -> None:
    os.environ["HF_HUB_OFFLINE"] = "1"
    try:
        answer = {"status": "ok", "detail": None, **do(*sys.argv[1:])}
    except Exception as error:  # noqa: BLE001 (any failure becomes a row)
        traceback.print_exc()
        if isinstance(error, ModuleNotFoundError) and error.name in ("torch", "transformers"):
            status = "not_installed"
        elif any(words in str(error) for words in OUT_OF_MEMORY):
            status = "out_of_memory"
        else:
            status = "failed"
        first_line = str(error).strip().partition("\n")[0]
        answer = {"status": status, "detail": first_line or type(error).__name__}
    print("answer", json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
