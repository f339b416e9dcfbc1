"""Times vramceil and its peers in turns on one adapter, and prints the ratios."""

import argparse
import json
import statistics
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from cases import CASES, Case, Tensors
from contender import Contender, Dropout

HERE = Path(__file__).resolve().parent
TARGET = HERE.parents[1] / "target"
# Of a tensor's largest value. It leaves room for a peer's own approximation of erf.
TOLERANCE = 1e-3


def check(peer: str, folder: Path, expected: Tensors) -> None:
    for name, values in expected.items():
        got = np.fromfile(folder / f"{peer}.{name}", np.float32)
        if got.size != values.size:
            raise Dropout(f"{peer}'s {name} has {got.size} values, not {values.size}")
        error = np.abs(got - values.ravel()).max() / np.abs(values).max()
        if not error <= TOLERANCE:
            raise Dropout(f"{peer}'s {name} is off by {error:.1e} of its largest value")


def enter(
    case: Case, selector: str, races_burn: bool, folder: Path, stack: ExitStack
) -> list[Contender]:
    """Ours, and then each peer that computes the case correctly."""
    step = [case.block, "train" if case.train else "infer"]
    shape = [str(case.batch), str(case.seq)]
    ours = Contender("vramceil", [str(TARGET / "release/examples/peer"), selector, *step, *shape])
    stack.callback(ours.close)

    inputs = case.inputs()
    for name, values in inputs.items():
        values.astype(np.float32).tofile(folder / name)
    (folder / "shapes.json").write_text(json.dumps({n: v.shape for n, v in inputs.items()}))
    adapter, expected = ours.adapter.rpartition(" on ")[0], case.results(inputs)
    burn = TARGET / "peers/burn/release/examples/burn-peer"
    commands = {"burn": [str(burn), adapter, *step, str(folder)]} if races_burn else {}
    # ncnn cannot train.
    if not case.train:
        script = str(HERE / "ncnn_peer.py")
        commands["ncnn"] = [sys.executable, script, adapter, case.block, str(folder)]
    field = [ours]
    for name, command in commands.items():
        try:
            peer = Contender(name, command)
            stack.callback(peer.close)
            check(name, folder, expected)
            field.append(peer)
        except Dropout as reason:
            print(f"{case.name}: left out, as {reason}", flush=True)
    return field


def race(case: Case, field: list[Contender], rounds: int) -> str:
    seconds: dict[str, list[float]] = {contender.name: [] for contender in field}
    for contender in field:
        contender.step_seconds()
    for index in range(rounds):
        # Each takes its turn at going first.
        for contender in field[index % len(field) :] + field[: index % len(field)]:
            seconds[contender.name].append(contender.step_seconds())
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    speeds = ", ".join(f"{name} {case.work / median:.3g}" for name, median in medians.items())
    rival = min((peer.name for peer in field[1:]), key=lambda name: medians[name])
    ratios = [
        theirs / ours for theirs, ours in zip(seconds[rival], seconds["vramceil"], strict=True)
    ]
    lower, median, upper = statistics.quantiles(ratios, method="inclusive")
    return (
        f"{case.name:<16} {median:5.2f} times {rival} (quartiles {lower:.2f} and {upper:.2f}); "
        f"{case.unit}: {speeds}"
    )


def main() -> int:
    names = [case.name for case in CASES]
    parser = argparse.ArgumentParser(prog="benches/peers/run", description=__doc__)
    parser.add_argument("--case", action="append", choices=names, help="[default: all]")
    parser.add_argument("--adapter", default="", help="as for vramceil [default: the best]")
    parser.add_argument("--rounds", type=int, default=9, help="[default: 9]")
    parser.add_argument("--no-burn", action="store_true", help="race only ncnn, which cannot train")
    arguments = parser.parse_args()
    if arguments.rounds < 2:
        parser.error("a spread needs --rounds 2 or more")

    status, cases = 0, [case for case in CASES if case.name in (arguments.case or names)]
    cases = [case for case in cases if not (case.train and arguments.no_burn)]
    for case in cases:
        with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
            try:
                field = enter(case, arguments.adapter, not arguments.no_burn, Path(folder), stack)
                if case == cases[0]:
                    print(field[0].adapter)
                if len(field) == 1:
                    raise Dropout("no peer is left")
                print(race(case, field, arguments.rounds), flush=True)
            except Dropout as reason:
                print(f"{case.name}: no ratio, as {reason}", flush=True)
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
