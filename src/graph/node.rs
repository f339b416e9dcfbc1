//! An op with its operands, and how its loops index them.

use super::{Dtype, Loop, Masking, Op, Region, Span, Tensor, TensorId, VEC4_BYTES};

/// The rows of a table that one lane of `EmbedBackward` owns, and walks all the tokens for.
pub const TABLE_BLOCK_ROWS: u64 = 512;

/// What indexes one dimension of an operand.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dim {
    By(Loop),
    /// Nothing: all of it is used.
    Whole,
    /// The heads side by side: `KvHead`, then `Group`, then `Col`.
    Heads,
}

/// A tensor as a node sees it. With two `dims`, it is seen as one matrix of all its rows.
#[derive(Clone, Debug, PartialEq)]
pub struct Operand {
    pub tensor: TensorId,
    pub dims: Vec<Dim>,
}

impl Operand {
    pub fn shape(&self, tensor: &Tensor) -> Vec<u64> {
        if self.dims.len() == 2 { vec![tensor.rows(), tensor.cols()] } else { tensor.shape.clone() }
    }

    pub fn dimension_of(&self, axis: Loop) -> Option<usize> {
        self.dims.iter().position(|&dim| dim == Dim::By(axis))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub op: Op,
    /// Of the operands that can be stored either way.
    pub dtype: Dtype,
    pub outputs: Vec<Operand>,
    pub inputs: Vec<Operand>,
    /// All of the node's loops.
    pub space: Region,
}

impl Node {
    /// In the order of the shader's bindings.
    pub fn operands(&self) -> impl Iterator<Item = &Operand> {
        self.outputs.iter().chain(&self.inputs)
    }

    /// How many outputs are sums that f16 would round between pieces, and that go through the layout's
    /// f32 carry instead.
    pub fn carried_outputs(&self) -> u64 {
        match (self.dtype, self.op) {
            (Dtype::F16, Op::AttentionBackward { .. }) => self.outputs.len() as u64,
            (Dtype::F16, Op::Matmul(_) | Op::Attention(_) | Op::Sum | Op::EmbedBackward(_)) => 1,
            _ => 0,
        }
    }

    /// What the partial sums of `region` take in the carry.
    pub fn carry_bytes(&self, region: &Region) -> u64 {
        [region.outer_len(), region[Loop::Row].len(), region[Loop::Col].len().div_ceil(4), VEC4_BYTES]
            .into_iter()
            .fold(self.carried_outputs(), u64::saturating_mul)
    }

    /// The operands' buffers, and then the carry if the node uses it.
    pub fn buffer_count(&self) -> usize {
        self.operands().count() + usize::from(self.carried_outputs() > 0)
    }

    /// The box of an operand that the loops in `region` touch.
    pub fn spans(&self, operand: &Operand, tensor: &Tensor, region: &Region) -> Vec<Span> {
        let span = |(&dim, length)| match dim {
            Dim::By(axis) => region[axis],
            Dim::Whole => Span::new(0, length),
            Dim::Heads => {
                let (heads, width) = (self.heads(region), self.space[Loop::Col].len());
                Span::new(heads.start * width, heads.end * width)
            }
        };
        operand.dims.iter().zip(operand.shape(tensor)).map(span).collect()
    }

    /// From the region's first head to its last.
    pub fn heads(&self, region: &Region) -> Span {
        let (kv_heads, group, size) =
            (region[Loop::KvHead], region[Loop::Group], self.space[Loop::Group].len());
        Span::new(kv_heads.start * size + group.start, (kv_heads.end - 1) * size + group.end)
    }

    /// Whether no row sees any depth beyond its own number.
    pub fn is_lower_triangular(&self) -> bool {
        matches!(
            self.op,
            Op::Attention(Masking { causal: true, .. })
                | Op::AttentionBackward { masking: Masking { causal: true, .. }, keys: false }
        )
    }

    /// Whether no row sees any depth before its own number.
    pub fn is_upper_triangular(&self) -> bool {
        matches!(self.op, Op::AttentionBackward { masking: Masking { causal: true, .. }, keys: true })
    }

    /// Whether a piece is the first of its patch to run, and so stores instead of adding.
    pub fn begins(&self, piece: &Region) -> bool {
        piece[Loop::Depth].start <= if self.is_upper_triangular() { piece[Loop::Row].start } else { 0 }
    }

    /// The inner-loop steps that `region` takes, to which its time is roughly proportional.
    pub fn work(&self, region: &Region) -> f64 {
        let (rows, depth) = (region[Loop::Row], region[Loop::Depth]);
        let causal =
            |queries: Span, keys| causal_pairs(queries.end, keys) - causal_pairs(queries.start, keys);
        let steps = match self.op {
            _ if self.is_lower_triangular() => causal(rows, depth),
            _ if self.is_upper_triangular() => causal(depth, rows),
            Op::Embed(_) => rows.len().into(),
            Op::EmbedBackward(_) => {
                u128::from(rows.len())
                    + u128::from(depth.len()) * u128::from(rows.len().div_ceil(TABLE_BLOCK_ROWS))
            }
            _ => u128::from(rows.len()) * u128::from(depth.len()),
        };
        steps as f64 * region.outer_len() as f64 * region[Loop::Col].len() as f64
    }
}

/// How many of `keys` the first `queries` queries see in all, when each sees up to its own position.
fn causal_pairs(queries: u64, keys: Span) -> u128 {
    let triangle = |side: u64| u128::from(side) * (u128::from(side) + 1) / 2;
    triangle(queries.saturating_sub(keys.start)) - triangle(queries.saturating_sub(keys.end))
}
