"""Writes the points of each IQ format's lattice, as the package gguf 0.19.0 has them.

The lattices are Iwan Kawrakow's, from ggml (https://github.com/ggml-org/ggml, MIT licence). In the
files, each word is a point, and each digit is the rank of a coordinate among the lattice's levels.
"""

import textwrap
from pathlib import Path

import numpy as np
from gguf import quants  # type: ignore[import-not-found, unused-ignore]

for name in ["IQ1_S", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S"]:
    kind = getattr(quants, name)
    kind.init_grid()
    ranks = np.searchsorted(kind.grid_map, kind.grid.reshape(kind.grid_shape))
    words = " ".join("".join(map(str, point)) for point in ranks)
    path = Path(__file__).with_name(f"{name.lower()}.txt")
    path.write_text(textwrap.fill(words, 16 * (ranks.shape[1] + 1) - 1) + "\n")
