//! The setup of the run that failed, as far as the log and the flags give it.

use clap::ValueEnum;

use super::Given;
use super::facts::Facts;
use super::tensor::{Guess, TensorKind};
use super::wordings::Framework;
use crate::Error;
use crate::fit::{Quantisation, Runtime, Setup};
use crate::model::Weights;
use crate::tensor::Dtype;
use crate::workload::{Attention, Pass, Workload};

const USUAL_RANK: u64 = 16;

/// The runtime of the tool that failed, if `fit` has one.
pub fn own_runtime(facts: &Facts) -> Option<Runtime> {
    match facts.tool() {
        Framework::Pytorch => Some(Runtime::Pytorch),
        Framework::Tensorflow => Some(Runtime::Tensorflow),
        Framework::Ggml | Framework::Ollama => Some(Runtime::LlamaCpp),
        Framework::Vllm => Some(Runtime::Vllm),
        _ => None,
    }
}

/// It is in the tool's own runtime if that has an estimate for this model and these flags, and otherwise in PyTorch.
pub fn failed_run(
    model: &Workload,
    facts: &Facts,
    guess: Option<&Guess>,
    given: &Given,
) -> Result<Setup, Error> {
    let in_runtime = |runtime| {
        let suggested = suggested(runtime, model, facts, guess, given);
        let (batch, seq) = (suggested.workload.batch, suggested.workload.seq);
        let setup = (given.flags)(suggested)?;
        // If the flags contradict the log, the log's batch and length win, because it shows what ran.
        let is_mismatched = guess.is_some_and(|guess| guess.mismatch(given.known).is_some());
        Ok(if is_mismatched { setup.resized(batch, seq) } else { setup })
    };
    if let Some(runtime) = given.runtime {
        return in_runtime(runtime);
    }
    let own = own_runtime(facts).and_then(|runtime| in_runtime(runtime).ok());
    own.filter(|setup| setup.resized(1, 1).estimate().is_ok())
        .map_or_else(|| in_runtime(Runtime::Pytorch), Ok)
}

fn suggested(
    runtime: Runtime,
    model: &Workload,
    facts: &Facts,
    guess: Option<&Guess>,
    given: &Given,
) -> Setup {
    let (mut setup, known) = (Setup::in_runtime(runtime, model.clone()), given.known);
    let (workload, tokens) = (&mut setup.workload, guess.and_then(|guess| guess.tokens));
    let other_side = |side: Option<u64>| Some(tokens?.div_ceil(side?));
    let seq = guess.and_then(|guess| guess.seq).or(known.seq).or(other_side(known.batch));
    workload.batch = guess.and_then(|guess| guess.batch).or(other_side(known.seq)).unwrap_or(1);
    workload.seq = seq.or(facts.context()).unwrap_or(workload.seq);
    if runtime == Runtime::LlamaCpp && !model.model.as_ref().is_some_and(|model| model.has_gguf_types()) {
        // Nearly everyone runs a quantised file, and Q4_K_M is Ollama's default.
        let named =
            facts.text("mix").and_then(|mix| Weights::from_str(&mix.replace("-Medium", "_M"), true).ok());
        workload.weights = Some(named.unwrap_or(Weights::Q4KM));
    }
    if runtime.is_server() {
        setup.card_share = facts.free_share().filter(|_| runtime == Runtime::Vllm);
        return setup;
    }
    let is_decoder = model.model.as_ref().is_some_and(|model| model.classifier.is_none());
    let kind = guess.map(|guess| guess.kind);
    let generates = facts.has("generating") || facts.tool().serves() || kind == Some(TensorKind::Cache);
    workload.pass = match () {
        () if generates && is_decoder => Pass::Decode,
        () if generates || facts.framework == Framework::Onnxruntime => Pass::Infer,
        () => Pass::Train,
    };
    if facts.framework == Framework::Tensorflow || kind == Some(TensorKind::Scores) {
        workload.attention = Attention::Naive;
    }
    if facts.width() == Some(2) || facts.requested_bytes() == Some(2 * model.hidden * model.ffn) {
        workload.dtype = Dtype::F16;
    }
    if runtime == Runtime::Pytorch {
        setup.lora = (facts.has("lora") && setup.trains()).then_some(USUAL_RANK);
        setup.quantised =
            facts.has("nf4").then_some(Quantisation::Nf4).filter(|_| setup.lora.is_some() || !setup.trains());
    }
    setup
}
