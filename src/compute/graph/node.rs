//! An op with its operands and its loops.

use std::rc::Rc;

use super::{Access, Definition, Dim, Extent, Op, Operand, Reduction, Routing};
use crate::compute::adapter::Adapter;
use crate::compute::kernels::{Need, Variant};
use crate::compute::tensor::{Dtype, Loop, Region, Span, Tensor, TensorId, VEC4_BYTES};

#[derive(Clone, Debug)]
pub struct Node {
    pub definition: &'static Definition,
    pub op: Rc<dyn Op>,
    pub reduction: Reduction,
    /// In the order of the shader's bindings, which starts with the outputs.
    pub operands: Vec<Operand>,
    /// All of the node's loops.
    pub space: Region,
    /// The type that the node is tuned as, and that matrix units take its factors in. Unless the op says otherwise,
    /// it is that of the first 16-bit operand.
    pub dtype: Dtype,
    /// Room for partial sums in f32, if the planner may split the reduction across workgroups.
    pub partials: Option<TensorId>,
}

impl Node {
    /// What `--per-op` calls it.
    pub fn name(&self) -> &'static str {
        self.op.form(self).unwrap_or(self.definition.folder)
    }

    pub fn inputs(&self) -> impl Iterator<Item = &Operand> {
        self.operands.iter().filter(|operand| operand.access == Access::Read)
    }

    pub fn outputs(&self) -> impl Iterator<Item = &Operand> {
        self.operands.iter().filter(|operand| operand.access != Access::Read)
    }

    pub fn find(&self, name: &str) -> Option<&Operand> {
        self.operands.iter().find(|operand| operand.name == name)
    }

    /// The tensor of an operand that the node must have.
    pub fn tensor(&self, name: &str) -> TensorId {
        self.find(name).unwrap_or_else(|| panic!("{:?} has no operand `{name}`", self.op)).tensor
    }

    /// The tensor of the first output.
    pub fn result(&self) -> TensorId {
        self.operands[0].tensor
    }

    pub fn routing(&self) -> Option<Routing> {
        if let Reduction::Routed(routing) = self.reduction { Some(routing) } else { None }
    }

    /// How many rows are multiplied by the same weights.
    pub fn rows_per_weight(&self) -> u64 {
        self.routing().map_or(self.space[Loop::Row].len(), |routing| routing.block)
    }

    /// How many matrices of the output `region` has. All experts write into one.
    pub fn matrices(&self, region: &Region) -> u64 {
        if self.routing().is_some() { 1 } else { region.outer_len() }
    }

    /// The variants that can compute the node, on some adapter.
    pub fn variants(&self) -> impl Iterator<Item = &'static Variant> {
        let (dtype, cols) = (self.dtype, self.space[Loop::Col].len());
        let block = self.routing().map(|routing| routing.block);
        let has_blocks = self.inputs().any(|input| input.dtype.is_quantised());
        self.definition.variants.iter().filter(move |variant| {
            // A tile takes the weights of one expert.
            let keeps_to_blocks =
                block.is_none_or(|block| block % variant.tile.size(variant.lanes, cols)[0] == 0);
            variant.computes(dtype, cols)
                && variant.suits_rows(self.rows_per_weight())
                && keeps_to_blocks
                && (has_blocks || !variant.needs.contains(&Need::Blocks))
        })
    }

    pub fn variants_on(&self, adapter: &Adapter) -> impl Iterator<Item = &'static Variant> {
        self.variants()
            .filter(move |variant| variant.runs_on(adapter, self.dtype, self.space[Loop::Col].len()))
    }

    /// What the partial sums of `region` take in the carry.
    pub fn carry_bytes(&self, region: &Region) -> u64 {
        let carried = self.operands.iter().filter(|operand| operand.is_carried()).count() as u64;
        [self.matrices(region), region[Loop::Row].len(), region[Loop::Col].len().div_ceil(4), VEC4_BYTES]
            .into_iter()
            .fold(carried, u64::saturating_mul)
    }

    /// With less of a split reduction than this, a workgroup would spend too much of its time storing partial sums.
    pub fn min_split_depth(&self) -> u64 {
        self.space[Loop::Row].len().saturating_mul(8).min(self.op.split_depth_to_fill(self)).clamp(256, 1024)
    }

    pub fn uses_carry(&self) -> bool {
        self.operands.iter().any(Operand::is_carried)
    }

    /// The box of an operand that the loops in `region` touch.
    pub fn spans(&self, operand: &Operand, tensor: &Tensor, region: &Region) -> Vec<Span> {
        let span = |(&dim, length): (&Dim, u64)| match dim {
            Dim::Heads { first, group } => {
                let heads = group.map_or(region[Loop::KvHead], |group| self.heads(region, group));
                let width = self.space[Loop::Col].len();
                Span::new(first + heads.start * width, first + heads.end * width)
            }
            Dim::Part { first, strides, extent } => {
                let (heads, groups) = (region[Loop::KvHead], region[Loop::Group]);
                let at = |head: u64, group: u64| first + head * strides[0] + group * strides[1];
                let own = match extent {
                    Extent::Of(axis) => region[axis],
                    Extent::Fixed(len) => Span::new(0, len),
                };
                Span::new(
                    at(heads.start, groups.start) + own.start,
                    at(heads.end - 1, groups.end - 1) + own.end,
                )
            }
            _ => dim.axis().map_or(Span::new(0, length), |axis| dim.touched_by(region[axis], length)),
        };
        operand.dims.iter().zip(operand.shape(tensor)).map(span).collect()
    }

    /// The region's query heads, from its first to its last. The loop `group` walks those of one KV head.
    pub fn heads(&self, region: &Region, group: Loop) -> Span {
        let (kv_heads, size, group) = (region[Loop::KvHead], self.space[group].len(), region[group]);
        Span::new(kv_heads.start * size + group.start, (kv_heads.end - 1) * size + group.end)
    }

    /// `Options.first_head` and `Options.group_size` in the shaders.
    pub fn heads_uniform(&self, piece: &Region, group: Loop) -> [u32; 2] {
        [self.heads(piece, group).start as u32, self.space[group].len() as u32]
    }

    /// The part of the depth that any of a patch's rows meets. It is never empty, because even rows that meet
    /// nothing need a piece that writes them.
    pub fn depth_of(&self, patch: &Region) -> Span {
        let (depth, runs) = (self.space[Loop::Depth], patch[Loop::Group]);
        let reach = match self.reduction {
            Reduction::Banded(band) => band.reach(patch[Loop::Row], depth),
            Reduction::InRuns(run) => Span::new(runs.start * run, runs.end * run).within(depth),
            _ => return depth,
        };
        Span::new(reach.start.min(depth.end - 1), reach.end.max(1))
    }

    /// Whether a piece is the first of its patch to run, and so stores instead of adding.
    pub fn begins(&self, piece: &Region) -> bool {
        piece[Loop::Depth].start <= self.depth_of(piece).start
    }

    /// Whether a piece is the last of its patch to run.
    pub fn ends(&self, piece: &Region) -> bool {
        piece[Loop::Depth].end >= self.depth_of(piece).end
    }

    /// The inner-loop steps that `region` takes, to which its time is roughly proportional.
    pub fn work(&self, region: &Region) -> f64 {
        let [rows, cols, depth] = region.inner_lengths().map(u128::from);
        let steps = match self.reduction {
            Reduction::Dense | Reduction::Routed(_) => rows * depth,
            Reduction::Banded(band) => band.pairs(region[Loop::Row], region[Loop::Depth]),
            Reduction::Gather(_) => rows,
            Reduction::Scatter { block, .. } => rows + depth * rows.div_ceil(block.into()),
            Reduction::InRuns(_) => {
                rows * u128::from(self.depth_of(region).within(region[Loop::Depth]).len())
            }
        };
        steps as f64 * region.outer_len() as f64 * cols as f64 * self.busy_share(region)
    }

    /// The share of a region's matrices that a row is expected to meet.
    fn busy_share(&self, region: &Region) -> f64 {
        match self.reduction {
            Reduction::InRuns(_) => (region[Loop::Group].len() as f64).recip(),
            Reduction::Routed(Routing { block, useful_rows, .. }) => {
                let [experts, rows] = [Loop::KvHead, Loop::Row].map(|axis| self.space[axis].len());
                // On average, half of each expert's last block is filling.
                (useful_rows + experts * (block / 2)).min(rows) as f64 / rows as f64 / experts as f64
            }
            _ => 1.0,
        }
    }
}
