//! The changes that save memory.

use super::runtime::Setting;
use super::{Adamw, Loss, Runtime, Setup};
use crate::compute::tensor::Dtype;
use crate::model::Format;
use crate::workload::{Attention, Optimizer};

/// Shorter sequences are advised in multiples of this.
pub const SEQ_STEP: u64 = 16;
pub const LORA_RANK: u64 = 8;
const MOST_CARDS: u64 = 8;
/// From the smallest on. The mixes below these lose too much to be advised.
const LOW_BIT_MIXES: [Format; 5] = [Format::Iq2M, Format::Iq3Xxs, Format::Iq3M, Format::Q3KM, Format::Iq4Xs];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Remedy {
    FusedAttention,
    FusedAdamw,
    OneSlot,
    Checkpoint,
    ChunkedLoss,
    SmallerBatch,
    Amp,
    ShorterSeq,
    HalfPrecision,
    Lora,
    QuantisedCache,
    QuantisedWeights,
    EightBitAdamw,
    CpuMoe,
    LowBitWeights,
    FewerGpuLayers,
    MoreCards,
}

impl Remedy {
    /// Changes that leave the results and most of the speed as they were cost less than this, even all together.
    pub const HARMLESS: u32 = 22;

    /// How much the change disturbs the work.
    pub fn cost(self) -> u32 {
        match self {
            _ if (self as u32) < Self::Amp as u32 => self as u32 + 1,
            // These cost more than any two changes that keep the work on the card in 4 bits or more.
            Self::CpuMoe | Self::LowBitWeights | Self::FewerGpuLayers => self as u32 + 3 * Self::HARMLESS,
            _ => self as u32 - Self::Amp as u32 + Self::HARMLESS,
        }
    }

    /// Whether the change quantises something, or moves it off the card.
    pub fn is_drastic(self) -> bool {
        self.cost() >= Self::QuantisedCache.cost()
    }

    /// Returns the remedies that apply to `setup` and that it does not use yet.
    pub fn open_to(setup: &Setup) -> Vec<Self> {
        let (workload, options, offered) = (&setup.workload, &setup.options, setup.rules().remedies(setup));
        let (is_f32, has_moments) =
            (!setup.dtype().is_16_bit(), setup.trains() && workload.optimizer == Optimizer::Adamw);
        let peak_bytes = |setup: &Setup| setup.estimate().map_or(u64::MAX, |estimate| estimate.peak_bytes);
        // Some changes are valid only beside another.
        let may_adapt = setup.trains() && options.pytorch.lora.is_none();
        let enabled =
            changed(setup, if may_adapt && offered.contains(&Self::Lora) { &[Self::Lora] } else { &[] });
        let is_open = |&change: &Self| match change {
            Self::FusedAttention => workload.attends() && workload.attention == Attention::Naive,
            Self::FusedAdamw => has_moments && options.pytorch.adamw() == Adamw::Plain,
            Self::Checkpoint => setup.trains() && !workload.checkpoint,
            Self::ChunkedLoss => {
                setup.trains() && workload.is_decoder() && options.pytorch.loss != Some(Loss::Chunked)
            }
            Self::SmallerBatch => workload.batch > 1,
            Self::Amp => setup.trains() && is_f32 && !options.pytorch.amp,
            Self::ShorterSeq => workload.seq > SEQ_STEP,
            // Quantising brings peft's preparation, and with it f32.
            Self::HalfPrecision => is_f32 || (setup.trains() && workload.dtype.is_none()),
            Self::Lora => may_adapt,
            Self::QuantisedCache | Self::QuantisedWeights if change.formats(setup).is_empty() => false,
            Self::OneSlot if workload.batch > 1 => false,
            Self::OneSlot
            | Self::QuantisedCache
            | Self::QuantisedWeights
            | Self::CpuMoe
            | Self::LowBitWeights => peak_bytes(&changed(&enabled, &[change])) < peak_bytes(&enabled),
            Self::EightBitAdamw => has_moments && options.pytorch.adamw() != Adamw::EightBit,
            Self::FewerGpuLayers => options.llama_cpp.gpu_layers != Some(0),
            Self::MoreCards => card_counts(setup).next().is_some(),
        };
        offered.into_iter().filter(is_open).collect()
    }

    /// The formats that the change may quantise to, from the smallest on.
    fn formats(self, setup: &Setup) -> &'static [Format] {
        match self {
            Self::QuantisedWeights => setup.rules().weight_formats(setup),
            Self::LowBitWeights => &LOW_BIT_MIXES,
            Self::QuantisedCache if setup.rules().settings().contains(&Setting::Fp8Cache) => &[Format::Fp8],
            Self::QuantisedCache if setup.workload.serves() => &[Format::Q4_0, Format::Q8_0],
            _ => &[],
        }
    }

    /// Whether the two changes are alternatives, of which the second saves more.
    pub fn gives_way_to(self, other: Self) -> bool {
        matches!(
            (self, other),
            (Self::Amp, Self::HalfPrecision)
                | (Self::FusedAdamw, Self::EightBitAdamw)
                | (Self::QuantisedWeights, Self::LowBitWeights)
        )
    }

    /// How many milder forms the change to `setup` has. The batch and the length are searched apart.
    pub fn milder_forms(self, setup: &Setup) -> u64 {
        match self {
            Self::FewerGpuLayers => setup.workload.model().depth(),
            Self::CpuMoe => setup.workload.model().depth() - 1,
            Self::MoreCards => card_counts(setup).count().saturating_sub(1) as u64,
            _ => self.formats(setup).len().saturating_sub(1) as u64,
        }
    }

    /// Applies the change to `setup`, which other changes have made of `asked`. Form 0 is its most extreme, such as a batch of 1.
    pub fn apply(self, setup: &mut Setup, asked: &Setup, form: u64) {
        let format = self.formats(setup).get(form as usize).copied();
        let (workload, options) = (&mut setup.workload, &mut setup.options);
        match self {
            Self::FusedAttention => workload.attention = Attention::Fused,
            Self::FusedAdamw => options.pytorch.adamw = Some(Adamw::Fused),
            Self::Checkpoint => workload.checkpoint = true,
            Self::ChunkedLoss => options.pytorch.loss = Some(Loss::Chunked),
            Self::OneSlot | Self::SmallerBatch => (workload.batch, setup.is_batch_given) = (1, true),
            Self::Amp => options.pytorch.amp = true,
            Self::ShorterSeq => workload.seq = SEQ_STEP,
            Self::HalfPrecision => {
                workload.dtype = Some(Dtype::Bf16);
                workload.weights =
                    workload.weights.map(|format| if format == Format::F32 { Format::Bf16 } else { format });
            }
            Self::Lora => options.pytorch.lora = Some(LORA_RANK),
            Self::QuantisedCache => workload.kv_dtype = format,
            Self::QuantisedWeights | Self::LowBitWeights => workload.weights = format,
            Self::EightBitAdamw => options.pytorch.adamw = Some(Adamw::EightBit),
            Self::CpuMoe => options.llama_cpp.cpu_moe_layers = Some(workload.model().depth() - form),
            Self::FewerGpuLayers => options.llama_cpp.gpu_layers = Some(form),
            Self::MoreCards => setup.gpus = card_counts(asked).nth(form as usize).unwrap_or(setup.gpus),
        }
    }

    /// The flags that make the change, as it is applied in `setup`.
    pub fn flags(self, setup: &Setup) -> String {
        let workload = &setup.workload;
        match self {
            Self::FusedAttention => "--attention fused".into(),
            Self::FusedAdamw => "--optimizer adamw-fused".into(),
            Self::Checkpoint => "--checkpoint".into(),
            Self::ChunkedLoss => "--loss chunked".into(),
            Self::OneSlot | Self::SmallerBatch => format!("--batch {}", workload.batch),
            Self::Amp => "--amp".into(),
            Self::ShorterSeq if setup.options.pytorch.prompt == Some(workload.seq) => {
                format!("--seq {0} --prompt {0}", workload.seq)
            }
            Self::ShorterSeq => format!("--seq {}", workload.seq),
            Self::HalfPrecision if workload.weights == Some(Format::Bf16) => {
                "--dtype bf16 --weights bf16".into()
            }
            Self::HalfPrecision => "--dtype bf16".into(),
            Self::Lora => format!("--lora {LORA_RANK}"),
            Self::QuantisedCache => format!("--kv-dtype {}", workload.kv_dtype.unwrap_or(Format::F16)),
            Self::QuantisedWeights | Self::LowBitWeights => {
                format!("--weights {}", workload.weights.unwrap_or(Format::F16))
            }
            Self::EightBitAdamw => "--optimizer adamw-8bit".into(),
            Self::CpuMoe => format!("--cpu-moe-layers {}", setup.options.llama_cpp.host_expert_layers()),
            Self::FewerGpuLayers => {
                format!("--gpu-layers {}", setup.options.llama_cpp.gpu_layers.unwrap_or(0))
            }
            Self::MoreCards => format!("--gpus {}", setup.gpus),
        }
    }

    /// What to know before making the change.
    pub fn caveat(self, setup: &Setup) -> Option<&'static str> {
        match self {
            Self::OneSlot => {
                Some("llama-server keeps four slots unless told otherwise, and --batch 1 asks for one.")
            }
            Self::SmallerBatch if setup.trains() && setup.runtime == Runtime::Pytorch => {
                Some("The smaller batch leaves room for the gradients that accumulation keeps.")
            }
            Self::Amp | Self::HalfPrecision if setup.runtime != Runtime::Wgpu => {
                Some("On a card without bf16, use fp16: it takes the same memory.")
            }
            Self::Checkpoint if setup.runtime == Runtime::Pytorch => {
                Some("Older releases call activation_checkpointing gradient_checkpointing.")
            }
            Self::LowBitWeights if setup.workload.weights != Some(Format::Iq4Xs) => {
                Some("Below 4 bits, a model's answers get noticeably worse.")
            }
            Self::CpuMoe | Self::FewerGpuLayers => Some("What stays in the host's RAM runs more slowly."),
            _ => None,
        }
    }
}

/// The numbers of cards, above the setup's own, that the runtime can spread the model over.
fn card_counts(setup: &Setup) -> impl Iterator<Item = u64> + use<> {
    let (rules, model, own) = (setup.rules(), setup.workload.model(), setup.gpus);
    (2..=MOST_CARDS).rev().filter(move |&cards| cards > own && rules.spreads(&model, cards))
}

/// Returns `asked` with each change in its most extreme form.
pub fn changed(asked: &Setup, changes: &[Remedy]) -> Setup {
    let mut setup = asked.clone();
    changes.iter().for_each(|change| change.apply(&mut setup, asked, 0));
    setup.resized(setup.workload.batch, setup.workload.seq)
}
