"""The kernels that are counted: each variant for GPUs, for each op, type and head that it computes."""

import csv
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

Row = dict[str, str]
# The mixes in which the first matrix of a layer is in Q2_K, IQ3_S and IQ2_XXS.
LOW_BITS = ["q2_k", "iq3_s", "iq2_xxs"]


@dataclass(frozen=True)
class Kernel:
    vramceil: Path
    name: str
    op: str
    dtype: str
    head: str
    arguments: str
    needs: str

    @property
    def labels(self) -> Row:
        return {"kernel": self.name, "op": self.op, "dtype": self.dtype, "head": self.head}

    @cached_property
    def source(self) -> str:
        command = [str(self.vramceil), "shader", self.name, "--op", self.op]
        return subprocess.check_output([*command, *self.arguments.split()], text=True)

    @property
    def workgroup_bytes(self) -> int:
        return int(re.findall(r"at most (\d+) bytes of workgroup memory", self.source)[0])

    def needed(self, pattern: str) -> int | None:
        """The number in one of the variant's needs, if it has that need."""
        found = re.search(pattern, self.needs)
        return int(found[1]) if found else None


def shapes(op_folder: str) -> list[tuple[str, str]]:
    """The ops and workloads that the kernels of an op are counted for."""
    heads = [f"attention --pass train --heads 1 --hidden {head}" for head in (64, 128, 256)]
    model = "gpt2 --layers 1 --pass train --attention naive"
    served = "gpt-oss-20b --layers 1 --pass prefill"
    latent = "attention --attention latent --heads 32 --hidden 4096 --pass"
    match op_folder:
        case "matmul":
            return [(op, "ffn --pass train") for op in ("matmul", "matmul_a_bt", "matmul_at_b")]
        case "attention":
            wide = [("attention", f"{latent} prefill"), ("attention_runs", f"{latent} decode")]
            return [("attention", workload) for workload in heads] + wide
        case "append_latent" | "combine_runs":
            return [(op_folder, f"{latent} decode")]
        case "convolve" | "delta":
            return [(op_folder, "attention --attention delta --heads 8 --hidden 1024")]
        case "attention_backward":
            return [
                (op, workload) for op in ("attention_d_q", "attention_d_kv") for workload in heads
            ]
        case "attention_terms":
            return [(op_folder, heads[1])]
        case "map":
            return [("adamw", model)]
        case "linear":
            return [(op_folder, "layer --pass prefill")]
        case "attention_decode" | "append_combine":
            return [
                (op_folder, f"attention --pass decode --heads 4 --kv-heads 1 --hidden {4 * head}")
                for head in (64, 128, 256)
            ]
        case "append" | "combine" | "route" | "sort" | "blend":
            return [(op_folder, served)]
        case "heads":
            return [("split_heads", "smollm2-135m --layers 1")]
        case _:
            return [(op_folder, model)]


def types(op: str, row: Row) -> tuple[str, list[str]]:
    """The flag that sets an op's type, and the types that its kernels are counted for."""
    match op:
        case "linear":
            plain = [] if "block format" in row["needs"] else ["f16"]
            return "--weights", [*plain, "q8_0", "q5_0", "q6_k", "q4_k", *LOW_BITS]
        case "attention_decode":
            return "--kv-dtype", ["f16"] if row["matrix_side"] else ["f16", "q8_0", "q4_0"]
        case _:
            return "--dtype", ["f16"] if row["matrix_side"] else ["f32", "f16"]


def kernels(vramceil: Path) -> Iterator[Kernel]:
    listing = subprocess.check_output([vramceil, "shader", "--format", "csv"], text=True)
    for row in csv.DictReader(listing.splitlines()):
        if row["tuned_on_gpus"] != "true":
            continue
        name, needs = row["kernel"], row["needs"]
        widest = re.search(r"(?<!software, )rows of at most (\d+)", needs)
        tokens = re.match(r"linear-(?:vector|dot)-(\d+)", name) or re.search(
            r"at most (\d+) tokens", needs
        )
        step = f"--pass decode --batch {tokens[1]}" if tokens else ""
        for op, workload in shapes(row["template"].partition("/")[0]):
            sizes = re.search(r"--heads (\d+) .*--hidden (\d+)", workload)
            head = int(sizes[2]) // int(sizes[1]) if sizes else 0
            head = 576 if "--attention latent" in workload else head
            least = re.search(r"rows of more than (\d+)", needs)
            if least and head <= int(least[1]):
                continue
            if widest and head > int(widest[1]):
                continue
            flag, dtypes = types(op, row)
            for dtype in dtypes:
                arguments = f"{workload} {step} {flag} {dtype}"
                yield Kernel(vramceil, name, op, dtype, str(head or ""), arguments, needs)
