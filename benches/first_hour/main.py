"""Takes the first measurements on a real card, in steps that each stop within ten minutes."""

from __future__ import annotations

import argparse
import math
import os
import re
import shutil
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path

import kernel_speed
import suite
import torch_memory
import torch_speed
import verify
from folder import Folder, WrongFolder
from step import MIB, ROOT, Options, OutOfTime, Step, StepFailed

STEPS: dict[str, tuple[Callable[[Step], None], str]] = {
    "verify": (verify.measure, "list the adapters, and check every kernel"),
    "suite": (suite.measure, "run the standard suite"),
    "kernels": (kernel_speed.measure, "time FFN and attention with each kernel, and as tuned"),
    "torch-speed": (torch_speed.measure, "time PyTorch at the same shapes"),
    "torch-memory": (torch_memory.measure_peaks, "set PyTorch's peak memory beside fit's"),
    "torch-batch": (torch_memory.measure_batches, "set PyTorch's largest batch beside fit's"),
    "repeat": (suite.repeat, "run the suite again, and compare the two runs"),
}
# The script exits with the first of these that any step ended in.
EXIT_CODES = {"interrupted": 130, "unfinished": 4, "failed": 1, "finished": 0}


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError("give a number above 0")
    return float(text)


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"that is not a regular expression: {error}") from None


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="benches/first_hour/run",
        description=__doc__,
        epilog="steps:\n" + "\n".join(f"  {name:<14}{text}" for name, (_, text) in STEPS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("steps", nargs="*", metavar="STEP", help="[default: all, in the order below]")
    add("--binary", metavar="FILE", help="[default: target/release/vramceil, or that on PATH]")
    add("--out", type=Path, metavar="FOLDER", help="[default: results/first-hour]")
    add("--adapter", help="as for vramceil; the first match is measured [default: the best]")
    add("--rehearse", action="store_true", help="use small sizes, and accept a CPU for the card")
    add(
        "--rehearsal-mib",
        type=positive,
        default=32,
        metavar="N",
        help="the memory that vramceil gets in a rehearsal [default: 32]",
    )
    add("--budget", type=positive, default=540, metavar="SECONDS", help="of a step [default: 540]")
    add("--total", type=positive, default=math.inf, metavar="SECONDS", help="of all the steps")
    add(
        "--fill",
        type=positive,
        default=25,
        metavar="PERCENT",
        help="the most of the card's memory that a timed shape takes [default: 25]",
    )
    add(
        "--only",
        type=pattern,
        default="",
        metavar="REGEX",
        help="measure only the rows whose names match; it does not narrow the suite",
    )
    return parser


def find_binary(given: str | None) -> str | None:
    if given:
        return shutil.which(os.path.abspath(given)) or shutil.which(given)
    return shutil.which("vramceil", path=ROOT / "target/release") or shutil.which("vramceil")


def perform(step: Step) -> str:
    """Runs a step, records how it ended in steps.csv, and returns that outcome."""
    start, outcome, detail = time.time(), "finished", ""
    step.say(f"== {step.name}")
    try:
        STEPS[step.name][0](step)
    except OutOfTime:
        outcome, detail = "unfinished", "its time is up; run it again to go on"
    except KeyboardInterrupt:
        outcome, detail = "interrupted", "run it again to go on"
    except StepFailed as reason:
        outcome, detail = "failed", str(reason)
    seconds = round(time.time() - start, 1)
    step.say(f"== {step.name} {outcome} after {seconds} s{': ' if detail else '.'}{detail}")
    step.folder.table("steps").add(
        {
            "step": step.name,
            "started": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(start)),
            "seconds": seconds,
            "outcome": outcome,
            "detail": detail,
        }
    )
    return outcome


def main() -> int:
    parser = make_parser()
    arguments = parser.parse_intermixed_args()
    for name in arguments.steps:
        if name not in STEPS:
            parser.error(f"there is no step {name}; try one of {', '.join(STEPS)}")
    if arguments.fill > 100:
        parser.error("--fill cannot be above 100")
    binary = find_binary(arguments.binary)
    if binary is None:
        parser.error("found no vramceil to run; give --binary a release build")
    options = Options(
        binary=binary,
        adapter=arguments.adapter,
        rehearse=arguments.rehearse,
        rehearsal_bytes=math.ceil(arguments.rehearsal_mib) * MIB,
        fill_percent=arguments.fill,
        only=arguments.only,
    )
    default_out = ROOT / "results" / ("rehearsal" if options.rehearse else "first-hour")

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    end, outcomes = time.monotonic() + arguments.total, []
    try:
        folder = Folder(arguments.out or default_out)
        folder.require("purpose", "a rehearsal" if options.rehearse else "a measurement")
        # The tuner's winners stay with the results, so a folder can be finished on another machine.
        os.environ.setdefault("VRAMCEIL_CACHE_DIR", str(folder.path / "tuning"))
        for name in arguments.steps or STEPS:
            deadline = min(end, time.monotonic() + arguments.budget)
            outcomes.append(perform(Step(name, options, folder, deadline)))
            if outcomes[-1] == "interrupted":
                break
    except (WrongFolder, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, WrongFolder) else 3
    print(f"The results are in {folder.path}")
    return next(code for outcome, code in EXIT_CODES.items() if outcome in outcomes)
