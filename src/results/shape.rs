//! The columns that say what was run.

use serde::{Deserialize, Serialize};

use crate::compute::tensor::Dtype;
use crate::model::{BLOCKS, Format};
use crate::workload::{Activation, Attention, Axis, Optimizer, Pass, Request};

/// A workload's settings. A setting that does not apply to the workload's block is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Shape {
    pub workload: String,
    pub family: Option<String>,
    /// Tells apart different configs whose files have the same name.
    pub config_hash: Option<String>,
    pub pass: Pass,
    pub optimizer: Option<Optimizer>,
    pub checkpoint: Option<bool>,
    pub dtype: Dtype,
    pub attention: Option<Attention>,
    pub causal: Option<bool>,
    pub activation: Option<Activation>,
    pub axis: Option<Axis>,
    pub batch: Option<u64>,
    pub seq: Option<u64>,
    pub hidden: Option<u64>,
    pub ffn: Option<u64>,
    pub heads: Option<u64>,
    pub kv_heads: Option<u64>,
    pub head_dim: Option<u64>,
    pub layers: Option<u64>,
    pub vocab: Option<u64>,
    pub bytes: Option<u64>,
    pub weights: Option<String>,
    pub kv_dtype: Option<Format>,
    pub chunk: Option<u64>,
    /// Empty for a model's own window.
    pub window: Option<u64>,
    pub experts: Option<u64>,
    pub active_experts: Option<u64>,
}

impl Shape {
    pub fn new(workload: &Request, axis: Option<Axis>) -> Self {
        // Every field is named, so that a new setting does not compile until it has a column.
        let &Request {
            block: _,
            ref file,
            sizes,
            batch,
            seq,
            bytes,
            attention,
            pass,
            optimizer,
            checkpoint,
            dtype: _,
            weights: _,
            kv_dtype: _,
            chunk: _,
        } = workload;
        let (attends, trains, model) = (workload.attends(), pass == Pass::Train, workload.model());
        let length = |axis, length| workload.has(axis).then_some(length);
        Self {
            workload: workload.name(),
            family: file.as_ref().map(|file| file.model_type.clone()),
            config_hash: file.as_ref().and_then(|file| file.hash.clone()),
            pass,
            optimizer: (trains && workload.has_weights()).then_some(optimizer),
            checkpoint: trains.then_some(checkpoint),
            dtype: workload.dtype(),
            attention: attends.then_some(attention),
            causal: attends.then_some(model.is_causal()),
            activation: Activation::of(model.ffn()).filter(|_| workload.has(Axis::Ffn)),
            axis,
            batch: length(Axis::Batch, batch),
            seq: length(Axis::Seq, seq),
            hidden: length(Axis::Hidden, model.hidden),
            ffn: length(Axis::Ffn, model.ffn().width),
            heads: attends.then_some(model.heads()),
            kv_heads: attends.then_some(model.kv_heads()),
            head_dim: model.fixes_head_len.then_some(model.head_len()),
            layers: length(Axis::Layers, model.depth()),
            vocab: file.as_ref().map(|_| model.embedding.vocab),
            bytes: length(Axis::Bytes, bytes),
            weights: workload.storage().map(|storage| storage.name()),
            kv_dtype: workload.serves().then(|| workload.kv_dtype().into()),
            chunk: workload.serves().then_some(workload.chunk()),
            window: sizes.window.filter(|_| attends && model.attentions().next().is_some()),
            experts: model.experts().map(|experts| experts.count),
            active_experts: model.experts().map(|experts| experts.active),
        }
    }

    /// The settings that a search holds fixed, and this row's size along the axis that it grows.
    pub fn split(&self) -> (Self, Option<u64>) {
        let mut fixed = self.clone();
        let size = fixed.take_size();
        (fixed, size)
    }

    /// The flag of the axis that grows. It is empty for a bench.
    pub fn axis_flag(&self) -> &'static str {
        self.axis.map_or("", Axis::flag)
    }

    /// Whether tables give the speed in tokens a second.
    pub fn is_rated_in_tokens(&self) -> bool {
        self.family.is_some() || self.pass == Pass::Decode
    }

    pub fn is_memory_check(&self) -> bool {
        self.workload == "memory"
    }

    /// Whether its matmuls have factors of 16 bits or fewer, which matrix units can take.
    pub fn has_short_factors(&self) -> bool {
        self.weights.as_ref().map_or(self.dtype.is_16_bit(), |weights| weights != "f32")
    }

    pub fn of_any_config(&self) -> Self {
        Self { config_hash: None, ..self.clone() }
    }

    pub fn take_size(&mut self) -> Option<u64> {
        match self.axis? {
            Axis::Batch => self.batch.take(),
            Axis::Seq => self.seq.take(),
            Axis::Hidden => self.hidden.take(),
            Axis::Ffn => self.ffn.take(),
            Axis::Layers => self.layers.take(),
            Axis::Bytes => self.bytes.take(),
        }
    }

    /// The distance between two neighbouring sizes of the search.
    pub fn step(&self) -> u64 {
        self.axis.map_or(1, |axis| axis.step(self.heads.filter(|_| self.head_dim.is_none())))
    }

    /// Sorts searches before benches and blocks before models, with the variants of each together.
    pub fn order(&self) -> impl Ord + use<> {
        let block = BLOCKS.iter().position(|&block| block == self.workload);
        let settings = (
            self.pass.to_string(),
            self.attention,
            self.dtype != Dtype::F32,
            self.checkpoint,
            self.axis.map(Axis::flag),
        );
        let lengths = [self.seq, self.batch, self.hidden, self.ffn, self.heads, self.layers];
        (
            self.axis.is_none(),
            block.is_none(),
            block,
            self.workload.clone(),
            settings,
            lengths,
            format!("{self:?}"),
        )
    }
}
