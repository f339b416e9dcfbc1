//! Reads an out-of-memory log, and says which memory ran out, why, and what would fit.

mod cause;
mod facts;
mod matches;
mod remedy;
mod run;
mod squash;
mod tensor;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod tool_tests;
mod wordings;

use serde::Serialize;

pub use cause::Cause;
pub use facts::Facts;
pub use tensor::Known;
pub use wordings::{Framework, Memory};

use self::cause::Context;
use self::tensor::{Guess, TensorKind};
use crate::Error;
use crate::fit::{Advice, Fit, MemoryBudget, Overhead, Runtime, Setup};
use crate::tensor::Role;
use crate::units::format_bytes;
use crate::workload::Workload;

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
    /// Whether the estimate says that the setting which failed fits.
    pub contradicted: bool,
}

/// What the flags say about the run that failed.
pub struct Given<'a> {
    pub known: Known<'a>,
    pub memory_bytes: Option<u64>,
    pub runtime: Option<Runtime>,
    pub overhead: Option<Overhead>,
    /// Overrides the setup that the log suggests with the user's flags.
    pub flags: &'a dyn Fn(Setup) -> Result<Setup, Error>,
}

impl Explanation {
    pub fn no_failure() -> Self {
        Self { summary: "This log shows no memory failure.".into(), ..Self::default() }
    }

    pub fn new(facts: &Facts, given: &Given) -> Result<Self, Error> {
        if !facts.is_of_memory() {
            return Ok(Self {
                framework: facts.framework,
                summary: cause::look_alike(facts).into(),
                ..Self::default()
            });
        }
        let guess = Guess::of(facts, given.known);
        let model = given.known.model.or(guess.as_ref().and_then(|guess| guess.models.first()));
        let is_weight = guess.as_ref().is_some_and(Guess::is_weight);
        let mismatch = guess.as_ref().and_then(|guess| guess.mismatch(given.known));
        let setup = model.map(|model| run::failed_run(model, facts, guess.as_ref(), given)).transpose()?;
        let by_place =
            [("cache", "the KV cache"), ("in_cache", "the KV cache"), ("in_loss", "the logits, in the loss")];
        let by_place =
            by_place.into_iter().find(|(place, _)| facts.has(place)).map(|(_, tensor)| tensor.into());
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
            tensor: guess.as_ref().map(Guess::describe).or(by_place),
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
        explanation.notes.extend(remedy::remedies(cause, facts));
        let on_host = context.weight_bytes.filter(|_| cause == Cause::HostRam).zip(setup.as_ref());
        explanation.notes.extend(on_host.map(|(bytes, setup)| host_need(bytes, setup)));
        // The excluded causes do not mean that the card is too small for the workload.
        let is_about_room = !matches!(cause, Cause::HostRam | Cause::BufferLimit | Cause::HeldElsewhere);
        if (is_about_room && !is_weight)
            || (given.known.model.is_some() && context.capacity_bytes.is_some() && cause != Cause::HostRam)
        {
            explanation.add_advice(facts, setup, guess.as_ref(), context.capacity_bytes, given)?;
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
        let is_gradient =
            guess.kind == TensorKind::Embeddings && facts.width() == Some(4) && facts.has("running");
        if is_gradient && self.framework == Framework::Pytorch {
            let freeze = "In training, that is the table's gradient. Freeze the embeddings and the head: with LoRA, \
                          leave embed_tokens and lm_head out of target_modules and modules_to_save.";
            self.notes.push(freeze.into());
        }
    }

    /// Adds the estimate that `fit` would give, or a note on the flags that are still needed for it.
    fn add_advice(
        &mut self,
        facts: &Facts,
        setup: Option<Setup>,
        guess: Option<&Guess>,
        capacity: Option<u64>,
        given: &Given,
    ) -> Result<(), Error> {
        let Known { batch, seq, .. } = given.known;
        let has_tokens = guess.is_some_and(|guess| guess.tokens.is_some());
        let needs_seq = has_tokens && guess.and_then(|guess| guess.seq).or(seq).or(batch).is_none();
        let missing = [
            (
                setup.is_none(),
                match (facts.tool().serves(), facts.context()) {
                    (true, Some(_)) => "--model",
                    (true, None) => "--model and --seq",
                    (false, _) => "--model, --batch and --seq",
                },
            ),
            (needs_seq, "--seq, which parts those tokens into a batch"),
            (capacity.is_none(), "--memory, the size of the card"),
        ];
        let missing: Vec<_> =
            missing.into_iter().filter_map(|(lacks, flags)| lacks.then_some(flags)).collect();
        let (Some(setup), Some(bytes), []) = (setup, capacity, &missing[..]) else {
            if self.model.is_none()
                && self.cause != Cause::Weights
                && facts.tool() == Framework::Pytorch
                && self.notes.is_empty()
            {
                self.notes.push("The usual cure is a smaller batch, or shorter texts.".into());
            }
            let lead = if self.model.is_some() || facts.tool().serves() {
                "For settings that fit"
            } else {
                "If this is a transformer, then for settings that fit"
            };
            self.notes.push(format!("{lead}, add {}.", missing.join("; and ")));
            return Ok(());
        };
        if let Some(context) = facts.context().filter(|&context| seq.is_none() && context > setup.max_seq()) {
            self.notes.push(format!(
                "The log's context of {context} tokens is more than {} has, so there is no estimate. Give --model the \
                 config.json of the model that ran.",
                setup.workload.name()
            ));
            return Ok(());
        }
        let source = given.memory_bytes.is_none().then(|| "as the log says".into());
        let mut budget =
            MemoryBudget { bytes, source, overhead: given.overhead.unwrap_or(Overhead::of(&setup)) };
        // vLLM has measured the longest context that its cache holds, and that counts for more than the estimate.
        let at_longest =
            facts.text("longest").and_then(|tokens| setup.resized(1, tokens.parse().ok()?).estimate().ok());
        if let Some(bytes) =
            at_longest.map(|estimate| budget.needed_bytes(&estimate)).filter(|&needed| needed < bytes)
        {
            (budget.bytes, budget.source) = (bytes, Some("going by the longest context in the log".into()));
        }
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
        if run::own_runtime(facts) != Some(setup.runtime) {
            let runtime = setup.runtime.title();
            self.notes.push(format!(
                "The estimate is {runtime}'s, and this log is from another framework, which may need more."
            ));
        }
        let is_sized =
            has_tokens || batch.is_some() || (setup.runtime.is_server() && seq.or(facts.context()).is_some());
        // llama.cpp's context is that of all its sequences together.
        let given_tokens = seq.map(|seq| seq.saturating_mul(batch.unwrap_or(1)));
        let longer = facts.context().filter(|&context| given_tokens.is_some_and(|tokens| tokens < context));
        self.notes.extend(longer.map(|context| {
            format!("The run that failed had a context of {context} tokens, which is more than --seq gives.")
        }));
        // If the run was larger, or something else holds the card, its failure says nothing against the estimate.
        self.contradicted = fit.fits && is_sized && longer.is_none() && self.cause != Cause::HeldElsewhere;
        if self.contradicted {
            let doubt = "The log contradicts the estimate, so believe the log. Something else may hold memory, such as \
                         an earlier model or trial, or some batches may be longer.";
            self.notes.push(doubt.into());
        } else if fit.fits && !is_sized {
            self.notes.push("The log does not tell the batch, so add --batch and --seq.".into());
        }
        let fit = if self.contradicted { fit.contradicted()? } else { fit };
        (self.advice, self.fit) = (fit.advice.clone(), Some(fit));
        Ok(())
    }
}

/// About how much RAM a model needs whose weights take `bytes`.
fn host_need(bytes: u64, setup: &Setup) -> String {
    let [once, twice, with_state] = [1, 2, 4].map(|copies| format_bytes(bytes.saturating_mul(copies)));
    let weights = format!("The weights of {} take {once}.", setup.workload.name());
    match setup.trains() {
        true => format!(
            "{weights} Loading them can hold two copies in RAM, {twice}. With their gradients and AdamW's state, \
             they take {with_state}, before any batch."
        ),
        false => weights,
    }
}
