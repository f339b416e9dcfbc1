"""Finds a kernel's hot loop in RADV's disassembly for RDNA3, and counts what is in it."""

import re
from dataclasses import dataclass

# These only wait or give hints, and take no issue slot worth counting.
HINTS = ("s_wait", "s_delay", "s_nop", "s_clause", "s_set_inst_prefetch", "buffer_gl")
# A WMMA does 16 x 16 x 16 multiply-adds across the 64 lanes of a wave.
FMAS_IN_WMMA = 64


@dataclass(frozen=True)
class HotLoop:
    """One trip of one wave. Both sides of a branch count, and an inner loop counts once."""

    instructions: int
    fmas: int
    wmmas: int
    lds_accesses: int
    barriers: int
    divisions: int
    narrowest_load_bits: int
    # The fewest FMAs and WMMAs between a load from a buffer and the wait for it.
    prefetch: int
    has_inner_loop: bool


def is_load(line: str) -> bool:
    return line.startswith(("buffer_load", "global_load"))


def is_wmma(line: str) -> bool:
    return line.startswith("v_wmma")


def is_fma(line: str) -> bool:
    # The compiler also converts from f16 with an FMA that adds minus zero.
    return bool(re.match(r"v_(dual_)?fma", line)) and not re.search(r"neg\(0\)|-0\b", line)


def is_division(line: str) -> bool:
    """An integer division by a variable scales a reciprocal by 2^32 - 512."""
    return "mul_f32" in line and "0x4f7ffffe" in line


def load_bits(line: str) -> int:
    return int(re.findall(r"\d+", line.split()[0])[-1])


def parse(disassembly: str) -> tuple[list[str], list[range]]:
    """Gives the instructions, and the part of them that each loop covers."""
    code: list[str] = []
    labels: dict[str, int] = {}
    loop_ends: dict[int, int] = {}
    is_second_word = False
    for line in disassembly.splitlines():
        text, _, encoding = (part.strip() for part in line.partition(";"))
        if is_second_word:
            is_second_word = False
        elif text.endswith(":"):
            labels[text[:-1]] = len(code)
        elif repeats := re.fullmatch(r"\(then repeated (\d+) times\)", text):
            code += code[-1:] * int(repeats[1])
        elif encoding:
            code += text.split(" :: ")
            # The disassembler prints a 16-bit instruction that it does not know as one line for each word.
            is_second_word = text.startswith("(invalid") and encoding.startswith(
                ("d4", "d5", "d6", "d7")
            )
            if "branch" in text and (start := labels.get(text.split()[-1])) is not None:
                loop_ends[start] = len(code)
    return code, [range(start, end) for start, end in loop_ends.items()]


def prefetch_distance(trip: list[str]) -> int:
    """Loads return in order, so a wait for `vmcnt(n)` ends all but the n latest of them."""
    arithmetic = 0
    in_flight: list[int] = []
    distances: list[int] = []
    for line in trip + trip:
        arithmetic += is_fma(line) or is_wmma(line)
        if is_load(line):
            in_flight.append(arithmetic)
        elif line.startswith("s_waitcnt") and (wait := re.search(r"vmcnt\((\d+)\)", line)):
            while len(in_flight) > int(wait[1]):
                distances.append(arithmetic - in_flight.pop(0))
    return min(distances, default=0)


def hot_loop(disassembly: str) -> HotLoop | None:
    """The hot loop is the shortest that loads from a buffer and has most of the arithmetic."""
    code, loops = parse(disassembly)
    loading = [loop for loop in loops if any(is_load(code[at]) for at in loop)]
    if not loading:
        return None
    weights = {
        loop: sum(is_fma(code[at]) + FMAS_IN_WMMA * is_wmma(code[at]) for at in loop)
        for loop in loading
    }
    hot = min((loop for loop in loading if weights[loop] >= 0.8 * max(weights.values())), key=len)
    trip = code[hot.start : hot.stop]
    return HotLoop(
        instructions=sum(not line.startswith(HINTS) for line in trip),
        fmas=sum(map(is_fma, trip)),
        wmmas=sum(map(is_wmma, trip)),
        lds_accesses=sum(line.startswith("ds_") for line in trip),
        barriers=sum(line.startswith("s_barrier") for line in trip),
        divisions=sum(map(is_division, trip)),
        narrowest_load_bits=min(map(load_bits, filter(is_load, trip))),
        prefetch=prefetch_distance(trip),
        has_inner_loop=any(loop != hot and loop.start in hot for loop in loops),
    )
