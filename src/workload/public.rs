//! A request as the library shows it, with a value in every field.

use super::{Activation, Attention, Block, Optimizer, Pass, Request, Sizes};
use crate::Error;
use crate::compute::tensor::Dtype;
use crate::model::{Format, ModelFile};

/// Declares an enum of some of the variants of `Format`.
macro_rules! formats {
    ($(#[$about:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name { $($(#[$doc])* $variant,)* }

        impl $name {
            fn format(self) -> Format {
                match self { $(Self::$variant => Format::$variant,)* }
            }

            fn of(format: Format) -> Option<Self> {
                [$(Self::$variant),*].into_iter().find(|own| own.format() == format)
            }
        }
    };
}

formats! {
    /// How a model's matrices are stored: in one type, or in one of llama.cpp's mixes of block formats.
    Weights {
        /** 32 bits a weight */ F32,
        /** 16 bits a weight */ F16,
        /** 16 bits a weight, with the range of f32 */ Bf16,
        /** 8.5 bits a weight */ Q8_0,
        /** About 6.6 bits a weight */ Q6K,
        /** About 6 bits a weight */ Q5_1,
        /** About 5.7 bits a weight */ Q5KM,
        /** About 5.6 bits a weight */ Q5KS,
        /** About 5.6 bits a weight */ Q5_0,
        /** About 5.1 bits a weight */ Q4_1,
        /** About 4.9 bits a weight */ Q4KM,
        /** About 4.7 bits a weight */ Q4KS,
        /** About 4.6 bits a weight */ Q4_0,
        /** About 4.7 bits a weight */ Iq4Nl,
        /** About 4.4 bits a weight */ Iq4Xs,
        /** About 4.3 bits a weight */ Q3KL,
        /** About 4 bits a weight */ Q3KM,
        /** About 3.8 bits a weight */ Iq3M,
        /** About 3.7 bits a weight */ Iq3S,
        /** About 3.6 bits a weight */ Q3KS,
        /** About 3.5 bits a weight */ Iq3Xs,
        /** About 3.3 bits a weight */ Iq3Xxs,
        /** About 3.2 bits a weight */ Q2K,
        /** About 3 bits a weight */ Q2KS,
        /** About 2.9 bits a weight */ Iq2M,
        /** About 2.7 bits a weight */ Iq2S,
        /** About 2.6 bits a weight */ Iq2Xs,
        /** About 2.4 bits a weight */ Iq2Xxs,
        /** About 2.1 bits a weight */ Iq1M,
        /** About 2 bits a weight */ Iq1S,
        /** 4.5 bits a weight in the layers, and 16 in the embeddings and the head */ Nvfp4,
        /** 4.25 bits a weight in experts, and 8.5 in the other matrices */ Mxfp4Moe,
    }
}

formats! {
    /// How a KV cache is stored.
    KvDtype {
        /** 32 bits a value */ F32,
        /** 16 bits a value, on any adapter */ F16,
        /** 16 bits a value, with the range of f32 */ Bf16,
        /** 8.5 bits a value */ Q8_0,
        /** 4.5 bits a value */ Q4_0,
    }
}

/// A block or a model at one shape. Each block ignores the fields that it has no use for.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Workload {
    /// What is computed.
    pub block: Block,
    /// Sequences in a step.
    pub batch: u64,
    /// Tokens in a sequence.
    pub seq: u64,
    /// The model's width.
    pub hidden: u64,
    /// The FFN's inner width.
    pub ffn: u64,
    /// Query heads, which must divide `hidden`.
    pub heads: u64,
    /// Key and value heads, which must divide `heads`. `None` is one for each query head.
    pub kv_heads: Option<u64>,
    /// The activation of the `gelu` block, and of the FFN in the other workloads.
    pub activation: Activation,
    /// The kind of attention. Only a block can be given another design.
    pub attention: Attention,
    /// Whether each token sees only itself and earlier ones.
    pub causal: bool,
    /// The size of the `memory` block.
    pub bytes: u64,
    /// The number of layers in the `layer` block or in a model.
    pub layers: u64,
    /// How the tensors are stored.
    pub dtype: Dtype,
    /// Inference or training.
    pub pass: Pass,
    /// The optimizer, in training.
    pub optimizer: Optimizer,
    /// Whether training saves only each layer's input, and computes the rest again.
    pub checkpoint: bool,
    /// How the matrices are stored in inference. With `None`, a quantised model keeps its own types. So does any
    /// model in decoding and prefill, unless `dtype` is not f32. In every other case they are in `dtype`.
    pub weights: Option<Weights>,
    /// How the cache is stored, in decoding and prefill.
    pub kv_dtype: KvDtype,
    /// The most tokens in a step of prefill. Decoding keeps room for them too.
    pub chunk: u64,
    /// A token sees only those that are fewer than this many positions away. `None` keeps a model's own windows.
    pub window: Option<u64>,
    /// How many FFNs a router chooses from.
    pub experts: Option<u64>,
    /// How many of the experts each token goes through. `None` is two.
    pub active_experts: Option<u64>,
    pub(crate) file: Option<Box<ModelFile>>,
}

impl Workload {
    /// The block at BERT-base's widths, on one sequence of 512 tokens.
    pub fn new(block: Block) -> Self {
        Self::of(Request::new(block))
    }

    /// A block by its name, or a model: a preset such as `bert-base`, the path of a `config.json`, of its
    /// folder or of a `.gguf` file, or a hub id, whose config is downloaded unless the Hugging Face cache has it.
    pub fn named(name: &str) -> Result<Self, Error> {
        Request::named(name).map(Self::of)
    }

    /// The useful floating-point operations of a step, which are those of its matmuls and its attention.
    /// Training counts three times the forward pass, and does not count recomputation. This is `None` for a
    /// workload that is rated by its bytes, as decoding is, and for a shape that cannot be built, such as one whose heads do
    /// not divide its width.
    pub fn flops(&self) -> Option<u128> {
        self.request().flops()
    }

    /// The bytes that a step reads and writes, for the workloads that are rated by them. For decoding, those are
    /// the bytes of weights and cache that it must read.
    pub fn moved_bytes(&self) -> Option<u64> {
        self.request().moved_bytes()
    }

    pub(crate) fn of(request: Request) -> Self {
        let model = request.model();
        // The field `dtype` cannot say that f32 was given, so the field `weights` does.
        let is_served_in_f32 = request.serves() && request.dtype == Some(Dtype::F32);
        let weights = request.weights.or_else(|| request.storage()?.format().filter(|_| is_served_in_f32));
        Self {
            block: request.block,
            batch: request.batch,
            seq: request.seq,
            hidden: model.hidden,
            ffn: model.ffn().width,
            heads: model.heads(),
            kv_heads: Some(model.kv_heads()).filter(|&kv_heads| kv_heads != model.heads()),
            activation: Activation::of(model.ffn()).unwrap_or(Activation::Gelu),
            attention: request.attention,
            causal: model.is_causal(),
            bytes: request.bytes,
            layers: model.depth(),
            dtype: request.dtype(),
            pass: request.pass,
            optimizer: request.optimizer,
            checkpoint: request.checkpoint,
            weights: weights.and_then(Weights::of),
            kv_dtype: request.kv_dtype.and_then(KvDtype::of).unwrap_or(KvDtype::F16),
            chunk: request.chunk(),
            window: request.sizes.window,
            experts: model.experts().map(|experts| experts.count),
            active_experts: model.experts().map(|experts| experts.active),
            file: request.file,
        }
    }

    pub(crate) fn request(&self) -> Request {
        let Self {
            block, batch, seq, bytes, attention, pass, optimizer, checkpoint, window, experts, ..
        } = *self;
        let sizes = Sizes {
            hidden: Some(self.hidden),
            ffn: Some(self.ffn),
            heads: Some(self.heads),
            kv_heads: self.kv_heads.or(Some(self.heads)),
            layers: Some(self.layers),
            activation: Some(self.activation),
            active_experts: self.active_experts.or(experts.map(|count| count.min(2))),
            causal: Some(self.causal),
            is_dense: experts.is_none(),
            window,
            experts,
        };
        Request {
            file: self.file.clone(),
            dtype: Some(self.dtype).filter(|&dtype| dtype != Dtype::F32),
            weights: self.weights.map(Weights::format),
            kv_dtype: Some(self.kv_dtype.format()),
            chunk: Some(self.chunk),
            ..Request {
                sizes,
                batch,
                seq,
                bytes,
                attention,
                pass,
                optimizer,
                checkpoint,
                ..Request::new(block)
            }
        }
    }
}
