//! llama.cpp's block formats, and how their blocks lie in our buffers.
//!
//! A block of 18 or 210 bytes cannot be fetched in 128-bit loads. So we store the same bits in another order, in
//! *packs* of 64 *chunks* of 32 values. A pack has three planes, one after another:
//!
//! - The low four bits of each quant. Byte `j` of a chunk has quant `j` and, above it, quant `j + 16`. An 8-bit
//!   format has its whole quants here instead.
//! - A word for each further bit of a chunk's quants. Quant `4 v + e` has bit `8 e + v` of it.
//! - Each block's header, which holds its scales, exactly as ggml has it.
//!
//! shaders/dtype/blocks.wgsl reads the same layout.

use std::ops::Range;

use half::f16;

pub const CHUNK_LEN: usize = 32;
const PACK_CHUNKS: usize = 64;
pub const PACK_LEN: usize = PACK_CHUNKS * CHUNK_LEN;

pub struct BlockFormat {
    /// The values in one of ggml's blocks, which is one chunk or eight.
    pub block_len: usize,
    /// The values that share a scale, which is a chunk or half of one.
    pub scale_len: usize,
    pub quant_bits: usize,
    /// Where the header lies in one of ggml's blocks.
    pub header: Range<usize>,
    /// Finds quant number `i` in one of ggml's blocks.
    quant: fn(block: &[u8], i: usize) -> u8,
    /// The value that quant number `i` of a block stands for.
    value: fn(header: &[u8], i: usize, quant: u8) -> f32,
}

pub const Q8_0: BlockFormat = BlockFormat {
    block_len: 32,
    scale_len: 32,
    quant_bits: 8,
    header: 0..2,
    quant: |block, i| block[2 + i],
    value: |header, _, quant| half(header) * f32::from(quant as i8),
};

pub const Q4_0: BlockFormat = BlockFormat {
    block_len: 32,
    scale_len: 32,
    quant_bits: 4,
    header: 0..2,
    quant: |block, i| nibble(&block[2..], 16, i),
    value: |header, _, quant| half(header) * (f32::from(quant) - 8.0),
};

pub const Q5_0: BlockFormat = BlockFormat {
    block_len: 32,
    scale_len: 32,
    quant_bits: 5,
    header: 0..2,
    quant: |block, i| nibble(&block[6..], 16, i) | (block[2 + i / 8] >> (i % 8) & 1) << 4,
    value: |header, _, quant| half(header) * (f32::from(quant) - 16.0),
};

pub const Q5_1: BlockFormat = BlockFormat {
    block_len: 32,
    scale_len: 32,
    quant_bits: 5,
    header: 0..4,
    quant: |block, i| (Q5_0.quant)(&block[2..], i),
    value: |header, _, quant| half(header) * f32::from(quant) + half(&header[2..]),
};

pub const MXFP4: BlockFormat = BlockFormat {
    block_len: 32,
    scale_len: 32,
    quant_bits: 4,
    header: 0..1,
    quant: |block, i| nibble(&block[1..], 16, i),
    value: |header, _, quant| {
        let size = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0][usize::from(quant & 7)];
        libm::ldexpf(if quant < 8 { size } else { -size }, i32::from(header[0]) - 127)
    },
};

pub const Q4_K: BlockFormat = BlockFormat {
    block_len: 256,
    scale_len: 32,
    quant_bits: 4,
    header: 0..16,
    quant: |block, i| nibble(&block[16..], 32, i),
    value: |header, i, quant| {
        // Eight scales and eight minimums, of six bits each, fill the last twelve bytes.
        let (bytes, chunk) = (&header[4..], i / CHUNK_LEN);
        let [scale, min] = [0, 4].map(|side| match chunk {
            0..4 => bytes[chunk + side] & 63,
            _ => bytes[chunk + 4] >> side & 15 | bytes[chunk - 4 + side] >> 6 << 4,
        });
        half(header) * f32::from(scale) * f32::from(quant) - half(&header[2..]) * f32::from(min)
    },
};

pub const Q5_K: BlockFormat = BlockFormat {
    quant_bits: 5,
    quant: |block, i| nibble(&block[48..], 32, i) | (block[16 + i % 32] >> (i / 32) & 1) << 4,
    ..Q4_K
};

pub const Q6_K: BlockFormat = BlockFormat {
    block_len: 256,
    scale_len: 16,
    quant_bits: 6,
    header: 192..210,
    quant: |block, i| {
        nibble(block, 64, i) | (block[128 + i / 128 * 32 + i % 32] >> (i % 128 / 32 * 2) & 3) << 4
    },
    value: |header, i, quant| {
        half(&header[16..]) * f32::from(header[i / 16] as i8) * (f32::from(quant) - 32.0)
    },
};

pub const IQ4_XS: BlockFormat = BlockFormat {
    block_len: 256,
    scale_len: 32,
    quant_bits: 4,
    header: 0..8,
    quant: |block, i| nibble(&block[8..], 16, i),
    value: |header, i, quant| {
        const LEVELS: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
        let chunk = i / CHUNK_LEN;
        let scale = nibble(&header[4..], 1, chunk) | (header[2 + chunk / 4] >> (chunk % 4 * 2) & 3) << 4;
        half(header) * (f32::from(scale) - 32.0) * f32::from(LEVELS[usize::from(quant)])
    },
};

fn half(bytes: &[u8]) -> f32 {
    f16::from_le_bytes([bytes[0], bytes[1]]).into()
}

/// Nibble number `i`, where each `run` bytes hold that many nibbles in their low halves and the next in their high.
fn nibble(bytes: &[u8], run: usize, i: usize) -> u8 {
    bytes[i / (2 * run) * run + i % run] >> (i / run % 2 * 4) & 15
}

impl BlockFormat {
    pub const fn header_bytes(&self) -> usize {
        self.header.end - self.header.start
    }

    /// Where the plane of headers starts in a pack.
    pub const fn quant_bytes(&self) -> usize {
        PACK_LEN * self.quant_bits / 8
    }

    pub const fn pack_bytes(&self) -> usize {
        self.quant_bytes() + PACK_LEN / self.block_len * self.header_bytes()
    }

    /// Where the parts of a pack's quant number `i` lie. Each is a byte, a shift within it, and a number of bits.
    /// The part with the lowest bits comes first.
    fn parts_of(&self, i: usize) -> impl Iterator<Item = (usize, usize, usize)> {
        let (chunk, i, is_whole) = (i / CHUNK_LEN, i % CHUNK_LEN, self.quant_bits == 8);
        let low = if is_whole { (32 * chunk + i, 0, 8) } else { (16 * chunk + i % 16, i / 16 * 4, 4) };
        let more = self.quant_bits - low.2;
        [low]
            .into_iter()
            .chain((0..more).map(move |bit| (PACK_LEN / 2 + 4 * (chunk * more + bit) + i % 4, i / 4, 1)))
    }

    fn header_in_pack(&self, block: usize) -> Range<usize> {
        let start = self.quant_bytes() + block * self.header_bytes();
        start..start + self.header_bytes()
    }

    /// Turns ggml's blocks into packs. The last pack is filled up with zeros.
    pub fn pack(&self, blocks: &[u8]) -> Vec<u8> {
        let block_bytes = self.pack_bytes() * self.block_len / PACK_LEN;
        let one_pack = |blocks: &[u8]| {
            let mut pack = vec![0; self.pack_bytes()];
            for (number, block) in blocks.chunks_exact(block_bytes).enumerate() {
                pack[self.header_in_pack(number)].copy_from_slice(&block[self.header.clone()]);
                for i in 0..self.block_len {
                    let mut quant = u16::from((self.quant)(block, i));
                    for (byte, shift, bits) in self.parts_of(number * self.block_len + i) {
                        pack[byte] |= ((quant % (1 << bits)) << shift) as u8;
                        quant >>= bits;
                    }
                }
            }
            pack
        };
        blocks.chunks(self.pack_bytes()).flat_map(one_pack).collect()
    }

    /// The values of whole packs.
    pub fn decode(&self, packs: &[u8]) -> Vec<f32> {
        let value = |pack: &[u8], i: usize| {
            let (quant, _) = self.parts_of(i).fold((0, 0), |(quant, done), (byte, shift, bits)| {
                (quant | (u16::from(pack[byte] >> shift) % (1 << bits)) << done, done + bits)
            });
            (self.value)(&pack[self.header_in_pack(i / self.block_len)], i % self.block_len, quant as u8)
        };
        packs.chunks(self.pack_bytes()).flat_map(|pack| (0..PACK_LEN).map(move |i| value(pack, i))).collect()
    }
}
