//! Reads an out-of-memory log, and says which memory ran out, why, and what would fit.

mod advice;
mod cause;
mod fact;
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
use self::fact::Fact;
use self::tensor::{Guess, TensorKind};
use crate::Error;
use crate::base::units::format_bytes;
use crate::compute::tensor::Role;
use crate::estimate::fit::{Advice, Fit, Runtime, Setup, SetupFlags};
use crate::workload::Request;

/// How many of the other models that match a guess are named.
const MOST_OTHERS: usize = 4;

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
    /// These override the setup that the log suggests.
    pub flags: &'a SetupFlags,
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
        let by_place = [
            (Fact::Cache, "the KV cache"),
            (Fact::InCache, "the KV cache"),
            (Fact::InLoss, "the logits, in the loss"),
        ];
        let by_place =
            by_place.into_iter().find(|&(place, _)| facts.has(place)).map(|(_, tensor)| tensor.into());
        let context = Context {
            capacity_bytes: given.memory_bytes.or(facts.bytes(Fact::Allowed)).or(facts.capacity_bytes()),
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
            buffer_limit_bytes: facts.bytes(Fact::Limit),
            shape: facts.shape(),
            dtype: facts.text(Fact::Dtype).map(String::from),
            tensor: guess.as_ref().map(Guess::describe).or(by_place),
            model: model.map(Request::name),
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
            let models = known.model.map_or("a transformer that is known here".into(), Request::name);
            self.notes
                .extend(facts.has(Fact::Shape).then(|| format!("The tensor matches none in {models}.")));
            return;
        };
        if let ([first, others @ ..], None) = (&guess.models[..], known.model) {
            let mut names: Vec<_> = others.iter().take(MOST_OTHERS).map(Request::name).collect();
            names.extend((others.len() > MOST_OTHERS).then(|| "among others,".into()));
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
        if let Some(bytes) =
            facts.bytes(Fact::Warned).filter(|_| guess.is_weight() && !facts.has(Fact::Shape))
        {
            self.notes.push(format!("The log also warns of an allocation of {bytes} bytes."));
        }
        if guess.is_weight() && !matches!(self.cause, Cause::Weights | Cause::HeldElsewhere) {
            self.notes.push(
                "Such a tensor is the same at every batch size, so no batch size helps with it.".into(),
            );
        }
        let is_gradient =
            guess.kind == TensorKind::Embeddings && facts.width() == Some(4) && facts.has(Fact::Running);
        if is_gradient && self.framework == Framework::Pytorch {
            let freeze = "In training, that is the table's gradient. Freeze the embeddings and the head: with LoRA, \
                          leave embed_tokens and lm_head out of target_modules and modules_to_save.";
            self.notes.push(freeze.into());
        }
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
