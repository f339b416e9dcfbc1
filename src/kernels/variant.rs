//! The list of kernel variants, and which adapters can run each.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::adapter::Adapter;
use crate::graph::{Dtype, Loop, Node, Op};

/// Past this head size `AttentionBroadcast` takes llvmpipe up to a minute to compile.
const MAX_BROADCAST_HEAD: u64 = 64;

/// The ops that share their variants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// Those that pass over their operands once.
    Stream,
    /// Those in which a workgroup reduces a row.
    Rows,
    Matmul,
    Attention,
    AttentionBackward,
}

impl Family {
    pub fn of(op: Op) -> Self {
        match op {
            Op::Map(_) | Op::Heads { .. } | Op::Embed(_) | Op::EmbedBackward(_) | Op::Sum => Self::Stream,
            Op::Softmax { .. }
            | Op::SoftmaxBackward
            | Op::AttentionTerms
            | Op::Norm(_)
            | Op::NormBackward(_)
            | Op::CrossEntropy { .. } => Self::Rows,
            Op::Matmul(_) => Self::Matmul,
            Op::Attention(_) => Self::Attention,
            Op::AttentionBackward { .. } => Self::AttentionBackward,
        }
    }
}

/// One structure of one family's shaders, with its tile sizes. `shaders/` explains each structure.
/// Attention's `rows` is the most that a lane takes; wide heads get fewer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Variant {
    Stream { lanes: u32, vec4s: u32 },
    Rows { lanes: u32, subgroups: bool },
    MatmulPlain,
    MatmulStaged { rows: u32, cols: u32 },
    MatmulSplit,
    MatmulCooperative { size: u32, lanes: u32 },
    MatmulRegisters,
    MatmulBroadcast { lanes: u32, rows: u32, col4s: u32 },
    MatmulShuffled { lanes: u32, rows: u32, col4s: u32 },
    AttentionTiled { rows: u32 },
    AttentionBroadcast { lanes: u32, rows: u32 },
    AttentionShuffled { lanes: u32, rows: u32 },
    AttentionBackwardTiled { rows: u32 },
    AttentionBackwardShuffled { lanes: u32, rows: u32 },
}

/// The first of each family needs no optional feature, and is what `--no-tune` runs.
pub const ALL: &[Variant] = &[
    Variant::Stream { lanes: 256, vec4s: 4 },
    Variant::Stream { lanes: 128, vec4s: 2 },
    Variant::Stream { lanes: 128, vec4s: 16 },
    Variant::Rows { lanes: 32, subgroups: false },
    Variant::Rows { lanes: 128, subgroups: false },
    Variant::Rows { lanes: 8, subgroups: false },
    Variant::Rows { lanes: 8, subgroups: true },
    Variant::Rows { lanes: 32, subgroups: true },
    Variant::Rows { lanes: 256, subgroups: true },
    Variant::MatmulStaged { rows: 64, cols: 64 },
    Variant::MatmulStaged { rows: 128, cols: 64 },
    Variant::MatmulStaged { rows: 128, cols: 128 },
    Variant::MatmulSplit,
    Variant::MatmulCooperative { size: 8, lanes: 32 },
    Variant::MatmulCooperative { size: 8, lanes: 128 },
    Variant::MatmulCooperative { size: 16, lanes: 128 },
    Variant::MatmulCooperative { size: 16, lanes: 256 },
    Variant::MatmulRegisters,
    Variant::MatmulBroadcast { lanes: 16, rows: 64, col4s: 1 },
    Variant::MatmulBroadcast { lanes: 64, rows: 128, col4s: 1 },
    Variant::MatmulShuffled { lanes: 4, rows: 32, col4s: 2 },
    Variant::MatmulShuffled { lanes: 8, rows: 128, col4s: 2 },
    Variant::MatmulPlain,
    Variant::AttentionTiled { rows: 4 },
    Variant::AttentionTiled { rows: 2 },
    Variant::AttentionBroadcast { lanes: 64, rows: 4 },
    Variant::AttentionShuffled { lanes: 4, rows: 2 },
    Variant::AttentionShuffled { lanes: 8, rows: 8 },
    Variant::AttentionBackwardTiled { rows: 2 },
    Variant::AttentionBackwardTiled { rows: 4 },
    Variant::AttentionBackwardShuffled { lanes: 8, rows: 4 },
];

impl Variant {
    /// The variants for `node` that `adapter` can run.
    pub fn all_for(node: &Node, adapter: &Adapter) -> impl Iterator<Item = Variant> {
        ALL.iter().copied().filter(move |variant| variant.serves(node, adapter))
    }

    pub fn serves(self, node: &Node, adapter: &Adapter) -> bool {
        let has_type = match self {
            Self::MatmulCooperative { size, .. } => adapter.matrix_units.contains(&(size, node.dtype)),
            _ => adapter.stores(node.dtype),
        };
        has_type && self.computes(node) && self.runs_on(adapter)
    }

    pub fn computes(self, node: &Node) -> bool {
        self.family() == Family::of(node.op)
            && match self {
                Self::AttentionBroadcast { .. } => node.space[Loop::Col].len() <= MAX_BROADCAST_HEAD,
                Self::MatmulPlain => node.dtype == Dtype::F32,
                // In f32 its slices would pass 16 KiB.
                Self::MatmulCooperative { size: 16, .. } => node.dtype == Dtype::F16,
                _ => true,
            }
    }

    fn family(self) -> Family {
        match self {
            Self::Stream { .. } => Family::Stream,
            Self::Rows { .. } => Family::Rows,
            Self::MatmulPlain
            | Self::MatmulStaged { .. }
            | Self::MatmulSplit
            | Self::MatmulCooperative { .. }
            | Self::MatmulRegisters
            | Self::MatmulBroadcast { .. }
            | Self::MatmulShuffled { .. } => Family::Matmul,
            Self::AttentionTiled { .. }
            | Self::AttentionBroadcast { .. }
            | Self::AttentionShuffled { .. } => Family::Attention,
            Self::AttentionBackwardTiled { .. } | Self::AttentionBackwardShuffled { .. } => {
                Family::AttentionBackward
            }
        }
    }

    /// The size that every subgroup must have, if the variant shuffles.
    pub fn subgroup_lanes(self) -> Option<u32> {
        match self {
            Self::MatmulShuffled { lanes, .. }
            | Self::AttentionShuffled { lanes, .. }
            | Self::AttentionBackwardShuffled { lanes, .. } => Some(lanes),
            _ => None,
        }
    }

    pub fn runs_on(self, adapter: &Adapter) -> bool {
        // Shuffling and broadcasting variants keep hundreds of sums in a lane. A real GPU would spill
        // them, and could take long enough to trip its watchdog.
        if let Some(lanes) = self.subgroup_lanes() {
            return adapter.is_software() && adapter.subgroup_lanes == Some((lanes, lanes));
        }
        match self {
            Self::MatmulBroadcast { .. } | Self::AttentionBroadcast { .. } => adapter.is_software(),
            // llvmpipe divides to find each lane's index, which a long run of work hides.
            Self::Stream { vec4s: 16.., .. } => adapter.is_software(),
            Self::Stream { lanes, .. } => lanes <= adapter.max_workgroup_lanes,
            Self::Rows { lanes, subgroups } => {
                lanes <= adapter.max_workgroup_lanes && (!subgroups || adapter.subgroup_lanes.is_some())
            }
            // A workgroup must be whole subgroups, and is best as four.
            Self::MatmulCooperative { size, lanes } => {
                adapter.matrix_units.iter().any(|&(offered, _)| offered == size)
                    && adapter.subgroup_lanes.is_some_and(|(_, most)| lanes.is_multiple_of(most))
                    && lanes <= adapter.max_workgroup_lanes
            }
            Self::MatmulStaged { .. } => adapter.max_workgroup_lanes >= 256,
            _ => true,
        }
    }
}

/// The name in results and for `--kernel`.
impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Stream { lanes, vec4s } => write!(f, "stream-{lanes}x{}", 4 * vec4s),
            Self::Rows { lanes, subgroups: false } => write!(f, "rows-{lanes}"),
            Self::Rows { lanes, subgroups: true } => write!(f, "rows-subgroups-{lanes}"),
            Self::MatmulPlain => write!(f, "matmul-plain"),
            Self::MatmulStaged { rows, cols } => write!(f, "matmul-staged-{rows}x{cols}"),
            Self::MatmulSplit => write!(f, "matmul-split"),
            Self::MatmulCooperative { size, lanes } => write!(f, "matmul-cooperative-{size}x{size}-{lanes}"),
            Self::MatmulRegisters => write!(f, "matmul-registers"),
            Self::MatmulBroadcast { lanes, rows, col4s } => {
                write!(f, "matmul-broadcast-{rows}x{}", 4 * col4s * lanes)
            }
            Self::MatmulShuffled { lanes, rows, col4s } => {
                write!(f, "matmul-shuffled-{rows}x{}", 4 * col4s * lanes)
            }
            Self::AttentionTiled { rows } => write!(f, "attention-tiled-{}", 16 * rows),
            Self::AttentionBroadcast { lanes, rows } => write!(f, "attention-broadcast-{lanes}x{rows}"),
            Self::AttentionShuffled { lanes, rows } => write!(f, "attention-shuffled-{lanes}x{rows}"),
            Self::AttentionBackwardTiled { rows } => write!(f, "attention-backward-tiled-{}", 16 * rows),
            Self::AttentionBackwardShuffled { lanes, rows } => {
                write!(f, "attention-backward-shuffled-{lanes}x{rows}")
            }
        }
    }
}
