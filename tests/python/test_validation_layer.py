"""The program under Khronos' validation layer, on lavapipe 26. VRAMCEIL names the binary."""

import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

TARGET = Path(__file__).parents[2] / "target"
LAYER = TARGET / "validation-layer"
# naga gives strides to arrays in workgroup memory (gfx-rs/wgpu#7696).
NAGAS_OWN = "VUID-StandaloneSpirv-None-10684"
SHAPE = "--hidden 256 --heads 8 --kv-heads 2 --ffn 256 --seq 64"
MATRIX_UNITS = "--dtype f16 --kernel matmul-cooperative-8x8-32+attention-cooperative-8x8-32"


def validated(words, cache):
    """Returns the command's rows, and what the layer logged in all of its workers."""
    # Each worker opens the log anew, which would empty a file.
    log = cache / "log"
    os.mkfifo(log)
    settings = {
        "LOG_FILENAME": log,
        "DEBUG_ACTION": "VK_DBG_LAYER_ACTION_LOG_MSG",
        "REPORT_FLAGS": "error,warn,info",
        "CHECK_SHADERS_CACHING": "0",
        "VALIDATE_SYNC": "1",
        "SYNCVAL_SHADER_ACCESSES_HEURISTIC": "1",
    }
    environment = {
        **os.environ,
        **{f"VK_KHRONOS_VALIDATION_{name}": value for name, value in settings.items()},
        "LD_LIBRARY_PATH": LAYER / "lib",
        "VK_ADD_LAYER_PATH": LAYER / "share/vulkan/explicit_layer.d",
        "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
        "VK_DRIVER_FILES": next(TARGET.glob("lavapipe-26/share/vulkan/icd.d/lvp_icd*.json")),
        "WGPU_BACKEND": "vulkan",
        "VRAMCEIL_CACHE_DIR": cache,
    }
    command = [os.environ["VRAMCEIL"], *words.split(), "--format", "json"]
    with ThreadPoolExecutor() as pool:
        messages = pool.submit(log.read_text)
        with open(log, "w"):
            ran = subprocess.run(
                command, check=False, env=environment, capture_output=True, text=True
            )
        assert ran.returncode == 0, ran.stdout + ran.stderr
        return json.loads(ran.stdout), messages.result()


@pytest.mark.parametrize(
    "words",
    [
        "--no-tune",
        "--no-tune --pass train --dtype bf16 --checkpoint",
        "--no-tune --pass decode --weights q4_k_m --kv-dtype q8_0 --experts 4 --active-experts 2",
        "--no-tune --pass prefill --weights q6_k",
        MATRIX_UNITS,
    ],
)
def test_the_layer_finds_no_error_and_no_hazard(words, tmp_path):
    [row], log = validated(f"bench layer {SHAPE} --rounds 1 --max-memory 64MiB {words}", tmp_path)
    assert row["failed_kernels"] is None and row["matrix_gflops"] > 0
    assert "synchronization" in log.lower(), "the layer did not load, or checks no hazards"
    found = set(re.findall(r"Validation (?:Error|Warning): \[ (\S+)", log))
    assert found <= {NAGAS_OWN}, log
