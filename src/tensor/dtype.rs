//! The table of storage types. Everything that differs between them is a column here, or is in their codecs
//! under shaders/dtype/.

use clap::ValueEnum;
use half::{bf16, f16};
use serde::{Deserialize, Serialize};

use super::VEC4_BYTES;

/// How tensors are stored. Arithmetic is always in f32.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ValueEnum, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Dtype {
    /// Four bytes a value
    #[default]
    #[value(alias = "float32")]
    F32,
    /// Two bytes a value, on adapters that have f16
    #[value(alias = "float16")]
    F16,
    /// Two bytes a value, with the range of f32, on any adapter
    #[value(alias = "bfloat16")]
    Bf16,
}

/// One row of the table.
pub struct DtypeStorage {
    /// Values are stored in blocks of this many.
    pub block_len: u64,
    pub block_bytes: u64,
    /// The template that defines how shaders decode and encode the type. dtype/f32.wgsl explains its parts.
    pub codec: &'static str,
    /// Whether the codec uses WGSL's `f16`, which not every adapter has.
    pub needs_f16: bool,
    /// Whether WGSL has a scalar type of the same name, which matrix units may then take.
    pub is_wgsl_type: bool,
    /// Turns whole blocks into values on the CPU.
    pub decode: fn(&[u8]) -> Vec<f32>,
    /// What storing an f32 loses, or `None` if it loses nothing.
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

const F32: DtypeStorage = DtypeStorage {
    block_len: 4,
    block_bytes: 16,
    codec: "dtype/f32.wgsl",
    needs_f16: false,
    is_wgsl_type: true,
    decode: bytemuck::pod_collect_to_vec,
    rounding: None,
    loss_scale: 1.0,
};

const F16: DtypeStorage = DtypeStorage {
    block_len: 4,
    block_bytes: 8,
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

const BF16: DtypeStorage = DtypeStorage {
    block_len: 4,
    block_bytes: 8,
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

impl Dtype {
    pub(crate) fn storage(self) -> &'static DtypeStorage {
        match self {
            Self::F32 => &F32,
            Self::F16 => &F16,
            Self::Bf16 => &BF16,
        }
    }

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        Self::value_variants().iter().copied()
    }

    /// Whether storing an f32 in this type can change it.
    pub(crate) fn rounds(self) -> bool {
        self.storage().rounding.is_some()
    }

    /// How many values one 128-bit load takes.
    pub(crate) fn load_len(self) -> u64 {
        self.values_in(VEC4_BYTES)
    }

    /// How many values whole blocks can hold in `bytes`.
    pub(crate) fn values_in(self, bytes: u64) -> u64 {
        bytes / self.storage().block_bytes * self.storage().block_len
    }

    /// The size of `count` values, without padding.
    pub(crate) fn bytes_of(self, count: u64) -> u64 {
        let bytes = u128::from(count) * u128::from(self.storage().block_bytes);
        u64::try_from(bytes / u128::from(self.storage().block_len)).unwrap_or(u64::MAX)
    }
}
