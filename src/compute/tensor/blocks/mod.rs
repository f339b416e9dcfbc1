//! llama.cpp's block formats, and how their blocks lie in our buffers.
//!
//! A block of 18 or 210 bytes cannot be fetched in 128-bit loads. So we store the same bits in another order, in
//! *packs* of 64 *chunks* of 32 values. A pack has up to three planes, one after another. The first two have some whole
//! words for each chunk, as [`Quants`] and [`Codes`] describe. The last has each block's *header*, which is the rest of
//! ggml's block, and holds the scales.
//!
//! shaders/dtype/blocks.wgsl reads the same layout.

mod codes;
mod quants;

pub use codes::*;
pub use quants::*;

use half::f16;

pub const CHUNK_LEN: usize = 32;
const PACK_CHUNKS: usize = 64;
pub const PACK_LEN: usize = PACK_CHUNKS * CHUNK_LEN;

pub struct BlockFormat {
    /// The values in one of ggml's blocks, which is one chunk, two or eight.
    pub block_len: usize,
    /// The values that share a scale, which is a chunk or half of one.
    pub scale_len: usize,
    /// The words that a chunk has in each of the first two planes. In all, that is also the bits for each value.
    pub planes: [usize; 2],
    pub header_bytes: usize,
    content: Content,
}

enum Content {
    Quants(Quants),
    Codes(Codes),
}

fn half(bytes: &[u8]) -> f32 {
    f16::from_le_bytes([bytes[0], bytes[1]]).into()
}

/// Field number `i` of `bits` each, where the first `run` fields have the lowest bits of `run` bytes, the next `run` the
/// bits above those, and so on until the bytes are full.
fn field(bytes: &[u8], bits: usize, run: usize, i: usize) -> u8 {
    let per_byte = 8 / bits;
    bytes[i / (per_byte * run) * run + i % run] >> (i / run % per_byte * bits) & ((1 << bits) - 1)
}

impl BlockFormat {
    pub const fn quant_bits(&self) -> usize {
        self.planes[0] + self.planes[1]
    }

    pub const fn pack_bytes(&self) -> usize {
        self.plane_start(2) + PACK_LEN / self.block_len * self.header_bytes
    }

    pub fn lattice(&self) -> Option<&'static Lattice> {
        if let Content::Codes(codes) = &self.content { Some(codes.lattice) } else { None }
    }

    const fn block_bytes(&self) -> usize {
        self.pack_bytes() * self.block_len / PACK_LEN
    }

    const fn plane_start(&self, plane: usize) -> usize {
        4 * PACK_CHUNKS * [0, self.planes[0], self.quant_bits()][plane]
    }

    fn header_start(&self, block: usize) -> usize {
        self.plane_start(2) + block * self.header_bytes
    }

    /// Turns ggml's blocks into packs. The last pack is filled up with zeros.
    pub fn pack(&self, blocks: &[u8]) -> Vec<u8> {
        let one_pack = |blocks: &[u8]| {
            let mut pack = vec![0; self.pack_bytes()];
            for (number, block) in blocks.chunks_exact(self.block_bytes()).enumerate() {
                match &self.content {
                    Content::Quants(quants) => quants.put(self, block, number, &mut pack),
                    Content::Codes(codes) => codes.put(self, block, number, &mut pack),
                }
            }
            pack
        };
        blocks.chunks(self.pack_bytes()).flat_map(one_pack).collect()
    }

    /// The values of whole packs.
    pub fn decode(&self, packs: &[u8]) -> Vec<f32> {
        let mut values = Vec::with_capacity(packs.len() / self.pack_bytes() * PACK_LEN);
        for pack in packs.chunks(self.pack_bytes()) {
            for number in 0..PACK_LEN / self.block_len {
                match &self.content {
                    Content::Quants(quants) => values.extend(quants.values(self, pack, number)),
                    Content::Codes(codes) => values.extend(codes.values(self, pack, number)),
                }
            }
        }
        values
    }
}
