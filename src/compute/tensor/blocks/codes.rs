//! The IQ formats below 4 bits, in which a *code* stands for four or eight values at once: a point of a lattice.

use std::sync::OnceLock;

use super::{BlockFormat, Content, field, half};

const BLOCK_LEN: usize = 256;

/// A table of points, whose coordinates are bytes. lattices/write.py makes the files, and credits their source.
pub struct Lattice {
    pub name: &'static str,
    pub point_len: usize,
    levels: &'static [u8],
    text: &'static str,
    points: OnceLock<Vec<u8>>,
}

macro_rules! lattice {
    ($name:literal, $point_len:literal, $levels:expr) => {
        Lattice {
            name: concat!("lattice_", $name),
            point_len: $point_len,
            levels: &$levels,
            text: include_str!(concat!("lattices/", $name, ".txt")),
            points: OnceLock::new(),
        }
    };
}

/// Its coordinates are -1, 0 and 1, in eighths above -2. That leaves room for the formats' shift by one eighth.
static OF_IQ1: Lattice = lattice!("iq1_s", 8, [8, 16, 24]);
static OF_IQ2_XXS: Lattice = lattice!("iq2_xxs", 8, [8, 25, 43]);
static OF_IQ2_XS: Lattice = lattice!("iq2_xs", 8, [8, 25, 43]);
static OF_IQ2_S: Lattice = lattice!("iq2_s", 8, [8, 25, 43]);
static OF_IQ3_XXS: Lattice = lattice!("iq3_xxs", 4, [4, 12, 20, 28, 36, 44, 52, 62]);
static OF_IQ3_S: Lattice = lattice!("iq3_s", 4, [1, 3, 5, 7, 9, 11, 13, 15]);

impl Lattice {
    pub fn points(&self) -> &[u8] {
        let ranks = self.text.bytes().filter(u8::is_ascii_digit);
        self.points.get_or_init(|| ranks.map(|rank| self.levels[usize::from(rank - b'0')]).collect())
    }
}

/// Each of the first two planes has a run of bytes from each of ggml's blocks, unchanged.
pub(super) struct Codes {
    /// Where those runs start in a block.
    starts: [usize; 2],
    pub(super) lattice: &'static Lattice,
    /// What one of ggml's blocks says of its value number `i`.
    coded: fn(block: &[u8], i: usize) -> Coded,
}

/// A value is `scale * (coordinate + shift)`.
struct Coded {
    point: usize,
    scale: f32,
    shift: f32,
}

impl Coded {
    fn signed(point: usize, scale: f32, is_negative: bool) -> Self {
        Self { point, scale: if is_negative { -scale } else { scale }, shift: 0.0 }
    }

    fn shifted(point: usize, scale: f32, is_lowered: bool) -> Self {
        Self { point, scale: scale / 8.0, shift: if is_lowered { -17.0 } else { -15.0 } }
    }
}

const fn format(scale_len: usize, planes: [usize; 2], header_bytes: usize, codes: Codes) -> BlockFormat {
    BlockFormat { block_len: BLOCK_LEN, scale_len, planes, header_bytes, content: Content::Codes(codes) }
}

/// The `count` bits from bit number `first` on.
fn bits(bytes: &[u8], first: usize, count: usize) -> usize {
    let pair = [bytes[first / 8], bytes[(first + count - 1) / 8]];
    usize::from(u16::from_le_bytes(pair)) >> (first % 8) & ((1 << count) - 1)
}

/// Seven signs of eight are stored, and the last makes the number of negative values even.
fn is_negative(seven: usize, i: usize) -> bool {
    (seven | (seven.count_ones() as usize) << 7) >> (i % 8) & 1 == 1
}

fn odd(number: usize) -> f32 {
    (2 * number + 1) as f32
}

pub static IQ2_XXS: BlockFormat = format(
    32,
    [2, 0],
    2,
    Codes {
        starts: [2, 0],
        lattice: &OF_IQ2_XXS,
        coded: |block, i| {
            let (chunk, point) = (&block[2 + i / 32 * 8..], i / 8 % 4);
            let scale = half(block) * odd(bits(chunk, 60, 4)) / 8.0;
            Coded::signed(chunk[point].into(), scale, is_negative(bits(chunk, 32 + 7 * point, 7), i))
        },
    },
);

pub static IQ2_XS: BlockFormat = format(
    16,
    [2, 0],
    10,
    Codes {
        starts: [2, 0],
        lattice: &OF_IQ2_XS,
        coded: |block, i| {
            let (code, scale) =
                (&block[2 + i / 8 * 2..], half(block) * odd(bits(&block[66..], i / 16 * 4, 4)) / 8.0);
            Coded::signed(bits(code, 0, 9), scale, is_negative(bits(code, 9, 7), i))
        },
    },
);

pub static IQ2_S: BlockFormat = format(
    16,
    [1, 1],
    18,
    Codes {
        starts: [2, 34],
        lattice: &OF_IQ2_S,
        coded: |block, i| {
            let point = usize::from(block[2 + i / 8]) | bits(&block[66..], i / 8 * 2, 2) << 8;
            let scale = half(block) * odd(bits(&block[74..], i / 16 * 4, 4)) / 8.0;
            Coded::signed(point, scale, field(&block[34..], 1, 1, i) == 1)
        },
    },
);

pub static IQ3_XXS: BlockFormat = format(
    32,
    [2, 1],
    2,
    Codes {
        starts: [2, 66],
        lattice: &OF_IQ3_XXS,
        coded: |block, i| {
            let word = &block[66 + i / 32 * 4..];
            let scale = half(block) * odd(bits(word, 28, 4)) / 4.0;
            Coded::signed(block[2 + i / 4].into(), scale, is_negative(bits(word, i / 8 % 4 * 7, 7), i))
        },
    },
);

pub static IQ3_S: BlockFormat = format(
    32,
    [2, 1],
    14,
    Codes {
        starts: [2, 74],
        lattice: &OF_IQ3_S,
        coded: |block, i| {
            let point = usize::from(block[2 + i / 4]) | bits(&block[66..], i / 4, 1) << 8;
            let scale = half(block) * odd(bits(&block[106..], i / 32 * 4, 4));
            Coded::signed(point, scale, field(&block[74..], 1, 1, i) == 1)
        },
    },
);

pub static IQ1_S: BlockFormat = format(
    32,
    [1, 0],
    18,
    Codes {
        starts: [2, 0],
        lattice: &OF_IQ1,
        coded: |block, i| {
            let own = &block[34 + i / 32 * 2..];
            let point = usize::from(block[2 + i / 8]) | bits(own, i / 8 % 4 * 3, 3) << 8;
            Coded::shifted(point, half(block) * odd(bits(own, 12, 3)), bits(own, 15, 1) == 1)
        },
    },
);

pub static IQ1_M: BlockFormat = format(
    16,
    [1, 0],
    24,
    Codes {
        starts: [0, 0],
        lattice: &OF_IQ1,
        coded: |block, i| {
            // Each pair of bytes has four scales of 3 bits, and then a quarter of the block's f16.
            let (own, scales) = (bits(&block[32..], i / 8 * 4, 4), &block[48..]);
            let whole = half(&[1, 5].map(|at| scales[at] >> 4 | scales[at + 2] & 0xf0));
            let scale = whole * odd(bits(scales, i / 64 * 16 + i / 16 % 4 * 3, 3));
            Coded::shifted(usize::from(block[i / 8]) | (own & 7) << 8, scale, own >= 8)
        },
    },
);

impl Codes {
    /// Where a pack has each byte of its block of this number, in ggml's order.
    fn places(&self, format: &BlockFormat, number: usize) -> impl Iterator<Item = usize> {
        let mut next_of_header = format.header_start(number) - 1;
        (0..format.block_bytes()).map(move |byte| {
            let in_plane = |plane: usize| {
                let run = format.planes[plane] * BLOCK_LEN / 8;
                let at = byte.checked_sub(self.starts[plane]).filter(|&at| at < run)?;
                Some(format.plane_start(plane) + number * run + at)
            };
            in_plane(0).or(in_plane(1)).unwrap_or_else(|| {
                next_of_header += 1;
                next_of_header
            })
        })
    }

    pub(super) fn put(&self, format: &BlockFormat, block: &[u8], number: usize, pack: &mut [u8]) {
        self.places(format, number).zip(block).for_each(|(place, &byte)| pack[place] = byte);
    }

    pub(super) fn values(
        &self,
        format: &BlockFormat,
        pack: &[u8],
        number: usize,
    ) -> impl Iterator<Item = f32> {
        let block = Vec::from_iter(self.places(format, number).map(|place| pack[place]));
        let (points, len) = (self.lattice.points(), self.lattice.point_len);
        (0..BLOCK_LEN).map(move |i| {
            let Coded { point, scale, shift } = (self.coded)(&block, i);
            scale * (f32::from(points[point * len + i % len]) + shift)
        })
    }
}
