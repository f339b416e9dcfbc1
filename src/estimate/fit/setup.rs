//! A workload in one runtime, and the memory that a step of it takes.

use indexmap::IndexMap;

use super::runtime::{OwnOptions, Rules, Setting};
use super::{Card, Runtime};
use crate::Error;
use crate::compute::graph::ROLE_NAMES;
use crate::compute::plan::PlanLimits;
use crate::compute::tensor::{Dtype, Role};
use crate::model::{Family, Format, MAX_COUNT, Model, ModelFile, Positions, Storage, Weight};
use crate::workload::{Attention, MAX_LENGTH, Optimizer, Pass, Request};

#[derive(Clone, Debug)]
pub struct Setup {
    pub workload: Request,
    pub runtime: Runtime,
    pub options: OwnOptions,
    pub gpus: u64,
    /// Whether gradients are accumulated. In PyTorch, they then stay alive from one step to the next.
    pub accumulates: bool,
    /// How many steps make up the run's batch already. Advice that splits the batch multiplies them.
    pub own_steps: u64,
    /// A llama-server that is given no number of slots has several, which share one context.
    pub is_batch_given: bool,
    /// The card and its size if they are known, its limits on buffers, and any `--shard-size`.
    pub card: Option<&'static Card>,
    pub card_bytes: Option<u64>,
    pub limits: PlanLimits,
    pub shard_bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub params: u64,
    pub peak_bytes: u64,
    /// The bytes of each role at the peak, in the order of `Role`.
    pub by_role: [u64; 6],
    pub moment: &'static str,
    /// The bytes that the runtime is known to take besides the tensors.
    pub waste_bytes: u64,
    /// What stays in the host's RAM, if the runtime keeps part of the model there.
    pub host_bytes: Option<u64>,
}

impl Estimate {
    pub fn new(params: u64, by_role: [u64; 6], moment: &'static str) -> Self {
        let peak_bytes = by_role.into_iter().fold(0, u64::saturating_add);
        Self { params, peak_bytes, by_role, moment, waste_bytes: 0, host_bytes: None }
    }

    pub fn of_roles(params: u64, roles: &[(Role, f64)], moment: &'static str) -> Self {
        let mut by_role = [0; 6];
        roles.iter().for_each(|&(role, bytes)| by_role[role as usize] = bytes as u64);
        Self::new(params, by_role, moment)
    }

    pub fn breakdown(&self) -> IndexMap<String, u64> {
        ROLE_NAMES.map(|name| name.to_lowercase().replace(' ', "_")).into_iter().zip(self.by_role).collect()
    }

    pub fn of_server(weights: &[Weight], [stored, cache, activations]: [f64; 3]) -> Self {
        let roles = [(Role::Weight, stored), (Role::KvCache, cache), (Role::Activation, activations)];
        Self::of_roles(weights.iter().map(Weight::count).sum::<f64>() as u64, &roles, "with the cache full")
    }
}

impl Setup {
    /// Returns the setup with which `runtime` is usually started.
    pub fn new(runtime: Runtime, mut workload: Request) -> Self {
        runtime.rules().start(&mut workload);
        Self {
            workload,
            runtime,
            options: OwnOptions::default(),
            gpus: 1,
            accumulates: false,
            own_steps: 1,
            is_batch_given: false,
            card: None,
            card_bytes: None,
            limits: PlanLimits::LARGEST,
            shard_bytes: None,
        }
    }

    pub fn rules(&self) -> &'static dyn Rules {
        self.runtime.rules()
    }

    pub fn file(&self) -> Option<&ModelFile> {
        self.workload.file.as_deref()
    }

    pub fn family(&self) -> Option<&'static Family> {
        self.file()?.family()
    }

    pub fn trains(&self) -> bool {
        self.workload.pass == Pass::Train
    }

    pub fn dtype(&self) -> Dtype {
        self.workload.dtype.or_else(|| self.rules().usual_dtype(self)).unwrap_or_default()
    }

    /// The 16-bit type that the model is published in, or else bf16.
    pub fn half(&self) -> Dtype {
        self.file()
            .and_then(|file| file.published_dtype)
            .filter(|dtype| dtype.is_16_bit())
            .unwrap_or(Dtype::Bf16)
    }

    /// How the flags, or else the model's file, say that the matrices are stored. MXFP4 is unpacked to be trained.
    fn storage(&self) -> Option<Storage> {
        let is_unpacked = |stored: &Storage| {
            *stored == Storage::Format(Format::Mxfp4) && self.trains() && self.workload.weights.is_none()
        };
        self.workload.stated_storage().filter(|stored| !is_unpacked(stored))
    }

    /// The method of quantisation.
    pub fn method(&self) -> Option<Format> {
        self.storage()?.format().filter(|format| format.is_method())
    }

    /// The type of most of the weights.
    pub fn weights_name(&self) -> String {
        self.storage()
            .filter(Storage::is_quantised)
            .map_or(self.dtype().to_string(), |storage| storage.name())
    }

    /// Whether the sequence is past the model's last position, in a runtime that allows that.
    pub fn is_stretched(&self) -> bool {
        let has_rope = self.workload.own_model().embedding.positions == Positions::Rotary;
        self.rules().stretches_rope()
            && has_rope
            && self.workload.last_position().is_some_and(|last| self.workload.seq > last)
    }

    /// The longest sequence that the model takes.
    pub fn max_seq(&self) -> u64 {
        if self.is_stretched() {
            MAX_COUNT.max(self.workload.seq)
        } else {
            self.workload.last_position().unwrap_or(MAX_LENGTH)
        }
    }

    pub fn resized(&self, batch: u64, seq: u64) -> Self {
        let mut setup = self.clone();
        (setup.workload.batch, setup.workload.seq) = (batch, seq);
        setup.options.pytorch.prompt = self.options.pytorch.prompt.map(|prompt| prompt.min(seq));
        setup
    }

    /// Returns why this size has no estimate, if it has none. That does not mean that it needs too much
    /// memory.
    pub fn limit_at(&self, batch: u64, seq: u64) -> Option<String> {
        if batch.saturating_mul(seq) > MAX_LENGTH {
            return Some(format!("this shape is past vramceil's limit of {MAX_LENGTH} tokens"));
        }
        let setup = self.resized(batch, seq);
        let within_the_model = if seq > self.max_seq() { setup.workload.validate_tokens() } else { Ok(()) };
        Some(within_the_model.and_then(|()| setup.estimate()).err()?.cause().into())
    }

    /// Describes each setting in a few words.
    pub fn settings(&self) -> Vec<String> {
        let (workload, model) = (&self.workload, self.workload.model());
        let pass = match workload.pass {
            Pass::Train if self.runtime == Runtime::Pytorch => {
                format!("training with {}", self.options.pytorch.optimizer_name(workload.optimizer))
            }
            Pass::Train => format!(
                "training with {}",
                if workload.optimizer == Optimizer::Sgd { "SGD" } else { "AdamW" }
            ),
            Pass::Infer => "inference".into(),
            _ if self.rules().is_server() => "serving".into(),
            _ if self.runtime == Runtime::Pytorch => "generating".into(),
            Pass::Decode => "decoding".into(),
            Pass::Prefill => "prefill".into(),
        };
        let first = [pass, format!("batch {}", workload.batch), format!("{} tokens", workload.seq)];
        let last = [
            workload.sizes.window.map(|window| format!("a window of {window}")),
            model.experts().map(|experts| format!("{} experts", experts.count)),
            workload.attends().then(|| format!("{} attention", workload.attention)),
            workload.checkpoint.then(|| "checkpointing".into()),
            (self.gpus > 1).then(|| format!("on each of {} cards", self.gpus)),
        ];
        first.into_iter().chain(self.rules().describe(self).into_iter().chain(last).flatten()).collect()
    }

    /// What changes the size of this run and is not counted, as in `ModelFile::uncounted`.
    pub fn uncounted(&self) -> Option<String> {
        let file = self.file().filter(|_| self.runtime != Runtime::Wgpu)?;
        file.uncounted.clone().or_else(|| self.rules().uncounted(self, file))
    }

    pub fn estimate(&self) -> Result<Estimate, Error> {
        self.check_flags()?;
        if let Some(part) = self.uncounted() {
            let cause = format!("{} {part}, which is not counted", self.workload.name());
            return Err(Error::input(cause, "`vramceil fit` gives what is known of it"));
        }
        self.rules().estimate(self, &self.workload.model())
    }

    /// Refuses a setting that the runtime does not have.
    pub(super) fn check_flags(&self) -> Result<(), Error> {
        let (workload, kv_dtype) = (&self.workload, self.workload.kv_dtype);
        let is_benchmarked = |format: Format| self.runtime == Runtime::Wgpu && format.has_kernels();
        let settings = [
            (
                Setting::Method,
                workload.weights.is_some_and(|format| format.is_method() && !is_benchmarked(format)),
            ),
            (Setting::Gpus, self.gpus > 1),
            (Setting::Fp8Cache, kv_dtype == Some(Format::Fp8)),
            (Setting::BlockCache, kv_dtype.is_some_and(Format::is_mix)),
            (Setting::Chunk, workload.chunk.is_some()),
            (Setting::NaiveAttention, workload.attention == Attention::Naive),
            (Setting::Shards, self.shard_bytes.is_some()),
        ];
        if self.gpus > 1 && self.card.is_some_and(Card::is_mac) {
            return Err(Error::input("a Mac has one GPU", "leave --gpus out"));
        }
        for other in Runtime::all().filter(|&other| other != self.runtime) {
            if let Some(flag) = other.rules().own_flag(&self.options) {
                return Err(belongs_to(&[other], flag));
            }
        }
        if let Some((setting, _)) = settings
            .iter()
            .find(|(setting, is_given)| *is_given && !self.rules().settings().contains(setting))
        {
            let owners =
                Vec::from_iter(Runtime::all().filter(|other| other.rules().settings().contains(setting)));
            return Err(belongs_to(&owners, &setting.to_string()));
        }
        Ok(())
    }

    /// Checks what every runtime but the benchmark needs: a whole model, of sizes that make sense.
    pub(super) fn checked_file(&self, model: &Model) -> Result<&ModelFile, Error> {
        let (name, runtime) = (self.workload.name(), self.runtime.title());
        let Some(file) = self.file() else {
            let cause = format!("{name} is a block, and {runtime}'s memory is estimated for whole models");
            return Err(Error::input(cause, "add --runtime wgpu, or name a model such as bert-base"));
        };
        if self.rules().is_server() && !model.is_decoder() {
            return Err(Error::input(
                format_args!("{name} is an encoder, and {runtime}'s memory is estimated for decoders"),
                "use --runtime pytorch",
            ));
        }
        if self.trains() && file.is_for_llama_cpp() && self.workload.weights.is_none() {
            return Err(Error::input(
                format_args!("{name} is named as a GGUF file, which is not trained"),
                "name its preset, its hub id or its config.json",
            ));
        }
        self.workload.validate_sizes(model)?;
        if file.listed.is_some() && *model != file.model {
            let cause = format!("{name} is a GGUF file, which has its own sizes");
            return Err(Error::input(cause, "to change them, give its config.json"));
        }
        if self.rules().is_server() && !self.workload.serves() {
            return Err(Error::input(
                format_args!("{runtime} only serves"),
                "use --pass decode, or --runtime pytorch",
            ));
        }
        Ok(file)
    }

    /// Refuses quantised weights, unless they are quantised by a method that this runtime has.
    pub(super) fn check_weights(&self) -> Result<(), Error> {
        if self.method() == Some(Format::Mxfp4) && self.workload.own_model().experts().is_none() {
            let cause = format!("mxfp4 quantises only experts, and {} has none", self.workload.name());
            return Err(Error::input(cause, "choose another type, as in --weights awq"));
        }
        let has_method = self.method().is_some() && self.rules().settings().contains(&Setting::Method);
        let Some(storage) = self.storage().filter(|storage| storage.is_quantised() && !has_method) else {
            return Ok(());
        };
        Err(self.refusal_of(
            &storage,
            match self.is_gguf(&storage) {
                true => "use --runtime llama.cpp",
                false => "choose the nearest type, as in --weights awq, --weights fp8 or --weights bf16",
            },
        ))
    }

    /// Whether weights that are stored in this way are those of a GGUF file.
    pub(super) fn is_gguf(&self, storage: &Storage) -> bool {
        storage
            .format()
            .map_or(self.file().is_some_and(|file| file.listed.is_some()), |format| !format.is_method())
    }

    pub(super) fn refusal_of(&self, storage: &Storage, fix: &str) -> Error {
        Error::input(
            format_args!(
                "{}'s memory is not estimated for weights in {}",
                self.runtime.title(),
                storage.name()
            ),
            fix,
        )
    }
}

fn belongs_to(owners: &[Runtime], flag: &str) -> Error {
    let titles = Vec::from_iter(owners.iter().map(|runtime| runtime.title())).join(if owners.len() > 2 {
        ", "
    } else {
        " or "
    });
    Error::input(
        format_args!("{flag} is for {titles}"),
        format_args!("leave it out, or use --runtime {}", owners[0].name()),
    )
}
