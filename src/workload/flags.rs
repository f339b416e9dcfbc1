//! The flags that describe a workload, to measure it or to estimate it.

use clap::Args;

use super::lengths::{Lengths, parse_batches, parse_length, parse_seqs};
use super::{Attention, Axis, Optimizer, Pass, Request, Sizes};
use crate::Error;
use crate::base::units::parse_size;
use crate::model::Format;

#[derive(Args, Default)]
#[command(next_help_heading = "Shape")]
pub struct Dimensions {
    /// Sequences in a step; `ceiling` takes a list such as 1,8,32 [default: 1]
    #[arg(long, value_name = "N", value_parser = parse_batches, allow_negative_numbers = true)]
    batch: Option<Lengths>,
    /// Tokens in a sequence, such as 512 or 32k; `ceiling` and `fit` take a list such as 128,512 [default: 512]
    #[arg(long, aliases = ["ctx", "context"], value_name = "N", value_parser = parse_seqs, allow_negative_numbers = true)]
    seq: Option<Lengths>,
    #[command(flatten)]
    pub sizes: Sizes,
    /// The size of `memory` [default: 256MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    bytes: Option<u64>,
    /// The kind of attention [default: fused]
    #[arg(long, value_enum)]
    pub attention: Option<Attention>,
    /// Let each token see only itself and earlier ones
    #[arg(long)]
    causal: bool,
    /// What a step does [default: infer]
    #[arg(long, value_enum)]
    pub pass: Option<Pass>,
    /// In training, save only each layer's input and compute the rest again
    #[arg(long)]
    pub checkpoint: bool,
    /// Tokens in a step of prefill, for which decoding keeps room too [default: 512]
    #[arg(long, value_name = "N", value_parser = parse_length, allow_negative_numbers = true)]
    pub chunk: Option<u64>,
}

/// The flags whose values and defaults differ between the benchmark and the estimates.
#[derive(Clone, Copy)]
pub struct Types {
    pub dtype: Option<Format>,
    pub weights: Option<Format>,
    pub kv_dtype: Option<Format>,
    pub optimizer: Option<Optimizer>,
}

impl Dimensions {
    pub fn batches(&self) -> &[u64] {
        self.batch.as_ref().map_or(&[], |lengths| &lengths.0)
    }

    pub fn seqs(&self) -> &[u64] {
        self.seq.as_ref().map_or(&[], |lengths| &lengths.0)
    }

    /// The length that was given for `axis`.
    pub fn given(&self, axis: Axis) -> Option<u64> {
        match axis {
            Axis::Batch => self.batches().first().copied(),
            Axis::Seq => self.seqs().first().copied(),
            Axis::Hidden => self.sizes.hidden,
            Axis::Ffn => self.sizes.ffn,
            Axis::Bytes => self.bytes,
            Axis::Layers => self.sizes.layers,
        }
    }

    /// Returns `base` with the settings that the flags override. If a flag has a list, its first value is used.
    pub fn applied_to(&self, base: Request, types: Types) -> Result<Request, Error> {
        let request = Request {
            sizes: Sizes { causal: self.causal.then_some(true), ..self.sizes },
            batch: self.given(Axis::Batch).unwrap_or(base.batch),
            seq: self.given(Axis::Seq).unwrap_or(base.seq),
            bytes: self.bytes.unwrap_or(base.bytes),
            attention: self.attention.unwrap_or(base.attention),
            pass: self.pass.unwrap_or(base.pass),
            optimizer: types.optimizer.unwrap_or(base.optimizer),
            checkpoint: self.checkpoint,
            dtype: types.dtype.and_then(Format::plain).or(base.dtype),
            weights: types.weights.or(base.weights),
            kv_dtype: types.kv_dtype,
            chunk: self.chunk,
            ..base
        };
        request.validate_mixer()?;
        if !request.serves() && (request.kv_dtype.is_some() || request.chunk.is_some()) {
            return Err(Error::input(
                "--kv-dtype and --chunk apply to serving",
                "add --pass decode or --pass prefill",
            ));
        }
        Ok(request)
    }

    /// Returns each flag that `request` has no use for, with the reason.
    pub fn unused(&self, request: &Request, types: Types) -> Vec<(&'static str, String)> {
        let (sizes, attends, has_weights) = (&self.sizes, request.attends(), request.has_weights());
        let model = request.model();
        let has_plain = model.attentions().next().is_some();
        let caches_tokens = model.layers.iter().any(|layer| layer.cache().values_per_token() > 0);
        let has_kv_heads = has_plain || request.attention == Attention::Delta;
        let lengths = Axis::all().map(|axis| (axis.flag(), self.given(axis).is_some(), request.has(axis)));
        let others = [
            ("heads", sizes.heads.is_some(), attends),
            ("kv-heads", sizes.kv_heads.is_some(), attends && has_kv_heads),
            ("activation", sizes.activation.is_some(), request.has(Axis::Ffn)),
            ("attention", self.attention.is_some(), attends),
            ("causal", self.causal, attends),
            ("window", sizes.window.is_some(), attends && has_plain),
            ("kv-dtype", types.kv_dtype.is_some(), !attends || caches_tokens),
            ("experts", sizes.experts.is_some(), has_weights),
            ("active-experts", sizes.active_experts.is_some(), has_weights),
            ("weights", types.weights.is_some(), has_weights),
            ("optimizer", types.optimizer.is_some(), has_weights && request.pass == Pass::Train),
        ];
        let reason = |flag| match flag {
            "optimizer" if has_weights => "has no effect unless the pass is train".into(),
            "window" | "kv-heads" | "kv-dtype" if attends => {
                format!("has no effect on {}", if caches_tokens { "latent attention" } else { "a DeltaNet" })
            }
            _ => format!("has no effect, as {} has no such setting", request.name()),
        };
        let unused = lengths.chain(others).filter(|&(_, is_given, is_used)| is_given && !is_used);
        unused.map(|(flag, ..)| (flag, reason(flag))).collect()
    }
}
