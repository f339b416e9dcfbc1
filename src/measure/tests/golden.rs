//! Forward outputs against PyTorch's, from tests/fixtures/golden.

use std::collections::HashMap;
use std::path::Path;

use safetensors::{Dtype, SafeTensors};

use super::{sessions, variants_for};
use crate::graph::{Contents, Graph, Role};
use crate::measure::cases::{load_with, with_input};
use crate::measure::{Coverage, Runner};
use crate::units::KIB;
use crate::workload::{Activation, Attention, Block, Workload};

struct Golden {
    name: String,
    options: HashMap<String, String>,
    tensors: HashMap<String, (Vec<usize>, Vec<f32>)>,
}

impl Golden {
    fn all(prefixes: &[&str], count: usize) -> Vec<Self> {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/golden");
        let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
        let files = paths.map(|path| Self::read(&path));
        let files: Vec<_> = files.filter(|file| prefixes.iter().any(|p| file.name.starts_with(p))).collect();
        assert_eq!(files.len(), count);
        files
    }

    fn read(path: &Path) -> Self {
        let bytes = std::fs::read(path).unwrap();
        let tensors = SafeTensors::deserialize(&bytes).unwrap().tensors().into_iter().map(|(name, view)| {
            let values = match view.dtype() {
                Dtype::I64 => {
                    bytemuck::pod_collect_to_vec::<_, i64>(view.data()).iter().map(|&n| n as f32).collect()
                }
                _ => bytemuck::pod_collect_to_vec(view.data()),
            };
            (name, (view.shape().to_vec(), values))
        });
        Self {
            name: path.file_stem().unwrap().to_string_lossy().into(),
            options: SafeTensors::read_metadata(&bytes).unwrap().1.metadata().clone().unwrap(),
            tensors: tensors.collect(),
        }
    }

    fn length(&self, tensor: &str, dimension: usize) -> u64 {
        self.tensors[tensor].0[dimension] as u64
    }

    /// Gives each of the graph's tensors the file's of the paired name. PyTorch's weights are transposed.
    fn fill(&self, graph: Graph, pairs: &[(&str, &str)]) -> Graph {
        pairs.iter().fold(graph, |graph, &(ours, theirs)| {
            let (shape, values) = &self.tensors[theirs];
            let values = match shape[..] {
                [rows, cols] => (0..rows * cols).map(|i| values[i % rows * cols + i / rows]).collect(),
                _ => values.clone(),
            };
            with_input(graph, ours, Contents::Values(values))
        })
    }

    /// `allowed` gives the error allowed at a reference value, and at the largest of them.
    fn check(files: &[(&Golden, Graph)], allowed: fn(f32, f32) -> f32) {
        for session in sessions() {
            for (file, graph) in files {
                let want = &file.tensors["output"].1;
                let largest = want.iter().fold(0.0, |largest, value| value.abs().max(largest));
                for variant in variants_for(graph, &session) {
                    let runner = load_with(&session, graph.clone(), variant, Some(4 * KIB)).unwrap();
                    let place = format!("{} with {variant} on {}", file.name, session.adapter.label());
                    runner.verify(Coverage::Everything).unwrap_or_else(|fault| panic!("{place}: {fault}"));
                    let got = output(&runner);
                    assert_eq!(got.len(), want.len());
                    for (got, &want) in got.into_iter().zip(want) {
                        assert!((got - want).abs() <= allowed(want, largest), "{place}: {got} for {want}");
                    }
                }
            }
        }
    }
}

fn output(runner: &Runner) -> Vec<f32> {
    let graph = &runner.plan.graph;
    let node = graph.nodes.last().unwrap();
    let operand = &node.outputs[0];
    assert_eq!(graph[operand.tensor].role, Role::Output);
    let matrix = |index| {
        runner.read(operand.tensor, &operand.spans(&graph[operand.tensor].shape, &node.space.matrix(index)))
    };
    (0..node.space.outer_len()).flat_map(|index| matrix(index).unwrap().values).collect()
}

#[test]
fn gelu_matches_pytorch() {
    let files = Golden::all(&["gelu"], 4);
    let graph = |file: &Golden| {
        let activation = if file.options["form"] == "tanh" { Activation::GeluTanh } else { Activation::Gelu };
        let workload =
            Workload { seq: 1, ffn: file.length("x", 0), activation, ..Workload::new(Block::Gelu) };
        file.fill(workload.graph(), &[("x", "x")])
    };
    Golden::check(&files.iter().map(|file| (file, graph(file))).collect::<Vec<_>>(), |want, _| {
        1e-5 + 1e-4 * want.abs()
    });
}

#[test]
fn ffn_matches_pytorch() {
    let files = Golden::all(&["ffn", "swiglu"], 6);
    let graph = |file: &Golden| {
        let (activation, first) = match file.options["activation"].as_str() {
            "gelu_erf" => (Activation::Gelu, "w1"),
            "gelu_tanh" => (Activation::GeluTanh, "w1"),
            "relu" => (Activation::Relu, "w1"),
            _ => (Activation::Swiglu, "w_gate"),
        };
        let [batch, seq, hidden] = [0, 1, 2].map(|dimension| file.length("x", dimension));
        let ffn = file.length(first, 0);
        let graph = Workload { batch, seq, hidden, ffn, activation, ..Workload::new(Block::Ffn) }.graph();
        if activation != Activation::Swiglu {
            return file.fill(graph, &["x", "w1", "b1", "w2", "b2"].map(|name| (name, name)));
        }
        let graph = ["b1", "b_up", "b2"]
            .iter()
            .fold(graph, |graph, bias| with_input(graph, bias, Contents::Constant(0.0)));
        file.fill(graph, &[("x", "x"), ("w1", "w_gate"), ("w_up", "w_up"), ("w2", "w_down")])
    };
    Golden::check(&files.iter().map(|file| (file, graph(file))).collect::<Vec<_>>(), |_, largest| {
        1e-4 * largest
    });
}

fn check_attention(attention: Attention) {
    let files = Golden::all(&["attention"], 11);
    let graph = |file: &Golden| {
        let [batch, heads, seq, head] = [0, 1, 2, 3].map(|dimension| file.length("q", dimension));
        let (kv_heads, causal) = (Some(file.length("k", 1)), file.options["causal"] == "true");
        let workload = Workload {
            batch,
            seq,
            hidden: heads * head,
            heads,
            kv_heads,
            causal,
            attention,
            ..Workload::new(Block::Attention)
        };
        file.fill(workload.graph(), &["q", "k", "v", "key_lengths"].map(|name| (name, name)))
    };
    Golden::check(&files.iter().map(|file| (file, graph(file))).collect::<Vec<_>>(), |_, largest| {
        1e-4 * largest
    });
}

#[test]
fn naive_attention_matches_pytorch() {
    check_attention(Attention::Naive);
}

#[test]
fn fused_attention_matches_pytorch() {
    check_attention(Attention::Fused);
}
