//! The list of kernel variants, and which adapters can run each.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::adapter::Adapter;
use crate::graph::{Loop, Node, Op};

/// Past this head size `AttentionBroadcast` takes llvmpipe up to a minute to compile.
const MAX_BROADCAST_HEAD: u64 = 64;

/// One structure of one op's shader, with its tile sizes. `shaders/` explains each structure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Variant {
    Activation {
        lanes: u32,
        vec4s: u32,
    },
    Softmax {
        lanes: u32,
    },
    MatmulPlain,
    MatmulStaged {
        tile: u32,
    },
    MatmulRegisters,
    MatmulBroadcast {
        lanes: u32,
        rows: u32,
        col4s: u32,
    },
    MatmulShuffled {
        lanes: u32,
        rows: u32,
        col4s: u32,
    },
    /// `queries` is the most that a lane takes; wide heads get fewer.
    AttentionTiled {
        queries: u32,
    },
    AttentionBroadcast {
        lanes: u32,
        queries: u32,
    },
    AttentionShuffled {
        lanes: u32,
        queries: u32,
    },
}

/// The first of each op needs no optional feature, and is what `--no-tune` runs on a real GPU.
pub const ALL: &[Variant] = &[
    Variant::Activation { lanes: 256, vec4s: 4 },
    Variant::Activation { lanes: 128, vec4s: 2 },
    Variant::Softmax { lanes: 128 },
    Variant::Softmax { lanes: 32 },
    Variant::Softmax { lanes: 8 },
    Variant::MatmulStaged { tile: 64 },
    Variant::MatmulStaged { tile: 128 },
    Variant::MatmulRegisters,
    Variant::MatmulBroadcast { lanes: 16, rows: 64, col4s: 1 },
    Variant::MatmulBroadcast { lanes: 64, rows: 128, col4s: 1 },
    Variant::MatmulShuffled { lanes: 4, rows: 32, col4s: 2 },
    Variant::MatmulShuffled { lanes: 8, rows: 128, col4s: 2 },
    Variant::MatmulPlain,
    Variant::AttentionTiled { queries: 4 },
    Variant::AttentionTiled { queries: 2 },
    Variant::AttentionBroadcast { lanes: 64, queries: 2 },
    Variant::AttentionShuffled { lanes: 4, queries: 2 },
    Variant::AttentionShuffled { lanes: 8, queries: 8 },
];

impl Variant {
    /// The variants for `node` that `adapter` can run.
    pub fn all_for(node: &Node, adapter: &Adapter) -> impl Iterator<Item = Variant> {
        ALL.iter().copied().filter(move |variant| variant.computes(node) && variant.runs_on(adapter))
    }

    pub fn computes(self, node: &Node) -> bool {
        let op = node.op;
        match self {
            Self::Activation { .. } => matches!(op, Op::Activation(_)),
            Self::Softmax { .. } => matches!(op, Op::Softmax { .. }),
            Self::MatmulPlain
            | Self::MatmulStaged { .. }
            | Self::MatmulRegisters
            | Self::MatmulBroadcast { .. }
            | Self::MatmulShuffled { .. } => matches!(op, Op::Matmul(_)),
            Self::AttentionBroadcast { .. } if node.space[Loop::Col].len() > MAX_BROADCAST_HEAD => false,
            Self::AttentionTiled { .. }
            | Self::AttentionBroadcast { .. }
            | Self::AttentionShuffled { .. } => matches!(op, Op::Attention { .. }),
        }
    }

    pub fn runs_on(self, adapter: &Adapter) -> bool {
        match self {
            // These keep hundreds of sums in a lane. A real GPU would spill them, and could take long
            // enough to trip its watchdog.
            Self::MatmulBroadcast { .. } | Self::AttentionBroadcast { .. } => adapter.is_software(),
            Self::MatmulShuffled { lanes, .. } | Self::AttentionShuffled { lanes, .. } => {
                adapter.is_software() && adapter.subgroup_lanes == Some((lanes, lanes))
            }
            Self::Activation { lanes, .. } | Self::Softmax { lanes } => lanes <= adapter.max_workgroup_lanes,
            Self::MatmulStaged { .. } => adapter.max_workgroup_lanes >= 256,
            Self::MatmulPlain | Self::MatmulRegisters | Self::AttentionTiled { .. } => true,
        }
    }
}

/// The name in results and for `--kernel`.
impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Activation { lanes, vec4s } => write!(f, "activation-{lanes}x{}", 4 * vec4s),
            Self::Softmax { lanes } => write!(f, "softmax-{lanes}"),
            Self::MatmulPlain => write!(f, "matmul-plain"),
            Self::MatmulStaged { tile } => write!(f, "matmul-staged-{tile}x{tile}"),
            Self::MatmulRegisters => write!(f, "matmul-registers"),
            Self::MatmulBroadcast { lanes, rows, col4s } => {
                write!(f, "matmul-broadcast-{rows}x{}", 4 * col4s * lanes)
            }
            Self::MatmulShuffled { lanes, rows, col4s } => {
                write!(f, "matmul-shuffled-{rows}x{}", 4 * col4s * lanes)
            }
            Self::AttentionTiled { queries } => write!(f, "attention-tiled-{}", 16 * queries),
            Self::AttentionBroadcast { lanes, queries } => write!(f, "attention-broadcast-{lanes}x{queries}"),
            Self::AttentionShuffled { lanes, queries } => write!(f, "attention-shuffled-{lanes}x{queries}"),
        }
    }
}
