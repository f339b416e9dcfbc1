"""ncnn's Vulkan backend as a contender. contender.py describes what it is told and answers."""

import json
import math
import sys
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import ncnn  # type: ignore[import-not-found, import-untyped, unused-ignore]
import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]
CHAIN = 5


def load(
    device: int, folder: Path, layers: list[str], weights: list[Array]
) -> Callable[..., Array]:
    """A net from `in0`, `in1` and so on to `out`, all in f32. Each layer makes one blob."""
    (folder / "net.param").write_text(
        "\n".join(["7767517", f"{len(layers)} {len(layers)}", *layers])
    )
    # Four zero bytes say that raw f32 follows.
    (folder / "net.bin").write_bytes(b"".join(bytes(4) + weight.tobytes() for weight in weights))
    net = ncnn.Net()
    net.opt.use_vulkan_compute = True
    for option in dir(net.opt):
        if option.startswith(("use_fp16_", "use_bf16_")):
            setattr(net.opt, option, False)
    net.set_vulkan_device(device)
    if net.load_param(str(folder / "net.param")) or net.load_model(str(folder / "net.bin")):
        sys.exit("ncnn refused the net")

    def run(*inputs: Array) -> Array:
        with net.create_extractor() as extractor:
            for index, values in enumerate(inputs):
                extractor.input(f"in{index}", ncnn.Mat(values))
            status, output = extractor.extract("out")
            if status:
                sys.exit(f"ncnn failed with {status}")
            return np.array(output, np.float32)

    return run


def gemm(source: str, result: str, weight: Array) -> str:
    depth, cols = weight.shape
    return f"Gemm {result} 1 1 {source} {result} 2=0 3=0 4=0 5=1 6=1 8={cols} 9={depth} 10=4"


def seconds_of(work: Callable[[], Array]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main(adapter: str, block: str, folder: Path) -> None:
    names = [ncnn.get_gpu_info(index).device_name() for index in range(ncnn.get_gpu_count())]
    if adapter not in names:
        sys.exit(f"ncnn has no adapter called {adapter}")
    device = names.index(adapter)
    shapes = json.loads((folder / "shapes.json").read_text())
    t = {name: np.fromfile(folder / name, np.float32).reshape(s) for name, s in shapes.items()}
    inputs = [t[name][0] for name in "qkv"] if block == "attention" else [t["x"]]
    layers = [f"Input in{index} 0 1 in{index}" for index in range(len(inputs))]

    if block == "ffn":
        layers += [
            gemm("in0", "up", t["w1"]),
            "GELU inner 1 1 up inner",
            gemm("inner", "out", t["w2"]),
        ]
        net = load(device, folder, layers, [t[name] for name in ["w1", "b1", "w2", "b2"]])
    elif block == "attention":
        scale = 1 / math.sqrt(t["q"].shape[-1])
        net = load(device, folder, [*layers, f"SDPA out 3 1 in0 in1 in2 out 6={scale}"], [])
    else:
        net = load(device, folder, [*layers, "GELU out 1 1 in0 out"], [])
        blobs = ["in0", *(f"link{index}" for index in range(CHAIN - 1)), "out"]
        links = [f"GELU {b} 1 1 {a} {b}" for a, b in pairwise(blobs)]
        chain = load(device, folder, layers + links, [])
        chain(*inputs)

    def step_seconds() -> float:
        once = seconds_of(lambda: net(*inputs))
        # A run includes its upload and download, which would be most of one GELU's time.
        return (
            (seconds_of(lambda: chain(*inputs)) - once) / (CHAIN - 1) if block == "gelu" else once
        )

    net(*inputs)
    net(*inputs).tofile(folder / "ncnn.output")
    print("answer", adapter, flush=True)
    for line in sys.stdin:
        print("answer", sum(step_seconds() for _ in range(int(line))), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
