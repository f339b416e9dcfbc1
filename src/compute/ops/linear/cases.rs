use super::Terms;
use crate::compute::graph::{Case, Graph, Routing};
use crate::compute::ops::Function;
use crate::compute::ops::norm::Norm;
use crate::compute::tensor::{Contents, Dtype, TensorId};

/// One token, a few, and two chunks, which each have kernels of their own.
const TOKENS: [u64; 4] = [1, 6, 27, 77];
const COLS: u64 = 75;

pub const ALL: &[Case] = &[
    Case::in_f32("linear, q4_k", |graph| fused(graph, Dtype::Q4K, 768)),
    Case::in_every_dtype("linear", |graph| fused(graph, graph.dtype, 283)),
    Case::in_f32("linear, f16 weights", |graph| fused(graph, Dtype::F16, 283)),
    Case::in_f32("linear, q8_0", |graph| fused(graph, Dtype::Q8_0, 288)),
    Case::in_f32("block formats", every_format),
    Case::in_f32("by head", by_head),
    Case::in_f32("experts", |graph| experts(graph, Dtype::Mxfp4)),
    Case::in_f32("experts in 16 bits", |graph| {
        graph.dtype = Dtype::Bf16;
        experts(graph, Dtype::Bf16);
    }),
];

fn weight(graph: &mut Graph, shape: &[u64], dtype: Dtype) -> TensorId {
    let weight = graph.weight("weight", shape, shape[shape.len() - 1]);
    graph.stored_as(dtype, weight)
}

/// Everything that can be fused.
fn fused(graph: &mut Graph, dtype: Dtype, depth: u64) {
    let (up, norm) =
        (Some(weight(graph, &[COLS, depth], dtype)), Some((Norm::RMS, graph.noise("gain", &[1, depth]))));
    let (weight, bias) = (weight(graph, &[COLS, depth], dtype), Some(graph.noise("bias", &[1, COLS])));
    for tokens in TOKENS {
        let [x, gate, residual] = [depth, COLS, COLS].map(|cols| graph.noise("input", &[tokens, cols]));
        let (gate, residual, activation) = (Some(gate), Some(residual), Some(Function::Silu));
        let norm = norm.filter(|_| tokens == 1);
        graph.linear("out", Terms { bias, activation, gate, residual, norm, ..Terms::of(x, weight) });
        if tokens == 1 {
            graph.linear("out", Terms { activation, norm, up, ..Terms::of(x, weight) });
        }
    }
}

/// The rows start in the middle of packs. Every kernel takes its values from the same codec, so one token will do.
fn every_format(graph: &mut Graph) {
    let x = graph.noise("x", &[1, 768]);
    for dtype in Dtype::BLOCK_FORMATS {
        let weight = weight(graph, &[21, 768], dtype);
        graph.linear("out", Terms::of(x, weight));
    }
}

fn by_head(graph: &mut Graph) {
    let weight = weight(graph, &[3, 44, 96], Dtype::Iq4Nl);
    for tokens in [1, 6, 27] {
        let x = graph.noise("x", &[tokens, 3 * 104]);
        graph.linear_by_head("out", x, 104, weight);
    }
}

/// Rows with an expert each, and rows in blocks. Expert 3 does not exist.
fn experts(graph: &mut Graph, dtype: Dtype) {
    let up = Some(weight(graph, &[3, 37, 96], dtype));
    let (weight, bias) = (weight(graph, &[3, 37, 96], dtype), Some(graph.noise("bias", &[3, 1, 37])));
    for block in [1, 64] {
        let ids: Vec<f32> = [2.0, 0.0, 2.0, 3.0].into_iter().flat_map(|id| [id].repeat(block)).collect();
        let routing = Routing { block: block as u64, useful_rows: 3, active: 1 };
        let x = graph.noise("x", &[ids.len() as u64, 96]);
        let experts = Some((graph.integers("experts", ids.len() as u64, Contents::Values(ids)), routing));
        graph.linear("out", Terms { bias, experts, ..Terms::of(x, weight) });
        if block == 1 && dtype.is_quantised() {
            graph.linear("out", Terms { up, experts, ..Terms::of(x, weight) });
        }
    }
}
