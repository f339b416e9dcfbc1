"""Times decoding and prefill in vramceil and in llama.cpp's Vulkan backend, on the same GGUF files.

Set VK_DRIVER_FILES to one driver's manifest; its first device is measured. The output is CSV:
median tokens a second, and the median of each round's ratio, which is over 1 if vramceil is faster.
"""

import argparse
import csv
import json
import os
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import host_time
from llama_cpp import (
    CONTEXT,
    LLAMA_CPP,
    MIXES,
    MODELS,
    ON_VULKAN,
    PURE,
    TARGET,
    Failure,
    choose_adapter,
    model_file,
    only_row,
    output_of,
)

BATCH = 8
STEPS = ["decode", "batch", "prefill"]


@dataclass(frozen=True)
class Race:
    vramceil: Path
    adapter: str
    prompt: int
    generate: int
    flash: bool

    def seq(self, step: str) -> int:
        """llama.cpp's context grows as it decodes after the prompt, so vramceil gets the mean."""
        return self.prompt + (0 if step == "prefill" else (self.generate + 1) // 2)

    def ours(self, path: Path, step: str) -> float:
        flags = ["--pass", step.replace("batch", "decode"), "--seq", self.seq(step)]
        flags += ["--batch", BATCH] if step == "batch" else []
        flags += ["--chunk", self.prompt] if step == "prefill" else []
        # The race takes its own rounds, in turn with llama.cpp.
        flags += ["--rounds", 1, "--adapter", self.adapter, "--format", "json"]
        row = only_row(self.vramceil, "bench", path, *flags)
        if row.get("status") != "ok" or not row.get("tokens_per_s"):
            raise Failure(f"vramceil gave no speed, and its status is {row.get('status')}")
        return float(row["tokens_per_s"])

    def theirs(self, path: Path, step: str) -> float:
        flags = ["-m", path, *ON_VULKAN, "-fa", int(self.flash)]
        if step == "batch":
            # The first of its two runs compiles the shaders.
            flags += ["-npp", self.prompt, "-ntg", self.generate, "-npl", f"{BATCH},{BATCH}"]
            flags += ["-c", BATCH * (self.prompt + self.generate), "--output-format", "jsonl"]
            # The sequences get copies of one prompt, which saves reading eight.
            flags += ["-pps"]
            lines = output_of(LLAMA_CPP / "llama-batched-bench", *flags).strip().splitlines()
            return float(json.loads(lines[-1])["speed_tg"])
        if step == "prefill":
            flags += ["-p", self.prompt, "-n", 0, "-b", self.prompt, "-ub", self.prompt]
        else:
            flags += ["-p", 0, "-n", self.generate, "-d", self.prompt]
        # Its own warm-up compiles the shaders before the one timed repetition.
        row = only_row(LLAMA_CPP / "llama-bench", *flags, "-r", 1, "-o", "json")
        return float(row["avg_ts"])

    def medians(self, path: Path, step: str, rounds: int) -> list[float]:
        ours: list[float] = []
        theirs: list[float] = []
        turns = [(self.ours, ours), (self.theirs, theirs)]
        for _ in range(rounds):
            for measure, speeds in turns:
                speeds.append(measure(path, step))
            # Each takes its turn at going first.
            turns.reverse()
        ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
        return [statistics.median(values) for values in (ours, theirs, ratios)]


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def some_of(known: list[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if not set(text.split(",")) <= set(known):
            raise argparse.ArgumentTypeError(f"choose from {','.join(known)}")
        return text.split(",")

    return parse


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benches/peers/serving", description=__doc__)
    add, default = parser.add_argument, "[default: %(default)s]"
    built = TARGET / "release/vramceil"
    add("--vramceil", type=Path, default=built, help="[default: target/release/vramceil]")
    add("--rounds", type=positive, default=5, help=default)
    usual = "bench-slice,smollm2-135m,llama-8b-layer"
    add("--models", type=some_of(MODELS), default=usual, help=f"from models/ {default}")
    add(
        "--steps",
        type=some_of(STEPS),
        default=",".join(STEPS),
        help=f"a batch is {BATCH} {default}",
    )
    others = f"or F16, or one block format alone, such as iq2_xs {default}"
    add("--mixes", type=some_of(MIXES + PURE), default="Q4_K_M,Q8_0", help=others)
    add("--prompt", type=positive, default=32, help=f"tokens to prefill, as one chunk {default}")
    add("--generate", type=positive, default=4, help=f"tokens to decode after them {default}")
    add("--flash", action="store_true", help="turn on llama.cpp's flash attention")
    add(
        "--host", action="store_true", help="compare the CPU time and dispatches of a token instead"
    )
    arguments = parser.parse_args()
    if arguments.prompt + arguments.generate > CONTEXT:
        parser.error(f"--prompt and --generate may add up to {CONTEXT} at most")
    if not arguments.vramceil.is_file():
        parser.error(f"there is no {arguments.vramceil}; run cargo build --release")
    drivers = os.environ.get("VK_DRIVER_FILES", "")
    if not Path(drivers).is_file():
        parser.error("set VK_DRIVER_FILES to the manifest of one Vulkan driver")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    vramceil = arguments.vramceil.absolute()
    try:
        adapter = choose_adapter()
        if arguments.host:
            host_time.compare(vramceil, arguments.rounds)
            return 0
    except Failure as reason:
        sys.exit(str(reason))
    race = Race(vramceil, adapter, arguments.prompt, arguments.generate, arguments.flash)
    table = csv.writer(sys.stdout, lineterminator="\n")
    table.writerow(["adapter", "model", "mix", "pass", "seq", "vramceil", "llama_cpp", "ratio"])
    status = 0
    for name, mix, step in product(arguments.models, arguments.mixes, arguments.steps):
        try:
            medians = race.medians(model_file(name, mix), step, arguments.rounds)
        except Failure as reason:
            print(f"{name} {mix} {step}: no ratio, as {reason}", file=sys.stderr)
            status = 1
            continue
        table.writerow([adapter, name, mix, step, race.seq(step), *(f"{m:.3f}" for m in medians)])
        sys.stdout.flush()
    return status


if __name__ == "__main__":
    sys.exit(main())
