//! The small, awkward problems on which every element of every variant is compared with its twin.

use std::rc::Rc;

use super::{Coverage, Runner, Session};
use crate::graph::{Contents, Graph};
use crate::kernels::Variant;
use crate::plan::{BufferLimits, Choice, Plan};
use crate::status::Fault;
use crate::units::KIB;
use crate::workload::{Activation, Attention, Block, Workload};

/// Shards of a few rows cut every loop, and whole tensors fill several tiles.
const SHARD_SIZES: [Option<u64>; 2] = [Some(3 * KIB), None];
/// So fast that only shards and the limit on depth cut the work.
const UNPACED: f64 = 1e15;

pub struct Case {
    pub name: &'static str,
    pub graph: Graph,
}

pub fn all() -> Vec<Case> {
    let gelu = Workload { batch: 3, seq: 23, ffn: 331, ..Workload::new(Block::Gelu) };
    let ffn = Workload { batch: 3, seq: 47, hidden: 37, ffn: 283, ..Workload::new(Block::Ffn) };
    let fused = Workload { batch: 2, seq: 141, hidden: 40, heads: 4, ..Workload::new(Block::Attention) };
    let masked = Workload { kv_heads: Some(2), causal: true, ..fused.clone() };
    let wide = Workload { batch: 1, seq: 37, hidden: 254, heads: 1, ..fused.clone() };
    let with = |activation, base: &Workload| Workload { activation, ..base.clone() }.graph();
    let naive = |base: &Workload| Workload { attention: Attention::Naive, ..base.clone() }.graph();
    let lengths = |graph, length| with_input(graph, "key_lengths", Contents::Values(vec![1.0, length]));
    // Far enough out to overflow a careless exp or tanh.
    let large = |graph, name| with_input(graph, name, Contents::Random(100.0));
    [
        ("gelu", gelu.graph()),
        ("gelu, large inputs", large(gelu.graph(), "x")),
        ("gelu-tanh", with(Activation::GeluTanh, &gelu)),
        ("gelu-tanh, large inputs", large(with(Activation::GeluTanh, &gelu), "x")),
        ("relu", with(Activation::Relu, &gelu)),
        ("ffn", ffn.graph()),
        ("ffn, swiglu", with(Activation::Swiglu, &ffn)),
        ("naive attention", naive(&Workload { batch: 1, hidden: 22, heads: 1, ..fused.clone() })),
        ("naive attention, masked", lengths(naive(&Workload { seq: 37, ..masked.clone() }), 29.0)),
        ("fused attention", fused.graph()),
        ("fused attention, masked", lengths(masked.graph(), 99.0)),
        ("fused attention, large scores", large(masked.graph(), "q")),
        ("fused attention, wide head", wide.graph()),
    ]
    .into_iter()
    .map(|(name, graph)| Case { name, graph })
    .collect()
}

/// The graph, with other contents for its input or weight called `name`.
pub fn with_input(mut graph: Graph, name: &str, contents: Contents) -> Graph {
    let tensor = graph.tensors.iter_mut().find(|tensor| tensor.name == name);
    tensor.unwrap_or_else(|| panic!("the graph has no tensor `{name}`")).contents = contents;
    graph
}

impl Case {
    pub fn exercises(&self, variant: Variant) -> bool {
        self.graph.nodes.iter().any(|node| variant.computes(node))
    }

    /// The worst error of `variant` as a share of the tolerance, in tiny shards and in whole tensors.
    pub fn run(&self, session: &Rc<Session>, variant: Variant) -> Result<f64, Fault> {
        SHARD_SIZES.into_iter().try_fold(0.0, |worst: f64, shard_bytes| {
            let runner = load_with(session, self.graph.clone(), variant, shard_bytes)?;
            Ok(worst.max(runner.verify(Coverage::Everything)?.worst_error))
        })
    }
}

/// Loads a small graph with `variant` for the nodes that it computes, and portable ones for the rest.
pub fn load_with(
    session: &Rc<Session>,
    graph: Graph,
    variant: Variant,
    shard_bytes: Option<u64>,
) -> Result<Runner, Fault> {
    let adapter = &session.adapter;
    let plan = Plan::new(graph, BufferLimits::new(adapter, shard_bytes), |node| {
        let portable = Variant::all_for(node, adapter).next().filter(|_| !variant.computes(node));
        Choice { variant: portable.unwrap_or(variant), work_per_second: UNPACED }
    })?;
    Runner::load(session, plan)
}
