//! What an op says about itself. It cannot leave out its loops, its tuning class or its reference: `Definition`,
//! `Graph::push` and `Op` each ask for their part.

use std::fmt::Debug;
use std::sync::LazyLock;

use super::{Backward, Graph, Node};
use crate::compute::kernels::{Shader, Variant};
use crate::compute::reference::{Expected, Inputs};
use crate::compute::tensor::{Band, Lookup, Region, TensorId};

/// An op with its options. Its operands are in its [`Node`].
pub trait Op: Debug {
    /// If the op has several forms, what `--per-op` calls this one in place of the op's folder.
    fn form(&self, _: &Node) -> Option<&'static str> {
        None
    }

    fn cost(&self, _: &Node) -> Cost {
        Cost::Bytes
    }

    /// Adds the options that are compiled into the shader.
    fn specialise(&self, _: &Node, shader: Shader) -> Shader {
        shader
    }

    /// The fields of the shader's `Options` for one piece, a word each, or none if the shader has no such struct.
    fn uniform(&self, _: &Node, _piece: &Region, _: Step) -> Vec<u32> {
        Vec::new()
    }

    /// Whether each piece must have all of the reduction.
    fn needs_whole_depth(&self, _: &Node) -> bool {
        false
    }

    /// If the op allows its reduction to be split, the variant that adds up the parts. It gets them as its first input.
    fn adder(&self) -> Option<&'static Variant> {
        None
    }

    /// The deepest parts of a split reduction that still fill a card, if the op would rather fill it than store less.
    fn split_depth_to_fill(&self, _: &Node) -> u64 {
        u64::MAX
    }

    /// Appends the nodes that compute the inputs' gradients from the gradient of the first output.
    fn gradient(&self, node: &Node, _d_out: TensorId, backward: &mut Backward) {
        backward.unsupported(node);
    }

    /// What each output must hold, row by row, once `region` has run. The region is part of one matrix. Its
    /// depth starts where the reduction starts, but may stop before the reduction ends.
    fn reference(&self, node: &Node, region: &Region, step: Step, inputs: &Inputs) -> Vec<Vec<Expected>>;
}

/// What all nodes of an op have in common.
#[derive(Debug)]
pub struct Definition {
    /// The op's folder, under both src/compute/ops/ and shaders/.
    pub folder: &'static str,
    pub columns: ColumnUse,
    pub tuning_class: fn(&Node) -> TuningClass,
    /// `--no-tune` runs the first variant that the adapter can, so portable variants come first.
    pub variants: LazyLock<Vec<Variant>>,
    pub cases: &'static [Case],
}

impl Definition {
    /// The path of a variant's template under shaders/.
    pub fn template_of(&self, variant: &Variant) -> String {
        format!("{}/{}.wgsl", self.folder, variant.template)
    }

    /// Tells a variant of this op from those of other ops, which may have the same name.
    pub fn id_of(&self, variant: &str) -> String {
        format!("{}:{variant}", self.folder)
    }
}

/// The variant's name in what [`Definition::id_of`] gave.
pub fn name_in_id(id: &str) -> &str {
    id.split_once(':').map_or(id, |(_, name)| name)
}

/// A small, awkward problem, on which every element that a variant computes is compared with the reference.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub name: &'static str,
    /// Whether the case runs in every dtype, or only in f32.
    pub in_every_dtype: bool,
    pub build: fn(&mut Graph),
}

impl Case {
    pub const fn in_every_dtype(name: &'static str, build: fn(&mut Graph)) -> Self {
        Self { name, in_every_dtype: true, build }
    }

    pub const fn in_f32(name: &'static str, build: fn(&mut Graph)) -> Self {
        Self { name, in_every_dtype: false, build }
    }
}

/// How an op uses its columns. With a node's [`Reduction`], this decides how the planner may cut its loops and what
/// verification reads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ColumnUse {
    /// A piece may have only some of the columns.
    Split,
    /// A piece has whole rows, but each column can be checked by itself.
    Elementwise,
    /// A piece has whole rows, because the columns of a row depend on each other.
    Coupled,
    /// One workgroup loops over each whole row, so a row's length is limited on llvmpipe.
    Reduced,
}

/// Which parts of the depth each row meets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reduction {
    /// Every row meets all of the depth, which may be one. A patch's pieces run in order, so an op can also carry a state
    /// along the depth in an operand that it updates.
    Dense,
    Banded(Band),
    /// The rows are tokens and the depth is a table, of which each token reads one row.
    Gather(Lookup),
    /// The rows are a table and the depth is tokens, each of which adds to one row. A lane owns `block` rows,
    /// and walks all the tokens for them.
    Scatter {
        lookup: Lookup,
        block: u64,
    },
    /// Each index of `Group` meets its own run of this much depth.
    InRuns(u64),
    /// `KvHead` counts experts. Each row meets all of the depth in just one of them, which the input `experts` names.
    Routed(Routing),
}

/// How the rows of a node are shared out among experts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Routing {
    /// The rows come in blocks of this many that have the same expert.
    pub block: u64,
    /// The rows that stand for a token. The others only fill up blocks.
    pub useful_rows: u64,
    /// How many experts each token has.
    pub active: u64,
}

/// What an op is rated by.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cost {
    /// The op is made of matmuls.
    Flops {
        /// What one step of its innermost loop computes, whether that is of use or not.
        per_step: u8,
        /// What the whole node adds to a workload's `flops`.
        useful: u128,
    },
    /// The op moves all of its operands once.
    Bytes,
    /// The op touches too little of its operands for their size to mean anything.
    Unrated,
}

/// The nodes that the tuner picks one variant for, and the problem that it tries variants on.
pub struct TuningClass {
    /// Nodes of one dtype whose classes have the same name share a variant.
    pub name: String,
    /// Classes of one group are so alike that a variant far behind in one cannot win another.
    pub group: String,
    /// On a GPU, a tile with more columns would give too few workgroups.
    pub widest_tile: Option<u64>,
    pub trial: Box<BuildTrial>,
}

/// Appends typical nodes of a class, with work in proportion to the given size.
type BuildTrial = dyn Fn(&mut Graph, u64);

impl TuningClass {
    /// A class in a group of its own.
    pub fn new(name: impl Into<String>, trial: impl Fn(&mut Graph, u64) + 'static) -> Self {
        let name = name.into();
        Self { group: name.clone(), name, widest_tile: None, trial: Box::new(trial) }
    }
}

/// Which step of training is running.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Step {
    /// The first step is number 1.
    pub number: u32,
    /// A step that is only timed does the same work at a learning rate of zero, so that thousands of steps on
    /// random data cannot drive the weights to infinity.
    pub learns: bool,
}
