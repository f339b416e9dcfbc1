//! What a reader should know before trusting an estimate: defaults that were probably not meant, and its gaps.

use super::{MemoryBudget, Overhead, Quantisation, Runtime, Setup, vllm};
use crate::model::Weights;
use crate::units::{format_bytes, format_count};
use crate::workload::{Attention, Pass};

pub fn notes(setup: &Setup, budget: &MemoryBudget) -> Vec<String> {
    let Some(model) = setup.model() else { return Vec::new() };
    let (workload, is_pytorch) = (&setup.workload, setup.runtime == Runtime::Pytorch);
    let otherwise = |applies: bool, lead: &str, change: &dyn Fn(&mut Setup)| {
        let mut other = applies.then(|| setup.clone())?;
        change(&mut other);
        let needed = budget.needed_bytes(&other.estimate().ok()?);
        let verdict = if needed <= budget.bytes { "fits" } else { "does not fit" };
        Some(format!("{lead} needs {}, which {verdict}.", format_bytes(needed)))
    };
    let half =
        model.published_dtype.filter(|dtype| dtype.rounds() && setup.open.dtype && !workload.dtype.rounds());
    let in_half = |other: &mut Setup| other.workload.dtype = half.unwrap_or(other.workload.dtype);
    let defaults = [
        otherwise(
            is_pytorch && setup.open.pass && workload.pass == Pass::Infer && model.classifier.is_none(),
            "This keeps the logits of every position. To generate text, --pass decode",
            &|other| {
                in_half(other);
                other.workload.pass = Pass::Decode;
            },
        ),
        otherwise(
            is_pytorch && half.is_some() && !setup.amp,
            &format!("This is in f32, but the model is published in {0}. With --dtype {0} it", setup.half()),
            &in_half,
        ),
        otherwise(
            setup.runtime == Runtime::LlamaCpp
                && workload.weights.is_none()
                && !setup.gguf_storage().is_quantised(),
            "These weights are not quantised. The usual file, --weights q4_k_m,",
            &|other| other.workload.weights = Some(Weights::Q4KM),
        ),
    ];
    let usual_share = setup.card_share.filter(|&share| share < vllm::CARD_SHARE).and_then(|_| {
        let usual = Setup { card_share: None, ..setup.clone() };
        let roomier = MemoryBudget { overhead: Overhead::of(&usual), ..budget.clone() };
        let helps = budget.holds(setup).is_none() && roomier.holds(&usual).is_some();
        helps.then(|| format!("With --gpu-memory-utilization {}, it would fit.", vllm::CARD_SHARE))
    });
    let lacks_sdpa = setup.family().and_then(|family| family.pytorch).is_some_and(|torch| torch.lacks_sdpa);
    let is_bitsandbytes = matches!(setup.quantisation(), Some(Quantisation::Nf4 | Quantisation::Int8));
    let past = format!("The model was trained for only {} tokens.", format_count(setup.max_seq()));
    let gaps = [
        (workload.seq > setup.max_seq(), &past[..]),
        (
            is_pytorch && lacks_sdpa && workload.attention == Attention::Fused,
            "transformers has no sdpa for this family, so this assumes FlashAttention. Without that, add --attention naive.",
        ),
        (
            is_pytorch && is_bitsandbytes && workload.experts.is_some(),
            "This assumes that the experts are quantised too, as in transformers 4. Version 5 leaves them in 16 bits.",
        ),
        (
            is_pytorch && setup.family().is_none(),
            "This counts the weights, the cache and one layer's FFN. The working memory of its attention is left out.",
        ),
    ];
    let gaps = gaps.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.into());
    defaults.into_iter().flatten().chain(usual_share).chain(gaps).collect()
}
