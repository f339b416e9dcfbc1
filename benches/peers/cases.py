"""The reference shapes, their inputs, and their true results in f64."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Tensors = dict[str, NDArray[np.float64]]

HIDDEN, FFN, HEADS = 768, 3072, 12
HEAD = HIDDEN // HEADS


@dataclass(frozen=True)
class Case:
    block: str
    train: bool
    batch: int
    seq: int

    @property
    def name(self) -> str:
        return f"{self.block}-train" if self.train else self.block

    @property
    def unit(self) -> str:
        return "GB/s" if self.block == "gelu" else "GFLOP/s"

    @property
    def work(self) -> float:
        """A step's gigabytes or GFLOPs, as vramceil counts them."""
        tokens = self.batch * self.seq
        per_token = {"gelu": 8 * FFN, "ffn": 4 * HIDDEN * FFN, "attention": 4 * self.seq * HIDDEN}
        return tokens * per_token[self.block] * (3 if self.train else 1) / 1e9

    def inputs(self) -> Tensors:
        """Seeded, and exact in f32."""
        random, tokens = np.random.default_rng(0), self.batch * self.seq

        def noise(*shape: int, fan_in: int = 1) -> NDArray[np.float64]:
            values = random.uniform(-1, 1, shape) * math.sqrt(3 / fan_in)
            return values.astype(np.float32).astype(np.float64)

        if self.block == "gelu":
            return {"x": noise(tokens, FFN)}
        if self.block == "attention":
            names = ["q", "k", "v", "d_output"]
            return {name: noise(self.batch, HEADS, self.seq, HEAD) for name in names}
        return {
            "x": noise(tokens, HIDDEN),
            "w1": noise(HIDDEN, FFN, fan_in=HIDDEN),
            "b1": noise(FFN, fan_in=HIDDEN),
            "w2": noise(FFN, HIDDEN, fan_in=FFN),
            "b2": noise(HIDDEN, fan_in=FFN),
            "d_output": noise(tokens, HIDDEN),
        }

    def results(self, inputs: Tensors) -> Tensors:
        results = {"gelu": gelu, "ffn": ffn, "attention": attention}[self.block](inputs)
        return results if self.train else {"output": results["output"]}


CASES = [
    Case("ffn", False, 1, 1024),
    Case("attention", False, 1, 1024),
    Case("gelu", False, 32, 128),
    Case("ffn", True, 1, 1024),
    Case("attention", True, 1, 1024),
]


def normal_cdf(x: NDArray[np.float64]) -> NDArray[np.float64]:
    values = map(math.erfc, (-x / math.sqrt(2)).flat)
    return 0.5 * np.fromiter(values, np.float64, x.size).reshape(x.shape)


def gelu(t: Tensors) -> Tensors:
    return {"output": t["x"] * normal_cdf(t["x"])}


def ffn(t: Tensors) -> Tensors:
    up = t["x"] @ t["w1"] + t["b1"]
    cdf = normal_cdf(up)
    inner, slope = up * cdf, cdf + up * np.exp(-up * up / 2) / math.sqrt(2 * math.pi)
    d_up = t["d_output"] @ t["w2"].T * slope
    return {
        "output": inner @ t["w2"] + t["b2"],
        "d_x": d_up @ t["w1"].T,
        "d_w1": t["x"].T @ d_up,
        "d_b1": d_up.sum(0),
        "d_w2": inner.T @ t["d_output"],
        "d_b2": t["d_output"].sum(0),
    }


def attention(t: Tensors) -> Tensors:
    scale = 1 / math.sqrt(HEAD)
    p = np.exp(scale * t["q"] @ t["k"].mT)
    p /= p.sum(-1, keepdims=True)
    d_p = t["d_output"] @ t["v"].mT
    d_scores = scale * p * (d_p - (d_p * p).sum(-1, keepdims=True))
    return {
        "output": p @ t["v"],
        "d_q": d_scores @ t["k"],
        "d_k": d_scores.mT @ t["q"],
        "d_v": p.mT @ t["d_output"],
    }
