//! Refuses a shape that cannot run, and suggests the nearest one that can.

use super::{Activation, Attention, Block, MAX_FUSED_HEAD, MAX_LAYERS, MAX_LENGTH, Pass, Workload};
use crate::Error;
use crate::model::{Model, PositionKind, Storage, Weights};
use crate::ops::route::MAX_EXPERTS;
use crate::status::word;
use crate::units::format_count;

impl Workload {
    /// Checks the shape. An error says how to correct it.
    pub(crate) fn validate(&self) -> Result<(), Error> {
        self.validate_structure()?;
        if self.checkpoint && self.pass != Pass::Train {
            return Err(Error::input("--checkpoint applies to training", "add --pass train"));
        }
        self.validate_weights()?;
        if let (Block::Model, Some(model)) = (self.block, &self.model) {
            self.validate_tokens(model)?;
        }
        self.validate_fused_head()
    }

    pub(crate) fn validate_fused_head(&self) -> Result<(), Error> {
        if self.attends() && self.attention == Attention::Fused && self.head_dim() > MAX_FUSED_HEAD {
            let Self { hidden, heads, .. } = *self;
            return Err(Error::input(
                format_args!(
                    "--hidden {hidden} with --heads {heads} gives heads {} wide, and fused attention \
                     takes up to {MAX_FUSED_HEAD}",
                    self.head_dim()
                ),
                format_args!("try --hidden {}, more heads, or --attention naive", heads * MAX_FUSED_HEAD),
            ));
        }
        Ok(())
    }

    /// Checks that the sizes make sense, whichever runtime has to run them.
    pub(crate) fn validate_sizes(&self) -> Result<(), Error> {
        let lengths = [
            ("batch", self.batch),
            ("seq", self.seq),
            ("hidden", self.hidden),
            ("ffn", self.ffn),
            ("heads", self.heads),
            ("kv-heads", self.kv_head_count()),
            ("chunk", self.chunk),
            ("window", self.window.unwrap_or(1)),
        ];
        for (flag, length) in lengths {
            if !(1..=MAX_LENGTH).contains(&length) {
                return Err(Error::input(
                    format_args!("--{flag} {length} is out of range"),
                    format_args!("give a whole number from 1 to {MAX_LENGTH}"),
                ));
            }
        }
        if !(1..=MAX_LAYERS).contains(&self.layers) {
            let fix = format!("give a whole number from 1 to {MAX_LAYERS}");
            return Err(Error::input(format_args!("--layers {} is out of range", self.layers), fix));
        }
        self.validate_experts()?;
        self.validate_serving()?;
        if self.attends() { self.validate_heads() } else { Ok(()) }
    }

    /// Checks only what a graph needs in order to be built.
    pub(super) fn validate_structure(&self) -> Result<(), Error> {
        if let Some(refusal) = self.model.as_ref().and_then(|model| model.refusal.clone()) {
            return Err(Error::Input(refusal));
        }
        self.validate_sizes()?;
        match self.block {
            _ if self.pass == Pass::Train && self.expert_count().is_some() => Err(Error::input(
                format_args!("{} is a mixture of experts, and training one is not modelled", self.name()),
                "use --pass infer, decode or prefill",
            )),
            Block::Memory if self.pass == Pass::Train => {
                Err(Error::input("`memory` has nothing to train", "leave --pass out"))
            }
            Block::Memory if self.bytes == 0 => {
                Err(Error::input("--bytes 0 holds nothing", "try --bytes 256MiB"))
            }
            Block::Gelu if self.activation == Activation::Swiglu => Err(Error::input(
                "--activation swiglu needs the matrices of an FFN",
                "measure the workload `ffn`, or use --activation gelu",
            )),
            Block::Model if self.model.is_none() => {
                Err(Error::input("the workload is a model, but has none", "make it with Workload::named"))
            }
            _ if self.needs_vec4_heads() => self.validate_vec4_heads(),
            _ => Ok(()),
        }
    }

    pub(crate) fn validate_tokens(&self, model: &Model) -> Result<(), Error> {
        let last = model.last_position();
        if self.seq > last {
            let cause = format!("--seq {} takes {} past its last position", self.seq, model.name);
            let may_scale =
                model.position_kind == PositionKind::Rotary && !model.scales_rotary && model.listed.is_none();
            let longer = if may_scale { ", or give a config whose rope_scaling extends it" } else { "" };
            return Err(Error::input(cause, format_args!("try --seq {last}{longer}")));
        }
        if self.batch * self.seq > MAX_LENGTH {
            let cause = format!("--batch {} with --seq {} is over {MAX_LENGTH} tokens", self.batch, self.seq);
            return Err(Error::input(cause, "make the shape smaller"));
        }
        Ok(())
    }

    fn validate_heads(&self) -> Result<(), Error> {
        let Self { hidden, heads, .. } = *self;
        let kv_heads = self.kv_head_count();
        if self.own_head_dim().is_none() && !hidden.is_multiple_of(heads) {
            let nearest_width = ((hidden + heads / 2) / heads).max(1) * heads;
            return Err(Error::input(
                format_args!("--hidden {hidden} cannot be split into {heads} heads"),
                format_args!("try --hidden {nearest_width}, or --heads {}", divisor_up_to(hidden, heads)),
            ));
        }
        if !heads.is_multiple_of(kv_heads) {
            return Err(Error::input(
                format_args!("--heads {heads} cannot be shared among {kv_heads} KV heads"),
                format_args!("try --kv-heads {}", divisor_up_to(heads, kv_heads)),
            ));
        }
        Ok(())
    }

    fn validate_vec4_heads(&self) -> Result<(), Error> {
        if self.attention == Attention::Naive {
            return Err(Error::input(
                "a KV cache and attention sinks need fused attention",
                "leave --attention out",
            ));
        }
        let (head, is_quantised) = (self.head_dim(), self.serves() && self.kv_dtype.dtype().is_quantised());
        let unit = if is_quantised { self.kv_dtype.dtype().row_align() } else { 4 };
        if !head.is_multiple_of(unit) {
            let needer =
                if self.serves() { format!("a cache in {}", word(&self.kv_dtype)) } else { self.name() };
            let fix = match self.own_head_dim() {
                _ if is_quantised && head.is_multiple_of(4) => "try --kv-dtype f16".into(),
                Some(_) => "change head_dim in a copy of the config".into(),
                None => format!("try --hidden {}", head.next_multiple_of(unit) * self.heads),
            };
            return Err(Error::input(
                format_args!("the heads are {head} wide, and {needer} needs a multiple of {unit}"),
                fix,
            ));
        }
        Ok(())
    }

    /// Whether attention ends in `combine`, which moves heads as whole vec4s.
    pub(super) fn needs_vec4_heads(&self) -> bool {
        self.serves() || self.model.as_ref().is_some_and(|model| model.sinks)
    }

    fn validate_serving(&self) -> Result<(), Error> {
        let is_encoder = self.model.as_ref().is_some_and(|model| model.classifier.is_some());
        let (cause, fix) = match self.serves() {
            true if is_encoder => ("is an encoder", "use --pass infer"),
            true if !self.attends() => ("has no attention", "measure `attention`, `layer` or a model"),
            _ => return Ok(()),
        };
        Err(Error::input(
            format_args!("{} {cause}, and so has no KV cache for --pass {}", self.name(), word(&self.pass)),
            fix,
        ))
    }

    fn validate_experts(&self) -> Result<(), Error> {
        let active = self.active_expert_count();
        let (cause, fix) = match self.expert_count() {
            None if self.has_weights() && self.active_experts.is_some() => {
                ("--active-experts needs experts to choose from".into(), "add --experts N".into())
            }
            Some(experts) if !(1..=MAX_EXPERTS).contains(&experts) => (
                format!("--experts {experts} is out of range"),
                format!("give a whole number from 1 to {MAX_EXPERTS}"),
            ),
            Some(experts) if !(1..=experts).contains(&active) => (
                format!("a token cannot go through {active} of {experts} experts"),
                format!("give --active-experts from 1 to {experts}"),
            ),
            _ => return Ok(()),
        };
        Err(Error::input(cause, fix))
    }

    fn validate_weights(&self) -> Result<(), Error> {
        let stored = self.model.as_ref().and_then(|model| model.stored.clone()).filter(Storage::is_quantised);
        let (asked, plain) = (self.weights.map(Storage::Mix).or(stored), Weights::from(self.dtype));
        let (cause, fix) = match asked.filter(|_| self.has_weights()) {
            Some(asked) if self.pass == Pass::Train && asked != Storage::Mix(plain) => (
                format!(
                    "training keeps the weights in --dtype, which is {}, and not in {}",
                    self.dtype,
                    asked.name()
                ),
                format!("use --pass infer or decode, or train with --weights {}", self.dtype),
            ),
            Some(Storage::Unmodelled(name)) => (
                format!("{} has weights quantised in {name}, which vramceil has no kernels for", self.name()),
                "choose another type, as in --weights q4_k_m or --weights f16".into(),
            ),
            _ => return Ok(()),
        };
        Err(Error::input(cause, fix))
    }

    /// Checks that the model which a GGUF header describes is the one whose tensors it lists.
    pub(super) fn validate_listed_params(&self) -> Result<(), Error> {
        let runnable = self.model.as_ref().filter(|model| model.refusal.is_none());
        let Some(listed) = runnable.and_then(|model| model.listed_params) else { return Ok(()) };
        let params = self.validate_structure().ok().map(|()| self.graph().params());
        if params.is_some_and(|params| params.abs_diff(listed) <= listed / 100) {
            return Ok(());
        }
        let implied = params.map_or("no model".into(), format_count);
        Err(Error::input(
            format_args!(
                "the header of {} does not match itself: it lists {} weights, and its sizes give {implied}",
                self.name(),
                format_count(listed)
            ),
            "download it again, or give the model's config.json",
        ))
    }
}

/// The largest divisor of `number` that is at most `limit`.
fn divisor_up_to(number: u64, limit: u64) -> u64 {
    let small = (1..=number.isqrt()).filter(|&divisor| number.is_multiple_of(divisor));
    small.flat_map(|divisor| [divisor, number / divisor]).filter(|&d| d <= limit).max().unwrap_or(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn heads_matter_to_attention_alone() {
        let ffn = Workload { hidden: 770, ..Workload::new(Block::Ffn) };
        assert!(ffn.validate().is_ok());
        let error = Workload { block: Block::Attention, ..ffn }.validate().unwrap_err();
        assert_eq!(
            error.to_string(),
            "--hidden 770 cannot be split into 12 heads\n  try --hidden 768, or --heads 11"
        );
    }
}
