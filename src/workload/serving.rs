//! Decoding and prefill, which work against a cache that lasts from step to step.

use super::network::{CacheShape, Network, Tokens};
use super::{Block, Pass, Request};
use crate::compute::graph::Graph;
use crate::compute::tensor::{Dtype, Span};
use crate::model::{Format, Model};

/// llama.cpp's ubatch.
pub const DEFAULT_CHUNK: u64 = 512;

impl Request {
    pub fn chunk(&self) -> u64 {
        self.chunk.unwrap_or(DEFAULT_CHUNK)
    }

    pub fn kv_dtype(&self) -> Dtype {
        self.kv_dtype.and_then(Format::dtype).unwrap_or(Dtype::F16)
    }

    pub fn serves(&self) -> bool {
        matches!(self.pass, Pass::Decode | Pass::Prefill)
    }

    pub(super) fn cache_shape(&self) -> CacheShape {
        CacheShape { dtype: self.kv_dtype(), chunk: self.chunk().min(self.seq) }
    }

    /// Builds both kinds of step on the same weights and cache, so that both plan the same buffers. Only the one
    /// that the workload asks for runs.
    pub(super) fn serving_graph(&self, model: &Model) -> Graph {
        let mut network = Network::new(model, self.step_shape());
        let [prefill, decode] = [(1, self.cache_shape().chunk), (self.batch, 1)].map(|(sequences, count)| {
            let positions = Span::new(self.seq - count, self.seq);
            self.serve(&mut network, model, Tokens { sequences: Span::new(0, sequences), positions });
            std::mem::take(&mut network.graph.nodes)
        });
        let is_serial = self.pass == Pass::Decode;
        let (nodes, reserved) = if is_serial { (decode, prefill) } else { (prefill, decode) };
        Graph { nodes, reserved, is_serial, ..network.graph }
    }

    fn serve(&self, network: &mut Network, model: &Model, tokens: Tokens) {
        network.turn_to(tokens);
        match self.block {
            Block::Attention => network.bare_mixer(),
            Block::Layer => {
                let x = network.graph.noise("x", &[&tokens.shape()[..], &[model.hidden]].concat());
                network.stack(x)
            }
            _ => network.logits(),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compute::plan::{Layout, PlanLimits};
    use crate::workload::{KvDtype, Weights, Workload};

    fn decoding(preset: &str, seq: u64) -> Workload {
        Workload { pass: Pass::Decode, weights: Some(Weights::Q4KM), seq, ..Workload::named(preset).unwrap() }
    }

    fn layout(workload: &Workload) -> Layout {
        Layout::new(&workload.request().graph(), PlanLimits::LARGEST).unwrap()
    }

    fn cache_bytes(workload: &Workload) -> u64 {
        workload.request().graph().footprint().kv_cache_bytes.unwrap()
    }

    #[test]
    fn decoding_and_prefill_plan_the_same_buffers() {
        for preset in [
            "llama-3.1-8b",
            "gemma-3-1b",
            "gpt-oss-20b",
            "gpt2",
            "qwen3.5-2b",
            "glm-4.7-flash",
            "gemma-4-e2b",
        ] {
            let decode = Workload { batch: 3, ..decoding(preset, 1000) };
            assert_eq!(layout(&decode), layout(&Workload { pass: Pass::Prefill, ..decode }), "{preset}");
        }
    }

    #[test]
    fn a_layer_decodes_in_six_nodes_or_in_seven_if_its_values_have_another_type() {
        let nodes = |weights| {
            Workload { weights: Some(weights), ..decoding("llama-3.1-8b", 4096) }
                .request()
                .graph()
                .nodes
                .len()
        };
        // The others are the embedding and the logits.
        assert_eq!([Weights::Q8_0, Weights::Q4KM].map(nodes), [2 + 32 * 6, 2 + 16 * 6 + 16 * 7]);
    }

    #[test]
    fn only_the_cache_grows_with_the_context() {
        let [short, long] = [8192, 81_920].map(|seq| decoding("llama-3.1-8b", seq));
        assert_eq!(cache_bytes(&short), 8192 * 32 * 2 * 8 * 128 * 2);
        let rest = |workload| layout(workload).planned_bytes() - cache_bytes(workload);
        assert_eq!(rest(&short), rest(&long));
        assert_eq!(
            cache_bytes(&Workload { kv_dtype: KvDtype::Q8_0, ..short.clone() }),
            cache_bytes(&short) / 64 * 34
        );
    }

    #[test]
    fn the_newer_designs_keep_what_llama_cpp_keeps() {
        // 16 layers with attention, and 48 with the last 3 inputs of a convolution and a state.
        let hybrid = 16 * 32_768 * 2 * 4 * 256 * 2 + 48 * (3 * 10_240 + 48 * 128 * 128) * 4;
        assert_eq!(cache_bytes(&decoding("qwen3.5-27b", 32_768)), hybrid);
        assert_eq!(cache_bytes(&decoding("glm-4.7-flash", 32_768)), 47 * 32_768 * 576 * 2);
        // Only the first 15 layers have caches, and 3 of those have no window.
        let shared = (3 * 32_768 * 512 + 12 * (511 + 512) * 256) * 2 * 2;
        assert_eq!(cache_bytes(&decoding("gemma-4-e2b", 32_768)), shared);
    }

    #[test]
    fn the_librarys_fields_leave_a_model_whose_layers_differ_as_it_is() {
        for preset in ["gemma-4-e2b", "gemma-4-26b-a4b", "qwen3.5-35b-a3b", "glm-4.7-flash"] {
            assert_eq!(
                &Workload::named(preset).unwrap().request().model(),
                Request::named(preset).unwrap().own_model()
            );
        }
    }

    #[test]
    fn a_layer_with_a_window_keeps_that_and_one_chunk() {
        let position_bytes = 2 * 256 * 2;
        assert_eq!(
            cache_bytes(&decoding("gemma-3-1b", 32_768)) / position_bytes,
            4 * 32_768 + 22 * (511 + 512)
        );
    }

    #[test]
    fn a_step_reads_the_cache_and_all_weights_but_the_table_and_the_idle_experts() {
        let dense = decoding("llama-3.1-8b", 8192);
        let table_bytes = 128_256 * 4096 / 256 * 144;
        assert_eq!(dense.moved_bytes(), Some(4_912_898_048 - table_bytes + cache_bytes(&dense)));
        let block = Workload { pass: Pass::Decode, seq: 1, ..Workload::new(Block::Layer) };
        let read = |active| {
            Workload { experts: Some(8), active_experts: Some(active), ..block.clone() }
                .moved_bytes()
                .unwrap()
        };
        assert_eq!(read(3) - read(2), 4 * (2 * 768 * 3072 + 3072 + 768));
    }

    #[test]
    fn what_cannot_be_served_or_trained_is_refused_by_name() {
        let (layer, llama) =
            (Workload { pass: Pass::Decode, ..Workload::new(Block::Layer) }, decoding("llama-3.1-8b", 1));
        for (workload, named) in [
            (decoding("bert-base", 8), "is an encoder"),
            (Workload { block: Block::Ffn, ..layer.clone() }, "has no attention"),
            (Workload { hidden: 60, ..layer.clone() }, "try --hidden 96"),
            (Workload { hidden: 240, kv_dtype: KvDtype::Q4_0, ..layer.clone() }, "try --kv-dtype f16"),
            (Workload { experts: Some(2), active_experts: Some(3), ..layer.clone() }, "3 of 2 experts"),
            (Workload { active_experts: Some(3), ..layer.clone() }, "add --experts"),
            (Workload { chunk: 0, ..layer }, "--chunk 0"),
            (Workload { pass: Pass::Train, ..llama }, "not in q4_k_m"),
            (
                Workload { pass: Pass::Train, ..Workload::named("mixtral-8x7b").unwrap() },
                "mixture of experts",
            ),
        ] {
            let error = workload.request().validate().unwrap_err().to_string();
            assert!(error.contains(named), "{error}");
        }
    }
}
