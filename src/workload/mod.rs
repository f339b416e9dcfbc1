//! What to measure or to estimate: a block or a model, and its shape.

mod choices;
mod cost;
mod flags;
mod growth;
mod heads;
pub mod lengths;
mod network;
mod public;
mod serving;
mod sizes;
mod step;
mod validate;

use std::sync::LazyLock;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

pub use choices::{Activation, Attention, Block, Optimizer, Pass};
pub use flags::{Dimensions, Types};
pub use growth::{Axis, Growth, LAST_POSITION};
pub use network::{Network, Tokens};
pub use public::{KvDtype, Weights, Workload};
pub use serving::DEFAULT_CHUNK;
pub use sizes::Sizes;

use crate::Error;
use crate::base::units::MIB;
use crate::compute::tensor::Dtype;
use crate::model::{self, Format, Model, ModelFile, Storage};

/// The largest length of any dimension. Shaders index with 32 bits.
pub const MAX_LENGTH: u64 = i32::MAX as u64;
/// The most layers that a workload may have. The limit keeps planning fast.
const MAX_LAYERS: u64 = 512;
/// The widest head that fused attention handles, and the widest against a cache.
const MAX_FUSED_HEAD: u64 = 256;
const MAX_CACHED_HEAD: u64 = 576;

/// What flags, a suite or a [`Workload`] ask for. A setting whose default depends on the model or the runtime is `None`
/// unless it was given. Each block ignores the settings that it has no use for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub block: Block,
    pub file: Option<Box<ModelFile>>,
    pub sizes: Sizes,
    pub batch: u64,
    pub seq: u64,
    pub bytes: u64,
    pub attention: Attention,
    pub pass: Pass,
    pub optimizer: Optimizer,
    pub checkpoint: bool,
    pub dtype: Option<Dtype>,
    pub weights: Option<Format>,
    pub kv_dtype: Option<Format>,
    pub chunk: Option<u64>,
}

impl Request {
    pub fn new(block: Block) -> Self {
        Self {
            block,
            file: None,
            sizes: Sizes::default(),
            batch: 1,
            seq: 512,
            bytes: 256 * MIB,
            attention: Attention::Fused,
            pass: Pass::Infer,
            optimizer: Optimizer::Adamw,
            checkpoint: false,
            dtype: None,
            weights: None,
            kv_dtype: None,
            chunk: None,
        }
    }

    /// A block or a model that the benchmark can build.
    pub fn named(name: &str) -> Result<Self, Error> {
        let request = Self::named_for_estimates(name)?;
        request.validate_parts().map(|()| request)
    }

    pub fn named_for_estimates(name: &str) -> Result<Self, Error> {
        Block::from_str(name, true).map(Self::new).or_else(|_| Self::of_file(model::load(name)?))
    }

    /// The presets that the benchmark can build.
    #[cfg(test)]
    pub fn built_presets() -> impl Iterator<Item = &'static str> {
        model::PRESETS.iter().map(|(name, _)| *name).filter(|name| Self::named(name).is_ok())
    }

    pub fn of_file(file: ModelFile) -> Result<Self, Error> {
        validate::file(&file)?;
        let usual = Self::new(Block::Model);
        Ok(Self { seq: usual.seq.min(file.model.last_position), file: Some(Box::new(file)), ..usual })
    }

    /// The file's model, before any setting changes it. A block starts from one layer of GPT-2.
    pub fn own_model(&self) -> &Model {
        static BLOCK: LazyLock<Model> = LazyLock::new(model::block);
        self.file.as_ref().map_or(&BLOCK, |file| &file.model)
    }

    /// The model that is asked for.
    pub fn model(&self) -> Model {
        let causal = if self.serves() {
            Some(true)
        } else {
            self.sizes.causal.or(self.file.is_none().then_some(false))
        };
        let experts = self.sizes.experts.filter(|_| self.has_weights());
        let mut model = Sizes { causal, experts, ..self.sizes }.applied_to(self.own_model());
        for layer in model.layers.iter_mut().filter(|_| self.file.is_none() && self.attends()) {
            layer.mixer = layer.attention().map_or(layer.mixer, |plain| self.attention.mixer(plain));
        }
        model
    }

    pub fn dtype(&self) -> Dtype {
        self.dtype.unwrap_or_default()
    }

    /// How `weights`, or else the model's file, says that the matrices are stored.
    pub fn stated_storage(&self) -> Option<Storage> {
        self.weights.map(Storage::Format).or_else(|| self.file.as_ref()?.stored.clone())
    }

    /// The types of the matrices in the benchmark, if they have their own. Unless `dtype` is given, a model is served as it
    /// is published.
    pub fn storage(&self) -> Option<Storage> {
        let keeps_any = self.weights.is_some() || (self.serves() && self.dtype.is_none());
        let own = self
            .stated_storage()
            .filter(|stored| keeps_any || stored.is_quantised() || stored.format().is_none());
        let plain = || {
            (self.attends_to_cache() || self.model().experts().is_some())
                .then(|| Storage::Format(self.dtype().into()))
        };
        own.or_else(plain).filter(|_| self.has_weights() && self.pass != Pass::Train)
    }

    /// What was assumed about a model, for the user to know.
    pub fn notes(&self) -> &[String] {
        self.file.as_ref().map_or(&[], |file| &file.notes)
    }

    /// The workload's name in results.
    pub fn name(&self) -> String {
        self.file.as_ref().map_or_else(|| self.block.to_string(), |file| file.name.clone())
    }

    /// The longest sequence that a model takes.
    pub fn last_position(&self) -> Option<u64> {
        Some(self.file.as_ref()?.model.last_position)
    }

    pub fn is_decoder(&self) -> bool {
        self.file.as_ref().is_some_and(|file| file.model.is_decoder())
    }

    pub fn has_weights(&self) -> bool {
        matches!(self.block, Block::Ffn | Block::Layer | Block::Model)
    }

    pub fn attends(&self) -> bool {
        matches!(self.block, Block::Attention | Block::Layer | Block::Model)
    }

    /// Whether attention takes the ops of serving, as some of its designs do in any pass.
    fn attends_to_cache(&self) -> bool {
        self.serves() || (self.attends() && network::inference_only_part(&self.model()).is_some())
    }

    /// Whether the workload's shape has this axis.
    pub fn has(&self, axis: Axis) -> bool {
        match self.block {
            Block::Memory => axis == Axis::Bytes,
            Block::Gelu => matches!(axis, Axis::Batch | Axis::Seq | Axis::Ffn),
            Block::Ffn => matches!(axis, Axis::Batch | Axis::Seq | Axis::Hidden | Axis::Ffn),
            Block::Attention => matches!(axis, Axis::Batch | Axis::Seq | Axis::Hidden),
            Block::Layer | Block::Model => axis != Axis::Bytes,
        }
    }
}
