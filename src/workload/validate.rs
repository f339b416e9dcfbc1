//! Refuses a shape that cannot run, and suggests the nearest one that can.

use super::{Activation, Attention, Block, MAX_FUSED_HEAD, MAX_LAYERS, MAX_LENGTH, Pass, Workload};
use crate::Error;
use crate::model::Model;

impl Workload {
    /// Checks the shape. An error says how to correct it.
    pub(crate) fn validate(&self) -> Result<(), Error> {
        self.validate_structure()?;
        if self.checkpoint && self.pass != Pass::Train {
            return Err(Error::input("--checkpoint applies to training", "add --pass train"));
        }
        if let (Block::Model, Some(model)) = (self.block, &self.model) {
            self.validate_tokens(model)?;
        }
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

    /// Checks only what a graph needs in order to be built.
    pub(super) fn validate_structure(&self) -> Result<(), Error> {
        let lengths = [
            ("batch", self.batch),
            ("seq", self.seq),
            ("hidden", self.hidden),
            ("ffn", self.ffn),
            ("heads", self.heads),
            ("kv-heads", self.kv_head_count()),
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
        match self.block {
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
            Block::Attention | Block::Layer | Block::Model => self.validate_heads(),
            _ => Ok(()),
        }
    }

    fn validate_tokens(&self, model: &Model) -> Result<(), Error> {
        let (max_seq, reason) = model.max_seq();
        if self.seq > max_seq {
            let cause = format!("--seq {} takes {} past {reason}", self.seq, model.name);
            return Err(Error::input(cause, format_args!("try --seq {max_seq}")));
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
