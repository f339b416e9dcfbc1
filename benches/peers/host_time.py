"""What a token of decoding costs the host, in vramceil and in llama.cpp, from the virtual card's tally of submits.

The time is that of the thread which submits. It includes the driver's recording of commands, but not their running.
"""

import os
from collections import Counter
from itertools import pairwise
from pathlib import Path
from statistics import median
from tempfile import NamedTemporaryFile

from llama_cpp import LLAMA_CPP, ON_VULKAN, TARGET, model_file, output_of

TOKENS = 40


def use_virtual_card() -> None:
    output_of(
        "env", "-C", TARGET.parent, "cargo", "build", "--release", "--example", "virtual_card"
    )
    libraries = [str(TARGET / "release/examples"), os.environ.get("LD_LIBRARY_PATH", "")]
    os.environ.update(
        LD_LIBRARY_PATH=":".join(filter(None, libraries)),
        VK_ADD_LAYER_PATH=str(TARGET.parent / "tests/virtual_card"),
        VK_INSTANCE_LAYERS="VK_LAYER_VRAMCEIL_virtual_card",
        VIRTUAL_CARD_MIB="0",
        VIRTUAL_CARD_FAILURE="never",
    )


def per_token(*command: object) -> tuple[float, float]:
    """The median dispatches and microseconds between the submits that have the logits, whose grid is the largest."""
    with NamedTemporaryFile("r") as tally:
        output_of("env", f"VIRTUAL_CARD_TALLY={tally.name}", *command)
        lines = [[int(word) for word in line.split()] for line in tally]
    own = [line[1:] for line in lines if line[0] == lines[-1][0]]
    counts = Counter(grid for dispatches, grid, _ in own if dispatches > 2)
    logits = max(grid for grid, count in counts.items() if count >= TOKENS)
    ends = [at for at, (_, grid, _) in enumerate(own) if grid == logits][-TOKENS:]
    tokens = [own[start : end + 1] for start, end in pairwise(ends)]
    return (
        median(sum(submit[0] for submit in token[1:]) for token in tokens),
        median(token[-1][2] - token[0][2] for token in tokens) / 1e3,
    )


def compare(vramceil: Path, rounds: int) -> None:
    path = model_file("llama-8b-thin", "Q4_K_M")
    use_virtual_card()
    print("vramceil_dispatches,vramceil_us,llama_cpp_dispatches,llama_cpp_us,ratio")
    for _ in range(rounds):
        ours = per_token(vramceil, "bench", path, "--pass", "decode", "--seq", 32, "--rounds", 1)
        flags = ["-m", path, *ON_VULKAN, "-fa", 1, "-p", 0, "-n", 64, "-r", 1]
        theirs = per_token(LLAMA_CPP / "llama-bench", *flags)
        print(*(f"{figure:.0f}" for figure in ours + theirs), f"{ours[1] / theirs[1]:.2f}", sep=",")
