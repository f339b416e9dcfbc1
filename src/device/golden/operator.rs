//! A file with one operator's inputs, output and gradients.

use std::path::Path;

use super::Run;
use super::file::File;
use crate::compute::graph::Graph;
use crate::compute::ops::map::Update;
use crate::compute::tensor::Contents;
use crate::model::{self, Model, NormKind};
use crate::workload::{Activation, Attention, Block, Network, Pass, Workload};

/// Our name for each input, and the file's.
type NamePairs = &'static [(&'static str, &'static str)];

const FFN: NamePairs =
    &[("x", "x"), ("up.weight", "w1"), ("up.bias", "b1"), ("down.weight", "w2"), ("down.bias", "b2")];
const SWIGLU: NamePairs =
    &[("x", "x"), ("gate.weight", "w_gate"), ("up.weight", "w_up"), ("down.weight", "w_down")];
const NORM: NamePairs = &[("x", "x"), ("norm.weight", "weight"), ("norm.bias", "bias")];

pub fn runs(path: &Path) -> Result<Vec<Run>, String> {
    let file = File::read(path)?;
    if file.tensors.contains_key("blocks") {
        return super::blocks::runs(&file);
    }
    let op: String = file.option("op")?;
    let attentions =
        if op == "attention" { &[Attention::Fused, Attention::Naive][..] } else { &[Attention::Fused] };
    let ways =
        attentions.iter().flat_map(|&attention| [Pass::Infer, Pass::Train].map(|pass| (attention, pass)));
    ways.map(|(attention, pass)| run(&file, &op, Workload { attention, pass, ..Workload::new(Block::Ffn) }))
        .collect()
}

fn run(file: &File, op: &str, base: Workload) -> Result<Run, String> {
    let pass = base.pass;
    let (graph, names) = graph(file, op, base)?;
    let mut run = Run::new(graph);
    // PyTorch's matrices are [out, in], and ours are [in, out].
    let ours_of = |ours: &str, theirs: &str| {
        file.get(theirs)
            .map(|stored| if ours.ends_with(".weight") { stored.transposed() } else { stored.values.clone() })
    };
    for &(ours, theirs) in names {
        run.give(ours, theirs, ours_of(ours, theirs)?)?;
    }
    let mut results = vec![("output".to_string(), "output".to_string())];
    if pass == Pass::Train {
        run.give("grad_output", "grad_output", ours_of("", "grad_output")?)?;
        let floats = names.iter().filter(|(ours, _)| *ours != "key_lengths");
        results.extend(floats.map(|(ours, theirs)| (format!("grad.{ours}"), format!("grad_{theirs}"))));
    }
    for (ours, theirs) in results {
        run.expect(&ours, &theirs, ours_of(&ours, &theirs)?, &file.get(&theirs)?.values)?.by_element =
            op == "gelu";
    }
    Ok(run)
}

fn graph(file: &File, op: &str, base: Workload) -> Result<(Graph, NamePairs), String> {
    let checked = |workload: Workload| {
        let request = workload.request();
        request.validate().map(|()| request.graph()).map_err(|error| error.to_string())
    };
    let activation = |name: String| match name.as_str() {
        "erf" | "gelu_erf" => Ok(Activation::Gelu),
        "tanh" | "gelu_tanh" => Ok(Activation::GeluTanh),
        "relu" => Ok(Activation::Relu),
        "silu" if op == "swiglu" => Ok(Activation::Swiglu),
        _ => Err(format!("the activation {name:?} is unknown")),
    };
    match op {
        "gelu" => {
            let (x, activation) = (file.get("x")?, activation(file.option("form")?)?);
            let workload = Workload { block: Block::Gelu, seq: x.rows(), ffn: x.cols(), activation, ..base };
            Ok((checked(workload)?, &[("x", "x")]))
        }
        "ffn" | "swiglu" => {
            let (x, names) = (file.get("x")?, if op == "ffn" { FFN } else { SWIGLU });
            let ([ffn, _], activation) = (file.shape(names[1].1)?, activation(file.option("activation")?)?);
            let mut graph = checked(Workload { seq: x.rows(), hidden: x.cols(), ffn, activation, ..base })?;
            // The block has biases even if the file has none, so every weight starts as zero.
            for id in graph.weights() {
                graph.tensors[id.0].contents = Contents::Constant(0.0);
            }
            Ok((graph, names))
        }
        "layernorm" | "rmsnorm" => {
            let (x, rms_norm) = (file.get("x")?, op == "rmsnorm");
            let norm = NormKind {
                is_rms: rms_norm,
                has_bias: !rms_norm,
                eps: file.option("eps")?,
                weight_offset: 0.0,
            };
            let (model, base) = (Model { norm, ..model::block() }, base.request());
            let mut network = Network::new(&model, base.step_shape());
            let input = network.graph.input("x", &[x.rows(), x.cols()], Contents::Constant(0.0));
            let output = network.norm("norm", input);
            Ok((
                base.finish_block(network, &[input], output, Update::Sgd { rate: 0.0 }),
                &NORM[..3 - usize::from(rms_norm)],
            ))
        }
        "attention" => {
            let ([batch, heads, seq, head], [_, kv_heads, _, _]) = (file.shape("q")?, file.shape("k")?);
            if (file.option::<f64>("scale")? * (head as f64).sqrt() - 1.0).abs() > 1e-6 {
                return Err("the scale is not one over the root of the head size".into());
            }
            if file.get("key_lengths")?.values.iter().any(|&length| !(1.0..=seq as f32).contains(&length)) {
                return Err(format!("key_lengths must be from 1 to {seq}"));
            }
            let (block, kv_heads, causal) = (Block::Attention, Some(kv_heads), file.option("causal")?);
            let graph = checked(Workload {
                block,
                batch,
                seq,
                hidden: heads * head,
                heads,
                kv_heads,
                causal,
                ..base
            })?;
            Ok((graph, &[("q", "q"), ("k", "k"), ("v", "v"), ("key_lengths", "key_lengths")]))
        }
        _ => Err(format!("the op {op:?} is unknown")),
    }
}
