//! Refuses a shape that cannot run, and suggests the nearest one that can.

use super::heads;
use super::network::{inference_only_part, missing_part};
use super::{Activation, Block, MAX_LAYERS, MAX_LENGTH, Pass, Request};
use crate::Error;
use crate::base::units::format_count;
use crate::compute::ops::route::MAX_EXPERTS;
use crate::model::{Experts, Model, ModelFile, Positions, Storage, Weight, not_modelled};

/// Checks what no setting can mend.
pub(super) fn file(file: &ModelFile) -> Result<(), Error> {
    let ModelFile { name, model, .. } = file;
    if model.last_position == 0 {
        return Err(Error::input(
            format_args!("{name} has no position for a token"),
            "raise max_position_embeddings",
        ));
    }
    if Activation::of(model.ffn()).is_none() {
        let cause = format!("{name} has silu without a gate, which is not modelled");
        return Err(Error::input(cause, "put gelu in a copy of the config; it takes the same memory"));
    }
    // What the benchmark builds from a GGUF header must be the model whose tensors it lists.
    let Some(listed) = file.listed.as_ref().filter(|_| missing_part(file).is_none()) else { return Ok(()) };
    // A file may keep the keys' and values' matrices of a layer that shares a cache.
    let is_unused = |weight: &Weight| {
        let attention = weight.layer.and_then(|layer| model.layers[layer as usize].attention());
        matches!(weight.module, "k" | "v") && attention.is_some_and(|own| own.shares_cache)
    };
    let listed = listed.iter().filter(|weight| !is_unused(weight)).map(Weight::count).sum::<f64>() as u64;
    let implied = model.weights().iter().map(Weight::count).sum::<f64>() as u64;
    if implied.abs_diff(listed) <= listed / 100 {
        return Ok(());
    }
    let [listed, implied] = [listed, implied].map(format_count);
    Err(Error::input(
        format_args!(
            "the header of {name} does not match itself: it lists {listed} weights, and its sizes give {implied}"
        ),
        "download it again, or give the model's config.json",
    ))
}

fn validate_groups(&Experts { count, active, router, .. }: &Experts) -> Result<(), Error> {
    let (groups, kept) = (router.groups, router.kept_groups);
    if count.is_multiple_of(groups) && kept <= groups && active <= count / groups * kept {
        return Ok(());
    }
    Err(Error::input(
        format_args!(
            "a router that keeps {kept} of {groups} equal groups cannot choose {active} of {count} experts"
        ),
        "change --experts or --active-experts, or n_group and topk_group in a copy of the config",
    ))
}

impl Request {
    /// Checks that the benchmark can run the shape. An error says how to correct it.
    pub fn validate(&self) -> Result<(), Error> {
        self.validate_structure()?;
        if self.checkpoint && self.pass != Pass::Train {
            return Err(Error::input("--checkpoint applies to training", "add --pass train"));
        }
        self.validate_weights()?;
        self.validate_tokens()?;
        self.validate_head_limit()
    }

    pub(super) fn validate_mixer(&self) -> Result<(), Error> {
        match self.file.is_some() && self.attention.is_a_mixer() {
            true => Err(Error::input(
                format_args!(
                    "--attention {} is for blocks, and {} has its own design",
                    self.attention,
                    self.name()
                ),
                "leave --attention out, or measure `attention` or `layer`",
            )),
            false => Ok(()),
        }
    }

    /// Checks that the sizes make sense, whichever runtime has to run them.
    pub fn validate_sizes(&self, model: &Model) -> Result<(), Error> {
        let lengths = [
            ("batch", self.batch, MAX_LENGTH),
            ("seq", self.seq, MAX_LENGTH),
            ("hidden", model.hidden, MAX_LENGTH),
            ("ffn", model.ffn().width, MAX_LENGTH),
            ("heads", model.heads(), MAX_LENGTH),
            ("kv-heads", model.kv_heads(), MAX_LENGTH),
            ("chunk", self.chunk(), MAX_LENGTH),
            ("window", self.sizes.window.unwrap_or(1), MAX_LENGTH),
            ("layers", self.sizes.layers.unwrap_or(model.depth()), MAX_LAYERS),
            ("experts", model.experts().map_or(1, |experts| experts.count), MAX_LENGTH),
        ];
        if let Some((flag, length, most)) =
            lengths.into_iter().find(|(_, length, most)| !(1..=*most).contains(length))
        {
            let cause = format!("--{flag} {length} is out of range");
            return Err(Error::input(cause, format_args!("give a whole number from 1 to {most}")));
        }
        self.validate_experts(model)?;
        self.validate_serving(model)?;
        if self.attends() { heads::validate_counts(model, self.file.is_some()) } else { Ok(()) }
    }

    /// Checks that the graph's builder has every part of the model.
    pub fn validate_parts(&self) -> Result<(), Error> {
        let Some(part) = self.file.as_deref().and_then(missing_part) else { return Ok(()) };
        let refusal = not_modelled(&self.name(), part);
        let fix =
            format!("`vramceil fit` may still estimate its memory in other runtimes\n  {}", refusal.fix());
        Err(Error::input(refusal.cause(), fix))
    }

    /// Checks only what a graph needs in order to be built.
    pub(super) fn validate_structure(&self) -> Result<(), Error> {
        let model = self.model();
        self.validate_parts()?;
        self.validate_mixer()?;
        self.validate_sizes(&model)?;
        if let Some(part) = inference_only_part(&model).filter(|_| self.pass == Pass::Train && self.attends())
        {
            let cause = format!("{} {part}, which vramceil cannot train", self.name());
            return Err(Error::input(cause, "use --pass infer, decode or prefill"));
        }
        match self.block {
            _ if model.experts().is_some_and(|experts| experts.count > MAX_EXPERTS) => Err(Error::input(
                "--experts is out of range",
                format_args!("give a whole number from 1 to {MAX_EXPERTS}"),
            )),
            _ if self.pass == Pass::Train && model.experts().is_some() => Err(Error::input(
                format_args!("{} is a mixture of experts, and training one is not modelled", self.name()),
                "use --pass infer, decode or prefill",
            )),
            Block::Memory if self.pass == Pass::Train => {
                Err(Error::input("`memory` has nothing to train", "leave --pass out"))
            }
            Block::Memory if self.bytes == 0 => {
                Err(Error::input("--bytes 0 holds nothing", "try --bytes 256MiB"))
            }
            Block::Gelu if model.ffn().is_gated => Err(Error::input(
                "--activation swiglu needs the matrices of an FFN",
                "measure the workload `ffn`, or use --activation gelu",
            )),
            Block::Model if self.file.is_none() => {
                Err(Error::input("the workload is a model, but has none", "make it with Workload::named"))
            }
            _ if self.needs_vec4_heads() => self.validate_vec4_heads(&model),
            _ => Ok(()),
        }
    }

    pub fn validate_tokens(&self) -> Result<(), Error> {
        let Some(file) = &self.file else { return Ok(()) };
        let last = file.model.last_position;
        if self.seq > last {
            let cause = format!("--seq {} takes {} past its last position", self.seq, file.name);
            let may_scale =
                file.model.embedding.positions == Positions::Rotary && !file.scales_rotary && !file.is_gguf();
            let longer = if may_scale { ", or give a config whose rope_scaling extends it" } else { "" };
            return Err(Error::input(cause, format_args!("try --seq {last}{longer}")));
        }
        if self.batch * self.seq > MAX_LENGTH {
            let cause = format!("--batch {} with --seq {} is over {MAX_LENGTH} tokens", self.batch, self.seq);
            return Err(Error::input(cause, "make the shape smaller"));
        }
        Ok(())
    }

    fn validate_serving(&self, model: &Model) -> Result<(), Error> {
        let (cause, fix) = match self.serves() {
            true if !model.is_decoder() => ("is an encoder", "use --pass infer"),
            true if !self.attends() => ("has no attention", "measure `attention`, `layer` or a model"),
            _ => return Ok(()),
        };
        Err(Error::input(
            format_args!("{} {cause}, and so has no KV cache for --pass {}", self.name(), self.pass),
            fix,
        ))
    }

    fn validate_experts(&self, model: &Model) -> Result<(), Error> {
        match model.experts().map(|experts| (experts.active, experts.count)) {
            None if self.has_weights() && self.sizes.active_experts.is_some() => {
                Err(Error::input("--active-experts needs experts to choose from", "add --experts N"))
            }
            Some((active, count)) if !(1..=count).contains(&active) => Err(Error::input(
                format_args!("a token cannot go through {active} of {count} experts"),
                format_args!("give --active-experts from 1 to {count}"),
            )),
            _ => model.experts().map_or(Ok(()), validate_groups),
        }
    }

    fn validate_weights(&self) -> Result<(), Error> {
        let stated = self.stated_storage().filter(|stored| self.weights.is_some() || stored.is_quantised());
        let (dtype, name) = (self.dtype(), self.name());
        match stated.filter(|_| self.has_weights()) {
            Some(stated) if self.pass == Pass::Train && stated != Storage::Format(dtype.into()) => {
                Err(Error::input(
                    format_args!(
                        "training keeps the weights in --dtype, which is {dtype}, and not in {}",
                        stated.name()
                    ),
                    format_args!("use --pass infer or decode, or train with --weights {dtype}"),
                ))
            }
            Some(stated) if !stated.has_kernels() => Err(Error::input(
                format_args!(
                    "{name} has weights quantised in {}, which vramceil has no kernels for",
                    stated.name()
                ),
                "choose another type, as in --weights q4_k_m or --weights f16",
            )),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::workload::{Block, Workload};

    #[test]
    fn heads_matter_to_attention_alone() {
        let ffn = Workload { hidden: 770, ..Workload::new(Block::Ffn) };
        assert!(ffn.request().validate().is_ok());
        let error = Workload { block: Block::Attention, ..ffn }.request().validate().unwrap_err();
        assert_eq!(
            error.to_string(),
            "--hidden 770 cannot be split into 12 heads\n  try --hidden 768, or --heads 11"
        );
    }
}
