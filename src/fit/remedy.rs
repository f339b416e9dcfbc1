//! The changes that save memory, and what each runtime calls them.

use super::Runtime::{LlamaCpp, Pytorch, Tensorflow, Vllm, Wgpu};
use super::{Adamw, LoraTargets, Quantisation, Setup};
use crate::model::Weights;
use crate::status::word;
use crate::tensor::Dtype;
use crate::workload::{Attention, KvDtype, Optimizer};

/// Shorter sequences are advised in multiples of this.
pub const SEQ_STEP: u64 = 16;
const LORA_RANK: u64 = 8;
/// Each of these lists starts with what saves most.
const MIXES: [Weights; 5] = [Weights::Q4_0, Weights::Q4KM, Weights::Q5KM, Weights::Q6K, Weights::Q8_0];
const CACHES: [KvDtype; 2] = [KvDtype::Q4_0, KvDtype::Q8_0];
const CARDS: [u64; 3] = [8, 4, 2];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Remedy {
    FusedAttention,
    FusedAdamw,
    Checkpoint,
    SmallerBatch,
    Amp,
    ShorterSeq,
    HalfPrecision,
    Lora,
    QuantisedCache,
    QuantisedWeights,
    EightBitAdamw,
    CpuMoe,
    FewerGpuLayers,
    MoreCards,
}

impl Remedy {
    /// Changes that leave the results and most of the speed as they were cost less than this, even all together.
    pub const HARMLESS: u32 = 11;

    /// How much the change disturbs the work.
    pub fn cost(self) -> u32 {
        match self {
            Self::FusedAttention | Self::FusedAdamw | Self::Checkpoint | Self::SmallerBatch => {
                self as u32 + 1
            }
            // These cost more than any two changes that keep the work on the card.
            Self::CpuMoe | Self::FewerGpuLayers => self as u32 + 3 * Self::HARMLESS,
            _ => self as u32 - Self::Amp as u32 + Self::HARMLESS,
        }
    }

    /// Whether the change quantises something, or moves it off the card.
    pub fn is_drastic(self) -> bool {
        self.cost() >= Self::QuantisedCache.cost()
    }

    /// Returns the remedies that apply to `setup` and that it does not use yet.
    pub fn open_to(setup: &Setup) -> Vec<Self> {
        let (workload, runtime) = (&setup.workload, setup.runtime);
        let is_f32 = !workload.dtype.rounds() && !matches!(runtime, Tensorflow | LlamaCpp);
        let trains_in_pytorch = setup.trains() && runtime == Pytorch;
        let has_moments = trains_in_pytorch && workload.optimizer == Optimizer::Adamw;
        let peak_bytes = |setup: &Setup| setup.estimate().map_or(u64::MAX, |estimate| estimate.peak_bytes);
        // Some changes are valid only beside another.
        let enabled = Setup { lora: setup.lora.or(trains_in_pytorch.then_some(LORA_RANK)), ..setup.clone() };
        let saves = |change| peak_bytes(&changed(&enabled, &[change])) < peak_bytes(&enabled);
        let changes = [
            (
                Self::FusedAttention,
                workload.attends() && workload.attention == Attention::Naive && runtime != Tensorflow,
            ),
            (Self::FusedAdamw, has_moments && setup.adamw == Adamw::Plain),
            (Self::Checkpoint, setup.trains() && !workload.checkpoint && setup.can_checkpoint()),
            (Self::SmallerBatch, workload.batch > 1),
            (Self::Amp, trains_in_pytorch && is_f32 && !setup.amp),
            (Self::ShorterSeq, workload.seq > SEQ_STEP),
            (Self::HalfPrecision, is_f32),
            (Self::Lora, trains_in_pytorch && setup.lora.is_none()),
            (Self::QuantisedCache, workload.serves() && saves(Self::QuantisedCache)),
            (
                Self::QuantisedWeights,
                (runtime != Wgpu || workload.storage().is_some()) && saves(Self::QuantisedWeights),
            ),
            (Self::EightBitAdamw, has_moments && setup.adamw != Adamw::EightBit),
            (Self::CpuMoe, runtime == LlamaCpp && saves(Self::CpuMoe)),
            (Self::FewerGpuLayers, runtime == LlamaCpp && setup.gpu_layers != Some(0)),
            (Self::MoreCards, setup.gpus < CARDS[0] && matches!(runtime, Pytorch | LlamaCpp | Vllm)),
        ];
        changes.into_iter().filter_map(|(change, is_open)| is_open.then_some(change)).collect()
    }

    /// Whether the two changes are alternatives, of which the second saves more.
    pub fn gives_way_to(self, other: Self) -> bool {
        matches!((self, other), (Self::Amp, Self::HalfPrecision) | (Self::FusedAdamw, Self::EightBitAdamw))
    }

    /// How many milder forms the change has. The batch and the length are searched apart.
    pub fn milder_forms(self, setup: &Setup) -> u64 {
        let forms = match (self, setup.runtime) {
            (Self::QuantisedCache, LlamaCpp | Wgpu) => CACHES.len(),
            (Self::QuantisedWeights, LlamaCpp | Wgpu) => MIXES.len(),
            (Self::QuantisedWeights, _) if !setup.trains() => 2,
            (Self::FewerGpuLayers, _) => return setup.workload.layers,
            (Self::MoreCards, _) => card_counts(setup).count().max(1),
            _ => 1,
        };
        forms as u64 - 1
    }

    /// Applies the change. Form 0 is its most extreme, such as a batch of 1.
    pub fn apply(self, setup: &mut Setup, form: u64) {
        let (workload, at) = (&mut setup.workload, form as usize);
        match (self, setup.runtime) {
            (Self::FusedAttention, _) => workload.attention = Attention::Fused,
            (Self::FusedAdamw, _) => setup.adamw = Adamw::Fused,
            (Self::Checkpoint, _) => workload.checkpoint = true,
            (Self::SmallerBatch, _) => workload.batch = 1,
            (Self::Amp, _) => setup.amp = true,
            (Self::ShorterSeq, _) => workload.seq = SEQ_STEP,
            (Self::HalfPrecision, _) => workload.dtype = Dtype::Bf16,
            (Self::Lora, _) => setup.lora = Some(LORA_RANK),
            (Self::QuantisedCache, Vllm) => setup.fp8_cache = true,
            (Self::QuantisedCache, _) => workload.kv_dtype = CACHES[at],
            (Self::QuantisedWeights, LlamaCpp | Wgpu) => workload.weights = Some(MIXES[at]),
            (Self::QuantisedWeights, Vllm) => {
                setup.quantised = Some([Quantisation::Awq, Quantisation::Fp8][at])
            }
            (Self::QuantisedWeights, _) => {
                setup.quantised = Some([Quantisation::Nf4, Quantisation::Int8][at])
            }
            (Self::EightBitAdamw, _) => setup.adamw = Adamw::EightBit,
            (Self::CpuMoe, _) => setup.cpu_moe = true,
            (Self::FewerGpuLayers, _) => setup.gpu_layers = Some(form),
            (Self::MoreCards, _) => setup.gpus = card_counts(setup).nth(at).unwrap_or(setup.gpus),
        }
        // Unless a flag says otherwise, quantised weights are computed with in 16 bits.
        if setup.quantised.is_some() && setup.open.dtype && !setup.workload.dtype.rounds() {
            setup.workload.dtype = setup.half();
        }
    }

    /// The flags that make the change, as it is applied in `setup`.
    pub fn flags(self, setup: &Setup) -> String {
        let workload = &setup.workload;
        match self {
            Self::FusedAttention => "--attention fused".into(),
            Self::FusedAdamw => "--optimizer adamw-fused".into(),
            Self::Checkpoint => "--checkpoint".into(),
            Self::SmallerBatch => format!("--batch {}", workload.batch),
            Self::Amp => "--amp".into(),
            Self::ShorterSeq if setup.prompt == Some(workload.seq) => {
                format!("--seq {0} --prompt {0}", workload.seq)
            }
            Self::ShorterSeq => format!("--seq {}", workload.seq),
            Self::HalfPrecision => format!("--dtype {}", workload.dtype),
            Self::Lora => format!("--lora {LORA_RANK}"),
            Self::QuantisedCache if setup.fp8_cache => "--kv-dtype fp8".into(),
            Self::QuantisedCache => format!("--kv-dtype {}", word(&workload.kv_dtype)),
            Self::QuantisedWeights => {
                format!(
                    "--weights {}",
                    setup.quantised.map_or(word(&workload.weights), |method| word(&method))
                )
            }
            Self::EightBitAdamw => "--optimizer adamw-8bit".into(),
            Self::CpuMoe => "--cpu-moe".into(),
            Self::FewerGpuLayers => format!("--gpu-layers {}", setup.gpu_layers.unwrap_or(0)),
            Self::MoreCards => format!("--gpus {}", setup.gpus),
        }
    }

    /// The change in the runtime's own words. It takes `steps` steps to make up the batch that was asked for.
    pub fn setting(self, setup: &Setup, steps: u64) -> Option<String> {
        let (batch, seq) = (setup.workload.batch, setup.workload.seq);
        Some(match (setup.runtime, self) {
            (Pytorch, _) => self.in_transformers(setup, steps),
            (LlamaCpp, Self::FusedAttention) => "-fa on".into(),
            (LlamaCpp, Self::SmallerBatch) => format!("-np {batch} -c {}", batch * seq),
            (LlamaCpp, Self::ShorterSeq) => format!("-c {}", batch * seq),
            (LlamaCpp, Self::QuantisedCache) => format!("-ctk {0} -ctv {0}", word(&setup.workload.kv_dtype)),
            (LlamaCpp, Self::QuantisedWeights) => {
                format!("a file in {}", word(&setup.workload.weights).to_uppercase())
            }
            (LlamaCpp, Self::CpuMoe) => "--cpu-moe".into(),
            (LlamaCpp, Self::FewerGpuLayers) => format!("-ngl {}", setup.gpu_layers?),
            (LlamaCpp, Self::MoreCards) => format!("-sm layer, on {} cards", setup.gpus),
            (Vllm, Self::SmallerBatch) => format!("--max-num-seqs {batch}"),
            (Vllm, Self::ShorterSeq) => format!("--max-model-len {seq}"),
            (Vllm, Self::HalfPrecision) => "--dtype bfloat16".into(),
            (Vllm, Self::QuantisedCache) => "--kv-cache-dtype fp8".into(),
            (Vllm, Self::QuantisedWeights) if setup.quantised == Some(Quantisation::Fp8) => {
                "--quantization fp8".into()
            }
            (Vllm, Self::QuantisedWeights) => "an AWQ checkpoint".into(),
            (Vllm, Self::MoreCards) => format!("--tensor-parallel-size {}", setup.gpus),
            (Tensorflow, Self::Checkpoint) => "tf.recompute_grad on each layer".into(),
            (Tensorflow, Self::SmallerBatch) if setup.workload.causal => format!("batch_size={batch}"),
            (Tensorflow, Self::ShorterSeq) if setup.workload.causal => {
                format!("samples of {seq} tokens, or n_ctx={seq}")
            }
            (Tensorflow, Self::SmallerBatch) => format!("train_batch_size={batch}"),
            (Tensorflow, Self::ShorterSeq) => format!("max_seq_length={seq}"),
            _ => return None,
        })
    }

    fn in_transformers(self, setup: &Setup, steps: u64) -> String {
        let (batch, seq) = (setup.workload.batch, setup.workload.seq);
        let lacks_sdpa =
            setup.family().and_then(|family| family.pytorch).is_some_and(|torch| torch.lacks_sdpa);
        match self {
            Self::FusedAttention if lacks_sdpa => "attn_implementation=\"flash_attention_2\"".into(),
            Self::FusedAttention => "attn_implementation=\"sdpa\"".into(),
            Self::FusedAdamw => "optim=\"adamw_torch_fused\"".into(),
            Self::Checkpoint => "gradient_checkpointing=True".into(),
            Self::SmallerBatch if setup.trains() => {
                format!("per_device_train_batch_size={batch}, gradient_accumulation_steps={steps}")
            }
            Self::SmallerBatch if setup.workload.serves() => format!("batch_size={batch}"),
            Self::SmallerBatch => format!("per_device_eval_batch_size={batch}"),
            Self::Amp => "bf16=True".into(),
            Self::ShorterSeq => format!("truncation=True, max_length={seq}"),
            Self::HalfPrecision => "dtype=torch.bfloat16".into(),
            Self::Lora => format!("LoraConfig(r={LORA_RANK}, target_modules={:?})", adapted(setup)),
            Self::QuantisedWeights if setup.quantised == Some(Quantisation::Int8) => {
                "load_in_8bit=True".into()
            }
            Self::QuantisedWeights => "load_in_4bit=True, bnb_4bit_use_double_quant=True".into(),
            Self::EightBitAdamw => "optim=\"adamw_bnb_8bit\"".into(),
            Self::MoreCards if setup.trains() => format!("FSDP on {} cards", setup.gpus),
            Self::MoreCards => format!("device_map=\"auto\" on {} cards", setup.gpus),
            Self::QuantisedCache | Self::CpuMoe | Self::FewerGpuLayers => String::new(),
        }
    }
}

fn card_counts(setup: &Setup) -> impl Iterator<Item = u64> + use<> {
    let heads = if setup.runtime == Vllm { setup.workload.heads } else { CARDS[0] };
    CARDS.into_iter().filter(move |&cards| heads.is_multiple_of(cards))
}

/// The checkpoint's names for the modules that LoRA usually adapts.
fn adapted(setup: &Setup) -> Vec<&'static str> {
    let name = |module| setup.family()?.tensors[module].rsplit('.').next();
    let mut names: Vec<_> = LoraTargets::USUAL.modules().filter_map(name).collect();
    names.dedup();
    names
}

/// Returns `setup` with each change in its most extreme form.
pub fn changed(setup: &Setup, changes: &[Remedy]) -> Setup {
    let mut setup = setup.clone();
    changes.iter().for_each(|change| change.apply(&mut setup, 0));
    setup.resized(setup.workload.batch, setup.workload.seq)
}
