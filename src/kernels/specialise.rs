//! The template and constants of a variant for a node, and the tile that its workgroups cover.

use super::{FLAT_GRID_WIDTH, Shader, Variant};
use crate::graph::{Dtype, Loop, Map, Node, Op, TABLE_BLOCK_ROWS};
use crate::status::word;

/// A shader, and the rows and columns of its tile.
type Tiled = (Shader, u32, u64);

pub fn specialise(variant: Variant, node: &Node) -> Tiled {
    let cols = node.space[Loop::Col].len();
    let col4s = cols.div_ceil(4) as u32;
    let tile = |template, rows: u32, cols: u32| {
        (Shader::new(template).with("ROWS", rows).with("COLS", cols), rows, u64::from(cols))
    };
    let columns = |template, lanes: u32, rows: u32, col4s: u32, steps: u32| {
        let shader = Shader::new(template).with("LANES", lanes).with("ROWS", rows).with("COL4S", col4s);
        (shader.with("STEPS", steps), rows, u64::from(4 * col4s * lanes))
    };
    // Past a head of 64, a lane takes fewer rows so that its code and state stay the same size.
    let whole_rows = |template, name, lanes: u32, most: u32| {
        let rows = (most * 16 / col4s).clamp(1, most);
        (Shader::new(template).with("LANES", lanes).with(name, rows), lanes * rows, cols)
    };
    let (shader, tile_rows, tile_cols) = match variant {
        Variant::Stream { lanes, vec4s } => stream(node, lanes, vec4s),
        Variant::Rows { lanes, subgroups } => {
            (rows(node.op).with("LANES", lanes).with("SUBGROUPS", subgroups), 1, cols)
        }
        Variant::MatmulPlain => tile("matmul/plain.wgsl", 8, 16),
        Variant::MatmulStaged { rows, cols } => tile("matmul/staged.wgsl", rows, cols),
        Variant::MatmulSplit => tile("matmul/split.wgsl", 8, 32),
        Variant::MatmulCooperative { size, lanes } => {
            let (shader, rows, cols) = tile("matmul/cooperative.wgsl", 8 * size, 8 * size);
            (shader.with("SIZE", size).with("LANES", lanes), rows, cols)
        }
        Variant::MatmulRegisters => columns("matmul/registers.wgsl", 32, 8, 2, 1),
        Variant::MatmulBroadcast { lanes, rows, col4s } => {
            // As deep as its lanes can stage at once.
            columns("matmul/broadcast.wgsl", lanes, rows, col4s, 4 * lanes / rows)
        }
        Variant::MatmulShuffled { lanes, rows, col4s } => {
            columns("matmul/shuffled.wgsl", lanes, rows, col4s, 1)
        }
        Variant::AttentionTiled { rows } => {
            (Shader::new("attention/tiled.wgsl").with("QUERIES", rows), 16 * rows, cols)
        }
        Variant::AttentionBroadcast { lanes, rows } => {
            whole_rows("attention/broadcast.wgsl", "QUERIES", lanes, rows)
        }
        Variant::AttentionShuffled { lanes, rows } => {
            whole_rows("attention/shuffled.wgsl", "QUERIES", lanes, rows)
        }
        Variant::AttentionBackwardTiled { rows } => {
            (Shader::new("attention_backward/tiled.wgsl").with("OWN", rows), 16 * rows, cols)
        }
        Variant::AttentionBackwardShuffled { lanes, rows } => {
            whole_rows("attention_backward/shuffled.wgsl", "OWN", lanes, rows)
        }
    };
    let shader = match node.op {
        Op::Matmul(matmul) => shader
            .with("TRANSPOSED_A", matmul.transposed_a)
            .with("TRANSPOSED_B", matmul.transposed_b)
            .with("BIAS", matmul.bias)
            .with("ACTIVATION", word(&matmul.activation))
            .with("GATED", matmul.gated),
        Op::Attention(_) => shader.with("HEAD4", col4s),
        Op::AttentionBackward { keys, .. } => shader.with("HEAD4", col4s).with("KEYS", keys),
        _ => shader,
    };
    (shader.with("HALF", node.dtype == Dtype::F16).with("BUFFERS", node.buffer_count()), tile_rows, tile_cols)
}

fn stream(node: &Node, lanes: u32, vec4s: u32) -> Tiled {
    let (cols, of) = (node.space[Loop::Col].len(), |template| Shader::new(template).with("LANES", lanes));
    match node.op {
        Op::Map(map) => {
            let function = match map {
                Map::Activate(f) | Map::ActivateBackward(f) | Map::Gate(f) | Map::GateBackward(f) => Some(f),
                _ => None,
            };
            let shader = of("map.wgsl")
                .with("VEC4S", vec4s)
                .with("GRID_WIDTH", FLAT_GRID_WIDTH)
                .with("KIND", node.op.name())
                .with("ACTIVATION", word(&function))
                .with("INPUTS", node.inputs.len())
                .with("OUTPUTS", node.outputs.len())
                .with("UPDATES", node.op.updates());
            (shader, (lanes * vec4s).div_ceil(cols.div_ceil(4) as u32), cols)
        }
        Op::Heads { merge, .. } => (of("heads.wgsl").with("MERGE", merge), lanes / 32, 32),
        Op::Embed(lookup) => (
            of("embed.wgsl").with("GIVEN", lookup.given).with("SINUSOIDAL", lookup.sinusoidal),
            lanes / 32,
            128,
        ),
        Op::EmbedBackward(lookup) => {
            let shader = Shader::new("embed_backward.wgsl").with("GIVEN", lookup.given);
            (shader.with("ROWS", TABLE_BLOCK_ROWS), TABLE_BLOCK_ROWS as u32, 128)
        }
        Op::Sum => (of("sum.wgsl"), 1, 32),
        op => unreachable!("{op:?} does not stream"),
    }
}

fn rows(op: Op) -> Shader {
    match op {
        Op::Softmax { .. } => Shader::new("rows/softmax.wgsl"),
        Op::SoftmaxBackward => Shader::new("rows/softmax_backward.wgsl"),
        Op::AttentionTerms => Shader::new("rows/attention_terms.wgsl"),
        Op::Norm(norm) => Shader::new("rows/norm.wgsl").with("CENTERED", norm.centered),
        Op::NormBackward(norm) => Shader::new("rows/norm_backward.wgsl").with("CENTERED", norm.centered),
        Op::CrossEntropy { .. } => Shader::new("rows/cross_entropy.wgsl"),
        op => unreachable!("{op:?} does not reduce rows"),
    }
}
