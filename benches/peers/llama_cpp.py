"""llama.cpp's programs, and the GGUF files that both sides of a race run."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
TARGET = HERE.parents[1] / "target"
FIXTURES = HERE.parents[1] / "tests/fixtures"
LLAMA_CPP = TARGET / "peers/llama.cpp/bin"
CACHE = TARGET / "peers/gguf"
CONTEXT = 8192
MIXES = ["Q4_K_M", "Q8_0", "F16"]


class Failure(Exception):
    """Why there is no measurement."""


# The configs in models/. The rows of the slices are multiples of 256, as the K formats need, and
# SmolLM2's Q4_K_M is mostly Q5_0. llama-8b-thin is so narrow that a token costs only the host.
MODELS = sorted(path.stem for path in (HERE / "models").iterdir())
# Files in which every matrix has this one type.
PURE = sorted(path.stem for path in (FIXTURES / "gguf/blocks").iterdir())
ON_VULKAN = ["-dev", "Vulkan0", "-ngl", 99, "-t", 1]


def output_of(*command: object) -> str:
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, capture_output=True, errors="replace", check=False)
    except OSError as error:
        raise Failure(f"{words[0]} did not start: {error.strerror}") from error
    if done.returncode:
        raise Failure(f"{' '.join(words)} ended with {done.returncode}:\n{done.stderr[-2000:]}")
    return done.stdout


def only_row(program: Path, *arguments: object) -> dict[str, Any]:
    text = output_of(program, *arguments)
    try:
        [row] = json.loads(text)
        return dict(row)
    except (TypeError, ValueError) as error:
        raise Failure(f"{program.name} did not print one row of JSON:\n{text[-2000:]}") from error


def model_file(name: str, mix: str) -> Path:
    path = CACHE / f"{name}-{'pure-' * (mix in PURE)}{mix.lower()}.gguf"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        # An interrupted run must not leave half a file under the final name.
        partial = path.with_suffix(".partial")
        write = [sys.executable, "-B", FIXTURES / "llama-cpp/write_gguf.py"]
        write += [HERE / "models" / f"{name}.json", partial]
        if mix == "F16":
            output_of(*write)
        elif mix in PURE:
            output_of(*write, "--pure", mix)
        else:
            output_of(LLAMA_CPP / "llama-quantize", model_file(name, "F16"), partial, mix, 1)
        partial.replace(path)
    return path


def choose_adapter() -> str:
    """Sets the environment so that both programs use one device, and returns its name."""
    # llama.cpp skips a software device unless it is asked for by index.
    os.environ["GGML_VK_VISIBLE_DEVICES"] = "0"
    # Mesa's GL driver has the same name as lavapipe.
    os.environ["WGPU_BACKEND"] = "vulkan"
    # Lavapipe 26 keeps its buffers in a file there.
    os.environ.setdefault("XDG_RUNTIME_DIR", "/tmp")
    devices = output_of(LLAMA_CPP / "llama-bench", "--list-devices")
    found = re.search(r"Vulkan0: (.+) \(\d+ MiB", devices)
    if not found:
        raise Failure("llama.cpp finds no Vulkan device; check VK_DRIVER_FILES")
    if "llvmpipe" in found[1]:
        # Lavapipe emulates cooperative matrices, and llama.cpp is faster without them.
        os.environ.update(GGML_VK_DISABLE_COOPMAT="1", GGML_VK_DISABLE_COOPMAT2="1")
    return found[1]
