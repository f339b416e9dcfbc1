//! The table of storage types. Everything that differs between them is a column here, or is in their codecs
//! under shaders/dtype/.

use std::collections::HashMap;
use std::sync::LazyLock;

use half::{bf16, f16};
use serde::{Deserialize, Serialize};

use super::VEC4_BYTES;
use super::blocks::{self, BlockFormat, CHUNK_LEN, Lattice, PACK_LEN};

/// How tensors are stored. Arithmetic is always in f32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Dtype {
    /// Four bytes a value
    #[default]
    F32,
    /// Two bytes a value, on adapters that have f16
    F16,
    /// Two bytes a value, with the range of f32, on any adapter
    Bf16,
    // The block formats are only for weights and caches, which users choose with `Weights` and `KvDtype`.
    #[doc(hidden)]
    #[strum(serialize = "q8_0")]
    Q8_0,
    #[doc(hidden)]
    #[strum(serialize = "q4_0")]
    Q4_0,
    #[doc(hidden)]
    #[strum(serialize = "q5_0")]
    Q5_0,
    #[doc(hidden)]
    #[strum(serialize = "q5_1")]
    Q5_1,
    #[doc(hidden)]
    #[strum(serialize = "q4_k")]
    Q4K,
    #[doc(hidden)]
    #[strum(serialize = "q5_k")]
    Q5K,
    #[doc(hidden)]
    #[strum(serialize = "q6_k")]
    Q6K,
    #[doc(hidden)]
    #[strum(serialize = "mxfp4")]
    Mxfp4,
    #[doc(hidden)]
    #[strum(serialize = "iq4_xs")]
    Iq4Xs,
    #[doc(hidden)]
    #[strum(serialize = "q4_1")]
    Q4_1,
    #[doc(hidden)]
    #[strum(serialize = "iq4_nl")]
    Iq4Nl,
    #[doc(hidden)]
    #[strum(serialize = "nvfp4")]
    Nvfp4,
    #[doc(hidden)]
    #[strum(serialize = "q3_k")]
    Q3K,
    #[doc(hidden)]
    #[strum(serialize = "q2_k")]
    Q2K,
    #[doc(hidden)]
    #[strum(serialize = "iq3_s")]
    Iq3S,
    #[doc(hidden)]
    #[strum(serialize = "iq3_xxs")]
    Iq3Xxs,
    #[doc(hidden)]
    #[strum(serialize = "iq2_s")]
    Iq2S,
    #[doc(hidden)]
    #[strum(serialize = "iq2_xs")]
    Iq2Xs,
    #[doc(hidden)]
    #[strum(serialize = "iq2_xxs")]
    Iq2Xxs,
    #[doc(hidden)]
    #[strum(serialize = "iq1_m")]
    Iq1M,
    #[doc(hidden)]
    #[strum(serialize = "iq1_s")]
    Iq1S,
}

/// One row of the table.
pub struct Encoding {
    /// Values are stored in units of this many: a vec4, or a pack of a block format.
    pub unit_len: u64,
    pub unit_bytes: u64,
    pub format: Option<&'static BlockFormat>,
    /// The template that defines how shaders decode and encode the type. dtype/f32.wgsl explains its parts.
    pub codec: &'static str,
    /// Whether the codec uses WGSL's `f16` where the adapter has it. A whole workload in this type needs that.
    pub needs_f16: bool,
    /// Whether WGSL has a scalar type of the same name, which matrix units may then take.
    pub is_wgsl_type: bool,
    /// Turns whole units into values on the CPU.
    pub decode: fn(&[u8]) -> Vec<f32>,
    /// What storing an f32 loses, or `None` if it loses nothing. A block format loses an amount that depends on
    /// the rest of the block, which the op that stores it allows for.
    pub rounding: Option<Rounding>,
    /// Training multiplies the loss by this, to keep small gradients within the type's range.
    pub loss_scale: f32,
}

pub struct Rounding {
    /// The largest error of one rounding, relative to the value.
    pub relative_error: f64,
    /// Larger magnitudes are stored as this one.
    pub largest: f64,
    /// A driver may flush smaller magnitudes to zero.
    pub smallest_normal: f64,
    pub smallest_subnormal: f64,
}

const F32: Encoding = Encoding {
    unit_len: 4,
    unit_bytes: 16,
    format: None,
    codec: "dtype/f32.wgsl",
    needs_f16: false,
    is_wgsl_type: true,
    decode: bytemuck::pod_collect_to_vec,
    rounding: None,
    loss_scale: 1.0,
};

const F16: Encoding = Encoding {
    unit_len: 4,
    unit_bytes: 8,
    format: None,
    codec: "dtype/f16.wgsl",
    needs_f16: true,
    is_wgsl_type: true,
    decode: |bytes| bytes.as_chunks().0.iter().map(|&pair| f16::from_le_bytes(pair).into()).collect(),
    rounding: Some(Rounding {
        // A driver may round in either direction.
        relative_error: f16::EPSILON.to_f64_const(),
        largest: f16::MAX.to_f64_const(),
        smallest_normal: f16::MIN_POSITIVE.to_f64_const(),
        smallest_subnormal: f16::MIN_POSITIVE_SUBNORMAL.to_f64_const(),
    }),
    loss_scale: 1024.0,
};

const BF16: Encoding = Encoding {
    unit_len: 4,
    unit_bytes: 8,
    format: None,
    codec: "dtype/bf16.wgsl",
    needs_f16: false,
    is_wgsl_type: false,
    decode: |bytes| bytes.as_chunks().0.iter().map(|&pair| bf16::from_le_bytes(pair).into()).collect(),
    rounding: Some(Rounding {
        // The codec rounds to the nearest value.
        relative_error: bf16::EPSILON.to_f64_const() / 2.0,
        largest: bf16::MAX.to_f64_const(),
        smallest_normal: bf16::MIN_POSITIVE.to_f64_const(),
        smallest_subnormal: bf16::MIN_POSITIVE_SUBNORMAL.to_f64_const(),
    }),
    loss_scale: 1.0,
};

macro_rules! block_encoding {
    ($format:ident, $codec:literal) => {
        const {
            &Encoding {
                unit_len: PACK_LEN as u64,
                unit_bytes: blocks::$format.pack_bytes() as u64,
                format: Some(&blocks::$format),
                codec: $codec,
                is_wgsl_type: false,
                decode: |packs| blocks::$format.decode(packs),
                ..F32
            }
        }
    };
}

impl Dtype {
    pub(crate) const BLOCK_FORMATS: [Self; 21] = [
        Self::Q8_0,
        Self::Q4_0,
        Self::Q5_0,
        Self::Q5_1,
        Self::Q4K,
        Self::Q5K,
        Self::Q6K,
        Self::Mxfp4,
        Self::Iq4Xs,
        Self::Q4_1,
        Self::Iq4Nl,
        Self::Nvfp4,
        Self::Q3K,
        Self::Q2K,
        Self::Iq3S,
        Self::Iq3Xxs,
        Self::Iq2S,
        Self::Iq2Xs,
        Self::Iq2Xxs,
        Self::Iq1M,
        Self::Iq1S,
    ];

    pub(crate) fn encoding(self) -> &'static Encoding {
        match self {
            Self::F32 => &F32,
            Self::F16 => &F16,
            Self::Bf16 => &BF16,
            Self::Q8_0 => block_encoding!(Q8_0, "dtype/q8_0.wgsl"),
            Self::Q4_0 => block_encoding!(Q4_0, "dtype/q4_0.wgsl"),
            Self::Q5_0 => block_encoding!(Q5_0, "dtype/q5_0.wgsl"),
            Self::Q5_1 => block_encoding!(Q5_1, "dtype/q5_1.wgsl"),
            Self::Q4K => block_encoding!(Q4_K, "dtype/q4_k.wgsl"),
            Self::Q5K => block_encoding!(Q5_K, "dtype/q5_k.wgsl"),
            Self::Q6K => block_encoding!(Q6_K, "dtype/q6_k.wgsl"),
            Self::Mxfp4 => block_encoding!(MXFP4, "dtype/mxfp4.wgsl"),
            Self::Iq4Xs => block_encoding!(IQ4_XS, "dtype/iq4_xs.wgsl"),
            Self::Q4_1 => block_encoding!(Q4_1, "dtype/q4_1.wgsl"),
            Self::Iq4Nl => block_encoding!(IQ4_NL, "dtype/iq4_nl.wgsl"),
            Self::Nvfp4 => block_encoding!(NVFP4, "dtype/nvfp4.wgsl"),
            Self::Q3K => block_encoding!(Q3_K, "dtype/q3_k.wgsl"),
            Self::Q2K => block_encoding!(Q2_K, "dtype/q2_k.wgsl"),
            Self::Iq3S => block_encoding!(IQ3_S, "dtype/iq3_s.wgsl"),
            Self::Iq3Xxs => block_encoding!(IQ3_XXS, "dtype/iq3_xxs.wgsl"),
            Self::Iq2S => block_encoding!(IQ2_S, "dtype/iq2_s.wgsl"),
            Self::Iq2Xs => block_encoding!(IQ2_XS, "dtype/iq2_xs.wgsl"),
            Self::Iq2Xxs => block_encoding!(IQ2_XXS, "dtype/iq2_xxs.wgsl"),
            Self::Iq1M => block_encoding!(IQ1_M, "dtype/iq1_m.wgsl"),
            Self::Iq1S => block_encoding!(IQ1_S, "dtype/iq1_s.wgsl"),
        }
    }

    /// The types that a whole workload can have.
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        [Self::F32, Self::F16, Self::Bf16].into_iter()
    }

    /// The type of this name in ggml.
    pub(crate) fn named(name: &str) -> Option<Self> {
        static NAMED: LazyLock<HashMap<String, Dtype>> = LazyLock::new(|| {
            Dtype::all().chain(Dtype::BLOCK_FORMATS).map(|dtype| (dtype.to_string(), dtype)).collect()
        });
        NAMED.get(name).copied()
    }

    pub(crate) fn lattice(self) -> Option<&'static Lattice> {
        self.encoding().format?.lattice()
    }

    pub(crate) fn is_16_bit(self) -> bool {
        self.encoding().rounding.is_some()
    }

    pub(crate) fn is_quantised(self) -> bool {
        self.encoding().format.is_some()
    }

    /// How many values one wide load takes: 128 bits of them, or a chunk of a block format.
    pub(crate) fn load_len(self) -> u64 {
        if self.is_quantised() { CHUNK_LEN as u64 } else { self.values_in(VEC4_BYTES) }
    }

    /// A row holds a multiple of this many values.
    pub(crate) fn row_align(self) -> u64 {
        self.encoding().format.map_or(self.load_len(), |format| format.block_len as u64)
    }

    /// How many values whole units can hold in `bytes`.
    pub(crate) fn values_in(self, bytes: u64) -> u64 {
        (bytes / self.encoding().unit_bytes).saturating_mul(self.encoding().unit_len)
    }

    /// The size of `count` values, without padding.
    pub(crate) fn bytes_of(self, count: u64) -> u64 {
        let bytes = u128::from(count) * u128::from(self.encoding().unit_bytes);
        u64::try_from(bytes / u128::from(self.encoding().unit_len)).unwrap_or(u64::MAX)
    }

    pub(crate) fn bytes_per_value(self) -> f64 {
        self.encoding().unit_bytes as f64 / self.encoding().unit_len as f64
    }

    /// The size of the whole units that `count` values take.
    pub(crate) fn padded_bytes_of(self, count: u64) -> u64 {
        count.div_ceil(self.encoding().unit_len).saturating_mul(self.encoding().unit_bytes)
    }
}
