//! Reads an out-of-memory log, and says which memory ran out, why, and what would fit.

mod cause;
mod facts;
mod matches;
mod squash;
mod tensor;
#[cfg(test)]
mod tests;
mod wordings;

use serde::Serialize;

pub use cause::Cause;
pub use facts::Facts;
pub use tensor::Known;
pub use wordings::{Framework, Memory};

use self::cause::Context;
use self::tensor::{Guess, TensorKind};
use crate::Error;
use crate::fit::{Advice, Fit, MemoryBudget, Overhead, Setup};
use crate::tensor::{Dtype, Role};
use crate::workload::{Attention, Pass, Workload};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Explanation {
    pub framework: Framework,
    pub memory: Option<Memory>,
    pub requested_bytes: Option<u64>,
    pub capacity_bytes: Option<u64>,
    pub buffer_limit_bytes: Option<u64>,
    pub shape: Option<Vec<u64>>,
    pub dtype: Option<String>,
    pub cause: Cause,
    pub summary: String,
    /// A guess at which tensor could not be allocated.
    pub tensor: Option<String>,
    /// The model that the user named, or else a guess.
    pub model: Option<String>,
    /// Notes on what to do, which flags to add, and what was assumed.
    pub notes: Vec<String>,
    pub advice: Vec<Advice>,
    pub fit: Option<Fit>,
}

/// What the flags say about the run that failed.
pub struct Given<'a> {
    pub known: Known<'a>,
    pub memory_bytes: Option<u64>,
    pub overhead: Option<Overhead>,
    /// Overrides the setup that the log suggests with the user's flags.
    pub flags: &'a dyn Fn(Setup) -> Result<Setup, Error>,
}

impl Explanation {
    pub fn no_failure() -> Self {
        Self { summary: "This log shows no memory failure.".into(), ..Self::default() }
    }

    pub fn new(facts: &Facts, given: &Given) -> Result<Self, Error> {
        let guess = Guess::of(facts, given.known);
        let model = given.known.model.or(guess.as_ref().and_then(|guess| guess.models.first()));
        let is_weight = guess.as_ref().is_some_and(Guess::is_weight);
        let mismatch = guess.as_ref().and_then(|guess| guess.mismatch(given.known));
        let with_flags = |suggested: Setup| -> Result<Setup, Error> {
            let (batch, seq) = (suggested.workload.batch, suggested.workload.seq);
            let setup = (given.flags)(suggested)?;
            // If the flags contradict the log, the log's batch and length win, because it shows what ran.
            Ok(if mismatch.is_some() { setup.resized(batch, seq) } else { setup })
        };
        let suggested = model.map(|model| suggested(model, facts, guess.as_ref(), given.known));
        let setup = suggested.map(with_flags).transpose()?;
        let context = Context {
            capacity_bytes: given.memory_bytes.or(facts.bytes("allowed")).or(facts.capacity_bytes()),
            tensor_bytes: facts.requested_bytes().max(facts.shape_bytes()),
            weight_bytes: setup
                .as_ref()
                .and_then(|setup| Some(setup.resized(1, 1).estimate().ok()?.by_role[Role::Weight as usize])),
            is_weight,
            is_model_guessed: given.known.model.is_none() && model.is_some(),
        };
        let (cause, summary) = cause::diagnose(facts, &context);
        let mut explanation = Self {
            framework: facts.framework,
            memory: facts.memory,
            requested_bytes: facts.requested_bytes(),
            capacity_bytes: facts.capacity_bytes(),
            buffer_limit_bytes: facts.bytes("limit"),
            shape: facts.shape(),
            dtype: facts.text("dtype").map(String::from),
            tensor: guess.as_ref().map(Guess::describe),
            model: model.map(Workload::name),
            cause,
            summary,
            ..Self::default()
        };
        explanation.notes.extend(mismatch.map(|mismatch| {
            format!(
                "{mismatch}, so the estimate below follows the log. To try another size, use `vramceil fit`."
            )
        }));
        explanation.note_guess(facts, guess.as_ref(), given.known);
        explanation.notes.extend(cause::remedy(cause, facts).map(String::from));
        // The excluded causes do not mean that the card is too small for the workload.
        let is_about_room = !matches!(cause, Cause::HostRam | Cause::BufferLimit | Cause::HeldElsewhere);
        if (is_about_room && !is_weight)
            || (given.known.model.is_some() && context.capacity_bytes.is_some() && cause != Cause::HostRam)
        {
            explanation.add_advice(setup, guess.as_ref(), context.capacity_bytes, given)?;
        }
        Ok(explanation)
    }

    fn note_guess(&mut self, facts: &Facts, guess: Option<&Guess>, known: Known) {
        let Some(guess) = guess else {
            let models = known.model.map_or("a transformer that is known here".into(), Workload::name);
            self.notes.extend(facts.has("shape").then(|| format!("The tensor matches none in {models}.")));
            return;
        };
        if let ([first, others @ ..], None) = (&guess.models[..], known.model) {
            let names: Vec<_> = others.iter().map(Workload::name).collect();
            let also = if names.is_empty() {
                String::new()
            } else {
                format!(", and {} would match too", names.join(", "))
            };
            self.notes.push(format!(
                "{} is a guess from the tensor's size{also}. --model corrects it.",
                first.name()
            ));
        }
        if let Some(bytes) = facts.bytes("warned").filter(|_| guess.is_weight() && !facts.has("shape")) {
            self.notes.push(format!("The log also warns of an allocation of {bytes} bytes."));
        }
        if guess.is_weight() && !matches!(self.cause, Cause::Weights | Cause::HeldElsewhere) {
            self.notes.push(
                "Such a tensor is the same at every batch size, so no batch size helps with it.".into(),
            );
        }
    }

    /// Adds the estimate that `fit` would give, or a note on the flags that are still needed for it.
    fn add_advice(
        &mut self,
        setup: Option<Setup>,
        guess: Option<&Guess>,
        capacity: Option<u64>,
        given: &Given,
    ) -> Result<(), Error> {
        let Known { batch, seq, .. } = given.known;
        let has_tokens = guess.is_some_and(|guess| guess.tokens.is_some());
        let needs_seq = has_tokens && guess.and_then(|guess| guess.seq).or(seq).or(batch).is_none();
        let missing = [
            (setup.is_none(), "--model, --batch and --seq"),
            (needs_seq, "--seq, which parts those tokens into a batch"),
            (capacity.is_none(), "--memory, the size of the card"),
        ];
        let missing: Vec<_> =
            missing.into_iter().filter_map(|(lacks, flags)| lacks.then_some(flags)).collect();
        let (Some(setup), Some(bytes), []) = (setup, capacity, &missing[..]) else {
            let lead = if self.model.is_some() {
                "For settings that fit"
            } else {
                "If this is a transformer, then for settings that fit"
            };
            self.notes.push(format!("{lead}, add {}.", missing.join("; and ")));
            return Ok(());
        };
        let source = given.memory_bytes.is_none().then(|| "as the log says".into());
        let budget =
            MemoryBudget { bytes, source, overhead: given.overhead.unwrap_or(Overhead::of(setup.runtime)) };
        let fit = match Fit::new(setup.clone(), budget, &Fit::usual_seqs(&setup)) {
            Ok(fit) => fit,
            // The shape came from the log and not from the user, so an invalid one is no input error.
            Err(error) if batch.or(seq).is_none() && given.known.model.is_none() => {
                self.notes.push(format!(
                    "There is no estimate: {}.",
                    error.to_string().lines().next().unwrap_or_default()
                ));
                return Ok(());
            }
            Err(error) => return Err(error),
        };
        self.notes
            .push("What the log and the flags leave open is assumed below; add flags to correct it.".into());
        if self.framework != Framework::Pytorch {
            self.notes.push(
                "The estimate is PyTorch's, and this log is from another framework, which may need more."
                    .into(),
            );
        }
        if fit.fits && !has_tokens && batch.is_none() {
            self.notes.push("The log does not tell the batch, so add --batch and --seq.".into());
        } else if fit.fits {
            self.notes.push("In PyTorch this shape would fit. Look for what else holds memory: an earlier model or trial, or longer batches.".into());
        }
        (self.advice, self.fit) = (fit.advice.clone(), Some(fit));
        Ok(())
    }
}

/// Returns the setup of the failed run, as far as the log suggests it.
fn suggested(model: &Workload, facts: &Facts, guess: Option<&Guess>, known: Known) -> Setup {
    let tokens = guess.and_then(|guess| guess.tokens);
    let other_side = |side: Option<u64>| Some(tokens?.div_ceil(side?));
    let stores_scores = facts.framework == Framework::Tensorflow
        || guess.is_some_and(|guess| guess.kind == TensorKind::Scores);
    let is_serving =
        facts.has("generating") || matches!(facts.framework, Framework::Ggml | Framework::Onnxruntime);
    let workload = Workload {
        batch: guess.and_then(|guess| guess.batch).or(other_side(known.seq)).unwrap_or(1),
        seq: guess.and_then(|guess| guess.seq).or(known.seq).or(other_side(known.batch)).unwrap_or(model.seq),
        pass: if is_serving { Pass::Infer } else { Pass::Train },
        attention: if stores_scores { Attention::Naive } else { Attention::Fused },
        ..model.clone()
    };
    let is_half_matrix = facts.requested_bytes() == Some(2 * model.hidden * model.ffn);
    let dtype = if facts.width() == Some(2) || is_half_matrix { Dtype::F16 } else { Dtype::F32 };
    Setup::new(Workload { dtype, ..workload })
}
