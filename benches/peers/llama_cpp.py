"""llama.cpp's programs, and the GGUF files that both sides of a race run."""

import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf  # type: ignore[import-not-found, unused-ignore]
import numpy as np

TARGET = Path(__file__).resolve().parents[2] / "target"
LLAMA_CPP = TARGET / "peers/llama.cpp/bin"
CACHE = TARGET / "peers/gguf"
CONTEXT = 8192
MIXES = ["Q4_K_M", "Q8_0", "F16"]


class Failure(Exception):
    """Why there is no measurement."""


@dataclass(frozen=True)
class Llama:
    """The sizes of a Llama whose output matrix is its embedding."""

    hidden: int
    layers: int
    heads: int
    kv_heads: int
    ffn: int
    vocab: int
    rope_base: float

    def shapes(self) -> dict[str, tuple[int, ...]]:
        hidden, kv = self.hidden, self.hidden // self.heads * self.kv_heads
        layer = {
            "attn_norm": (hidden,),
            "attn_q": (hidden, hidden),
            "attn_k": (kv, hidden),
            "attn_v": (kv, hidden),
            "attn_output": (hidden, hidden),
            "ffn_norm": (hidden,),
            "ffn_gate": (self.ffn, hidden),
            "ffn_up": (self.ffn, hidden),
            "ffn_down": (hidden, self.ffn),
        }
        layers = {f"blk.{i}.{name}": layer[name] for i in range(self.layers) for name in layer}
        return {"token_embd": (self.vocab, hidden), **layers, "output_norm": (hidden,)}


MODELS = {
    # Its rows are multiples of 256, as the K formats need. SmolLM2's Q4_K_M is mostly Q5_0.
    "bench-slice": Llama(768, 2, 12, 4, 2048, 4096, 10_000.0),
    "smollm2-135m": Llama(576, 30, 9, 3, 1536, 49152, 100_000.0),
    "llama-8b-layer": Llama(4096, 1, 32, 8, 14336, 4096, 500_000.0),
    # The layers of Llama 3.1 8B, so narrow that a token costs little but the host's work.
    "llama-8b-thin": Llama(256, 32, 4, 1, 512, 4096, 500_000.0),
}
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


def write_f16(name: str, path: Path) -> None:
    model = MODELS[name]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_name(name)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_block_count(model.layers)
    writer.add_context_length(CONTEXT)
    writer.add_embedding_length(model.hidden)
    writer.add_feed_forward_length(model.ffn)
    writer.add_head_count(model.heads)
    writer.add_head_count_kv(model.kv_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_rope_dimension_count(model.hidden // model.heads)
    writer.add_rope_freq_base(model.rope_base)
    writer.add_vocab_size(model.vocab)
    writer.add_tokenizer_model("none")
    generator = np.random.default_rng(1)
    for tensor, shape in model.shapes().items():
        if len(shape) == 1:
            writer.add_tensor(f"{tensor}.weight", np.ones(shape, np.float32))
        else:
            values = generator.normal(0.0, shape[1] ** -0.5, shape)
            writer.add_tensor(f"{tensor}.weight", values.astype(np.float16))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def model_file(name: str, mix: str) -> Path:
    path = CACHE / f"{name}-{mix.lower()}.gguf"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        # An interrupted run must not leave half a file under the final name.
        partial = path.with_suffix(".partial")
        if mix == "F16":
            write_f16(name, partial)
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
