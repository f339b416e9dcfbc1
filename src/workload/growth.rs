//! A workload with one axis left free.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::{Attention, Block, MAX_FUSED_HEAD, MAX_LAYERS, MAX_LENGTH, Request};
use crate::Error;
use crate::base::units::MIB;

/// How every release ends the `detail` of a size that is past a model's longest context.
pub const LAST_POSITION: &str = "has reached its last position";

/// The length that a search grows.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    ValueEnum,
    strum::IntoStaticStr,
    strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Axis {
    /// Sequences in a step
    Batch,
    /// Tokens in a sequence
    Seq,
    /// The model's width
    Hidden,
    /// The FFN's inner width
    Ffn,
    /// The size of `memory`
    Bytes,
    /// Layers
    Layers,
}

impl Axis {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        Self::value_variants().iter().copied()
    }

    /// The axis that a search grows unless it is told another.
    pub(crate) fn usual(block: Block, serves: bool) -> Self {
        match block {
            Block::Memory => Self::Bytes,
            Block::Attention => Self::Seq,
            _ if serves => Self::Seq,
            _ => Self::Batch,
        }
    }

    /// The shape flag that sets this axis.
    pub(crate) fn flag(self) -> &'static str {
        self.into()
    }

    /// What a size along this axis counts.
    pub(crate) fn unit(self) -> &'static str {
        match self {
            Self::Batch => "sequences",
            Self::Seq => "tokens",
            Self::Hidden | Self::Ffn => "features",
            Self::Bytes => "bytes",
            Self::Layers => "layers",
        }
    }

    /// The distance between neighbouring sizes. `heads` is the number of heads, and is given only if the
    /// heads widen with the model.
    pub(crate) fn step(self, heads: Option<u64>) -> u64 {
        match self {
            Self::Bytes => MIB,
            Self::Hidden => heads.unwrap_or(1).max(1),
            _ => 1,
        }
    }
}

/// The sizes that a search may try: whole steps along one axis, with all else held fixed.
#[derive(Clone, Debug)]
pub struct Growth {
    base: Request,
    pub axis: Axis,
}

impl Growth {
    pub fn new(base: Request, axis: Axis) -> Result<Self, Error> {
        if !base.has(axis) {
            let usable = Axis::all().filter(|&axis| base.has(axis));
            let flags: Vec<_> = usable.map(|axis| format!("--grow {}", axis)).collect();
            return Err(Error::input(
                format_args!("{} has no axis {}", base.name(), axis),
                format_args!("try {}", flags.join(", or ")),
            ));
        }
        // Most widths would be refused, or would change the types of the matrices.
        let is_quantised = base.storage().is_some_and(|storage| storage.is_quantised());
        if (is_quantised && axis == Axis::Ffn)
            || ((is_quantised || base.needs_vec4_heads()) && axis == Axis::Hidden)
        {
            let cause = format!("{} cannot grow with quantised weights, a cache, a state or sinks", axis);
            return Err(Error::input(cause, "try --grow seq, or --grow batch"));
        }
        let growth = Self { base, axis };
        growth.at(1).validate()?;
        Ok(growth)
    }

    /// The size of one step, in the axis's own unit.
    pub fn step(&self) -> u64 {
        self.axis.step(self.widens_heads().then(|| self.base.model().heads()))
    }

    /// The most steps that give a valid shape.
    pub fn max_steps(&self) -> u64 {
        let base = &self.base;
        match (self.axis, base.last_position()) {
            (Axis::Bytes, _) => MAX_LENGTH,
            (Axis::Layers, _) => MAX_LAYERS,
            (Axis::Hidden, _) if self.widens_heads() && base.attention == Attention::Fused => {
                MAX_FUSED_HEAD.min(MAX_LENGTH / self.step())
            }
            (Axis::Seq, Some(last)) => last.min(MAX_LENGTH / base.batch),
            (Axis::Batch, Some(_)) => MAX_LENGTH / base.seq,
            _ => MAX_LENGTH / self.step(),
        }
    }

    /// Explains why there is no size after [`Growth::max_steps`].
    pub fn limit(&self) -> String {
        match (self.axis, &self.base.file) {
            (Axis::Seq, Some(file)) => format!("{} {LAST_POSITION}", file.name),
            _ => format!("no larger {} is supported", self.axis),
        }
    }

    fn widens_heads(&self) -> bool {
        self.base.attends() && !self.base.own_model().fixes_head_len
    }

    pub fn at(&self, steps: u64) -> Request {
        let mut workload = self.base.clone();
        let size = steps.saturating_mul(self.step());
        match self.axis {
            Axis::Batch => workload.batch = size,
            Axis::Seq => workload.seq = size,
            Axis::Hidden => workload.sizes.hidden = Some(size),
            Axis::Ffn => workload.sizes.ffn = Some(size),
            Axis::Bytes => workload.bytes = size,
            Axis::Layers => workload.sizes.layers = Some(size),
        }
        workload
    }
}
