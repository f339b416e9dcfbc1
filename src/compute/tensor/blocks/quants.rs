//! The block formats in which each value has a small whole number of its own, its *quant*.

use super::{BlockFormat, CHUNK_LEN, Content, field, half};

/// The first plane has the low 2, 4 or 8 bits of each quant. With 8 they are in order. With 4, byte `j` of a chunk has
/// quant `j` and, above it, quant `j + 16`. With 2, word `w` has quant `16 w + 4 v + e` at bit `8 e + 2 v`.
/// The second plane has a word for each further bit of a chunk's quants. Quant `4 v + e` has bit `8 e + v` of it.
pub(super) struct Quants {
    /// Where the header starts in one of ggml's blocks. It may go on at the block's start.
    header_start: usize,
    /// Finds quant number `i` in one of ggml's blocks.
    quant: fn(block: &[u8], i: usize) -> u8,
    /// The value that quant number `i` of a block stands for.
    value: Value,
}

type Value = fn(header: &[u8], i: usize, quant: u8) -> f32;

/// `lens` are those of a block and of what shares a scale, and `header` is its start and its size.
const fn format(
    [block_len, scale_len]: [usize; 2],
    planes: [usize; 2],
    [header_start, header_bytes]: [usize; 2],
    quant: fn(&[u8], usize) -> u8,
    value: Value,
) -> BlockFormat {
    let content = Content::Quants(Quants { header_start, quant, value });
    BlockFormat { block_len, scale_len, planes, header_bytes, content }
}

pub const Q8_0: BlockFormat = format(
    [32, 32],
    [8, 0],
    [0, 2],
    |block, i| block[2 + i],
    |header, _, quant| half(header) * f32::from(quant as i8),
);

pub const Q4_0: BlockFormat = format(
    [32, 32],
    [4, 0],
    [0, 2],
    |block, i| field(&block[2..], 4, 16, i),
    |header, _, quant| half(header) * (f32::from(quant) - 8.0),
);

pub const Q4_1: BlockFormat =
    format([32, 32], [4, 0], [0, 4], |block, i| field(&block[4..], 4, 16, i), above_minimum);

pub const Q5_0: BlockFormat = format(
    [32, 32],
    [4, 1],
    [0, 2],
    |block, i| five_bits(&block[2..], i),
    |header, _, quant| half(header) * (f32::from(quant) - 16.0),
);

pub const Q5_1: BlockFormat =
    format([32, 32], [4, 1], [0, 4], |block, i| five_bits(&block[4..], i), above_minimum);

pub const MXFP4: BlockFormat = format(
    [32, 32],
    [4, 0],
    [0, 1],
    |block, i| field(&block[1..], 4, 16, i),
    |header, _, quant| libm::ldexpf(four_bit_float(quant), i32::from(header[0]) - 127),
);

pub const NVFP4: BlockFormat = format(
    [64, 16],
    [4, 0],
    [0, 4],
    |block, i| field(&block[4..], 4, 8, i),
    |header, i, quant| {
        // A scale has 4 bits of exponent and 3 of mantissa. ggml takes the one NaN as zero.
        let scale = Some(header[i / 16] & 127).filter(|&scale| scale != 127).unwrap_or(0);
        let (exponent, mantissa) = (i32::from(scale >> 3), scale & 7 | u8::from(scale >= 8) << 3);
        libm::ldexpf(four_bit_float(quant) * f32::from(mantissa), exponent.max(1) - 10)
    },
);

/// Its header is the two f16s at the end of ggml's block, and then the scales at its start.
pub const Q2_K: BlockFormat = format(
    [256, 16],
    [2, 0],
    [80, 20],
    |block, i| field(&block[16..], 2, 32, i),
    |header, i, quant| {
        let both = header[4 + i / 16];
        half(header) * f32::from(both & 15) * f32::from(quant) - half(&header[2..]) * f32::from(both >> 4)
    },
);

pub const Q3_K: BlockFormat = format(
    [256, 16],
    [2, 1],
    [96, 14],
    |block, i| field(&block[32..], 2, 32, i) | field(block, 1, 32, i) << 2,
    |header, i, quant| {
        let scale = field(header, 4, 8, i / 16) | field(&header[8..], 2, 4, i / 16) << 4;
        half(&header[12..]) * (f32::from(scale) - 32.0) * (f32::from(quant) - 4.0)
    },
);

pub const Q4_K: BlockFormat =
    format([256, 32], [4, 0], [0, 16], |block, i| field(&block[16..], 4, 32, i), k_value);

pub const Q5_K: BlockFormat = format(
    [256, 32],
    [4, 1],
    [0, 16],
    |block, i| field(&block[48..], 4, 32, i) | field(&block[16..], 1, 32, i) << 4,
    k_value,
);

pub const Q6_K: BlockFormat = format(
    [256, 16],
    [4, 2],
    [192, 18],
    |block, i| field(block, 4, 64, i) | field(&block[128..], 2, 32, i) << 4,
    |header, i, quant| half(&header[16..]) * f32::from(header[i / 16] as i8) * (f32::from(quant) - 32.0),
);

pub const IQ4_NL: BlockFormat = format(
    [32, 32],
    [4, 0],
    [0, 2],
    |block, i| field(&block[2..], 4, 16, i),
    |header, _, quant| half(header) * uneven_level(quant),
);

pub const IQ4_XS: BlockFormat = format(
    [256, 32],
    [4, 0],
    [0, 8],
    |block, i| field(&block[8..], 4, 16, i),
    |header, i, quant| {
        let scale = field(&header[4..], 4, 1, i / CHUNK_LEN) | field(&header[2..], 2, 1, i / CHUNK_LEN) << 4;
        half(header) * (f32::from(scale) - 32.0) * uneven_level(quant)
    },
);

fn five_bits(bytes: &[u8], i: usize) -> u8 {
    field(&bytes[4..], 4, 16, i) | field(bytes, 1, 1, i) << 4
}

fn above_minimum(header: &[u8], _: usize, quant: u8) -> f32 {
    half(header) * f32::from(quant) + half(&header[2..])
}

/// Eight scales and eight minimums, of six bits each, fill the last twelve bytes of the header.
fn k_value(header: &[u8], i: usize, quant: u8) -> f32 {
    let (bytes, chunk) = (&header[4..], i / CHUNK_LEN);
    let [scale, min] = [0, 4].map(|side| match chunk {
        0..4 => bytes[chunk + side] & 63,
        _ => bytes[chunk + 4] >> side & 15 | bytes[chunk - 4 + side] >> 6 << 4,
    });
    half(header) * f32::from(scale) * f32::from(quant) - half(&header[2..]) * f32::from(min)
}

fn four_bit_float(quant: u8) -> f32 {
    let size = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0][usize::from(quant & 7)];
    if quant < 8 { size } else { -size }
}

fn uneven_level(quant: u8) -> f32 {
    const LEVELS: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
    LEVELS[usize::from(quant)].into()
}

/// Where the parts of a pack's quant number `i` lie. Each is a byte, a shift within it, and a number of bits.
/// The part with the lowest bits comes first.
fn parts_of(format: &BlockFormat, i: usize) -> impl Iterator<Item = (usize, usize, usize)> {
    let (chunk, i, [bits, more]) = (i / CHUNK_LEN, i % CHUNK_LEN, format.planes);
    let (byte, shift) = match bits {
        8 => (i, 0),
        4 => (i % 16, i / 16 * 4),
        _ => (i / 16 * 4 + i % 4, i / 4 % 4 * 2),
    };
    let further = move |bit| (format.plane_start(1) + 4 * (chunk * more + bit) + i % 4, i / 4, 1);
    [(4 * bits * chunk + byte, shift, bits)].into_iter().chain((0..more).map(further))
}

impl Quants {
    /// Puts one of ggml's blocks into a pack, as its block of this number.
    pub(super) fn put(&self, format: &BlockFormat, block: &[u8], number: usize, pack: &mut [u8]) {
        let header = &mut pack[format.header_start(number)..][..format.header_bytes];
        header
            .iter_mut()
            .zip(block.iter().cycle().skip(self.header_start))
            .for_each(|(to, &from)| *to = from);
        for i in 0..format.block_len {
            let mut quant = u16::from((self.quant)(block, i));
            for (byte, shift, bits) in parts_of(format, number * format.block_len + i) {
                pack[byte] |= ((quant % (1 << bits)) << shift) as u8;
                quant >>= bits;
            }
        }
    }

    pub(super) fn values(
        &self,
        format: &BlockFormat,
        pack: &[u8],
        number: usize,
    ) -> impl Iterator<Item = f32> {
        let header = &pack[format.header_start(number)..];
        (0..format.block_len).map(move |i| {
            let parts = parts_of(format, number * format.block_len + i);
            let (quant, _) = parts.fold((0, 0), |(quant, done), (byte, shift, bits)| {
                (quant | (u16::from(pack[byte] >> shift) % (1 << bits)) << done, done + bits)
            });
            (self.value)(header, i, quant as u8)
        })
    }
}
