//! The small, awkward problems on which every element of every variant is compared with its twin.

use std::rc::Rc;

use super::{Coverage, Runner, Session};
use crate::adapter::Adapter;
use crate::graph::{Contents, Dtype, Function, Graph};
use crate::guard::Guard;
use crate::kernels::{Family, Variant};
use crate::model::{Model, PositionKind};
use crate::plan::{BufferLimits, Choice, Plan};
use crate::status::Fault;
use crate::units::KIB;
use crate::workload::{Activation, Attention, Block, Optimizer, Pass, Workload};

/// Shards of a few rows cut every loop, and whole tensors fill several tiles.
pub const SHARD_SIZES: [Option<u64>; 2] = [Some(3 * KIB), None];
/// So fast that only shards and the limit on depth cut the work.
const UNPACED: f64 = 1e15;

pub struct Case {
    pub name: &'static str,
    /// The family whose variants the case is there to try.
    pub family: Family,
    pub graph: Graph,
}

pub fn all() -> Vec<Case> {
    let train = |base: &Workload| Workload { pass: Pass::Train, ..base.clone() };
    let with = |activation, base: &Workload| Workload { activation, ..base.clone() }.graph();
    let lengths = |graph, length| with_input(graph, "key_lengths", Contents::Values(vec![1.0, length]));
    // Far enough out to overflow a careless exp or tanh.
    let large = |graph, name| with_input(graph, name, Contents::Random(100.0));

    let gelu = train(&Workload { batch: 3, seq: 23, ffn: 331, ..Workload::new(Block::Gelu) });
    let ffn = Workload { batch: 3, seq: 47, hidden: 37, ffn: 283, ..Workload::new(Block::Ffn) };
    let fused = Workload { batch: 2, seq: 141, hidden: 40, heads: 4, ..Workload::new(Block::Attention) };
    let masked = Workload { kv_heads: Some(2), causal: true, ..fused.clone() };
    let wide = Workload { batch: 1, seq: 37, hidden: 254, heads: 1, ..fused.clone() };
    let naive = Workload { attention: Attention::Naive, batch: 1, hidden: 22, heads: 1, ..fused.clone() };
    let naive_masked =
        lengths(train(&Workload { attention: Attention::Naive, seq: 37, ..masked.clone() }).graph(), 29.0);
    let [encoder, rotary, sinusoidal] = models(Dtype::F32);
    let [half_encoder, half_rotary, half_sinusoidal] = models(Dtype::F16);
    let half = |base: &Workload| Workload { dtype: Dtype::F16, ..base.clone() }.graph();

    use Family::{AttentionBackward, Matmul, Rows, Stream};
    [
        ("gelu", Stream, gelu.graph()),
        ("gelu, large inputs", Stream, large(gelu.graph(), "x")),
        ("gelu-tanh", Stream, with(Activation::GeluTanh, &gelu)),
        ("gelu-tanh, large inputs", Stream, large(with(Activation::GeluTanh, &gelu), "x")),
        ("encoder", Stream, encoder.clone()),
        ("rotary decoder", Stream, rotary.clone()),
        ("sinusoidal decoder", Stream, sinusoidal),
        ("encoder, f16", Stream, half_encoder.clone()),
        ("rotary decoder, f16", Stream, half_rotary.clone()),
        ("sinusoidal decoder, f16", Stream, half_sinusoidal),
        ("encoder, f16", Rows, half_encoder),
        ("rotary decoder, f16", Rows, half_rotary),
        ("encoder", Rows, encoder),
        ("rotary decoder", Rows, rotary),
        ("naive attention", Rows, train(&naive).graph()),
        ("fused attention", Rows, train(&fused).graph()),
        ("fused attention, f16", Rows, half(&train(&fused))),
        ("naive attention, masked", Rows, naive_masked.clone()),
        ("ffn", Matmul, ffn.graph()),
        ("ffn, gated", Matmul, with(Activation::Swiglu, &ffn)),
        ("ffn, training", Matmul, train(&Workload { batch: 1, ..ffn.clone() }).graph()),
        ("ffn, training, f16", Matmul, half(&train(&ffn))),
        ("naive attention", Matmul, naive.graph()),
        ("naive attention, masked", Matmul, naive_masked),
        ("plain", Family::Attention, fused.graph()),
        ("masked", Family::Attention, lengths(masked.graph(), 99.0)),
        ("large scores", Family::Attention, large(masked.graph(), "q")),
        ("masked, f16", Family::Attention, lengths(half(&masked), 99.0)),
        ("wide head", Family::Attention, wide.graph()),
        ("plain", AttentionBackward, train(&Workload { batch: 1, ..fused }).graph()),
        ("masked", AttentionBackward, lengths(train(&masked).graph(), 99.0)),
        ("masked, f16", AttentionBackward, lengths(half(&train(&masked)), 99.0)),
        ("wide head", AttentionBackward, train(&wide).graph()),
    ]
    .into_iter()
    .map(|(name, family, graph)| Case { name, family, graph })
    .collect()
}

/// Training steps of three small models that between them have every op that is no matmul or attention.
fn models(dtype: Dtype) -> [Graph; 3] {
    let base = Model { hidden: 30, heads: 3, ffn: Some(21), vocab: 531, positions: 29, ..Model::default() };
    let encoder = Model {
        classifier: Some(Function::Tanh),
        pre_norm: false,
        token_types: 2,
        position_offset: 2,
        ..base.clone()
    };
    let rotary = Model {
        position_kind: PositionKind::Rotary,
        rotary_share: 0.6,
        kv_heads: Some(1),
        activation: Function::Silu,
        gated: true,
        rms_norm: true,
        norm_weight_offset: 1.0,
        qk_norm: true,
        vocab: 139,
        ..base.clone()
    };
    let sinusoidal =
        Model { position_kind: PositionKind::Sinusoidal, activation: Function::Relu, vocab: 41, ..base };
    [(encoder, Optimizer::Adamw), (rotary, Optimizer::Adamw), (sinusoidal, Optimizer::Sgd)].map(
        |(model, optimizer)| {
            let base = Workload::of_model(model).expect("these activations are modelled");
            Workload {
                batch: 2,
                seq: 27,
                attention: Attention::Naive,
                pass: Pass::Train,
                optimizer,
                dtype,
                ..base
            }
            .graph()
        },
    )
}

fn with_input(mut graph: Graph, name: &str, contents: Contents) -> Graph {
    let id = graph.find(name).unwrap_or_else(|| panic!("the graph has no tensor `{name}`"));
    graph.tensors[id.0].contents = contents;
    graph
}

impl Case {
    pub fn exercises(&self, variant: Variant, adapter: &Adapter) -> bool {
        adapter.stores(self.graph.dtype)
            && self
                .graph
                .nodes
                .iter()
                .any(|node| Family::of(node.op) == self.family && variant.serves(node, adapter))
    }

    /// The worst error as a share of the tolerance, in tiny shards and in whole tensors.
    pub fn run(&self, session: &Rc<Session>, variant: Variant) -> Result<f64, Fault> {
        SHARD_SIZES.into_iter().try_fold(0.0, |worst: f64, shard_bytes| {
            let runner = load_with(session, self.graph.clone(), &[variant], shard_bytes)?;
            Ok(worst.max(runner.verify(Coverage::Everything)?.worst_error))
        })
    }
}

/// Loads a small graph with `variants` for the nodes that they compute, and portable ones for the rest.
pub fn load_with(
    session: &Rc<Session>,
    graph: Graph,
    variants: &[Variant],
    shard_bytes: Option<u64>,
) -> Result<Runner, Fault> {
    let adapter = &session.adapter;
    adapter.admit(graph.dtype)?;
    let plan = Plan::new(graph, BufferLimits::new(adapter, shard_bytes), |node| {
        let given = variants.iter().copied().filter(|variant| variant.serves(node, adapter));
        let variant =
            given.chain(Variant::all_for(node, adapter)).next().expect("every family has a portable variant");
        Choice { variant, work_per_second: UNPACED }
    })?;
    Guard::new(adapter).admit(plan.layout.planned_bytes())?;
    Runner::load(session, plan)
}
