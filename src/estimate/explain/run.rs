//! The setup of the run that failed, as far as the log and the flags give it.

use super::Given;
use super::fact::Fact;
use super::facts::Facts;
use super::tensor::{Guess, TensorKind};
use super::wordings::Framework;
use crate::Error;
use crate::compute::tensor::Dtype;
use crate::estimate::fit::{Runtime, Setup};
use crate::model::Format;
use crate::workload::{Attention, Pass, Request};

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
    model: &Request,
    facts: &Facts,
    guess: Option<&Guess>,
    given: &Given,
) -> Result<Setup, Error> {
    let in_runtime = |runtime| {
        let suggested = suggested(runtime, model, facts, guess, given);
        let (batch, seq) = (suggested.workload.batch, suggested.workload.seq);
        let setup = given.flags.applied_to(suggested)?;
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
    model: &Request,
    facts: &Facts,
    guess: Option<&Guess>,
    given: &Given,
) -> Setup {
    let (mut setup, known) = (Setup::new(runtime, model.clone()), given.known);
    let (workload, tokens) = (&mut setup.workload, guess.and_then(|guess| guess.tokens));
    let other_side = |side: Option<u64>| Some(tokens?.div_ceil(side?));
    let seq = guess.and_then(|guess| guess.seq).or(known.seq).or(other_side(known.batch));
    workload.batch = guess.and_then(|guess| guess.batch).or(other_side(known.seq)).unwrap_or(1);
    workload.seq = seq.or(facts.context()).unwrap_or(workload.seq);
    if runtime == Runtime::LlamaCpp && !model.file.as_ref().is_some_and(|file| file.has_gguf_types()) {
        // Nearly everyone runs a quantised file, and Q4_K_M is Ollama's default.
        let named = facts.text(Fact::Mix).and_then(|mix| Format::named(&mix.replace("-Medium", "_M")));
        workload.weights = Some(named.unwrap_or(Format::Q4KM));
    }
    if runtime.rules().is_server() {
        setup.options.vllm.gpu_memory_utilization = facts.free_share().filter(|_| runtime == Runtime::Vllm);
        return setup;
    }
    let kind = guess.map(|guess| guess.kind);
    let generates = facts.has(Fact::Generating) || facts.tool().serves() || kind == Some(TensorKind::Cache);
    workload.pass = match () {
        () if generates && model.is_decoder() => Pass::Decode,
        () if generates || facts.framework == Framework::Onnxruntime => Pass::Infer,
        () => Pass::Train,
    };
    if facts.framework == Framework::Tensorflow || kind == Some(TensorKind::Scores) {
        workload.attention = Attention::Naive;
    }
    if facts.width() == Some(2)
        || facts.requested_bytes() == Some(2 * model.own_model().hidden * model.own_model().ffn().width)
    {
        workload.dtype = Some(Dtype::F16);
    }
    if runtime == Runtime::Pytorch {
        setup.options.pytorch.lora = (facts.has(Fact::Lora) && setup.trains()).then_some(USUAL_RANK);
        setup.workload.weights = facts
            .has(Fact::Nf4)
            .then_some(Format::Nf4)
            .filter(|_| setup.options.pytorch.lora.is_some() || !setup.trains());
    }
    setup
}
