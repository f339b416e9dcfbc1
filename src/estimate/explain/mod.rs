//! Reads an out-of-memory log, and says which memory ran out, why, and what would fit.

mod buffers;
mod card;
mod case;
mod cause;
mod fact;
mod facts;
mod failure;
mod forecast;
mod lead;
mod logged;
mod matches;
mod naming;
mod notes;
#[cfg(test)]
mod pasted_tests;
mod remedy;
mod run;
mod settings;
mod squash;
mod stage;
mod tensor;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod tool_tests;
mod unmodelled;
mod wordings;

use serde::Serialize;

pub use cause::Cause;
pub use facts::Facts;
pub use stage::Stage;
pub use tensor::Known;
pub use wordings::{Framework, Memory};

use self::case::{Case, Origin};
use self::fact::Fact;
use self::facts::FailureSign;
use self::forecast::Forecast;
use self::run::Run;
use self::tensor::Guess;
use crate::Error;
use crate::base::units::format_bytes;
use crate::estimate::fit::{Advice, Card, Fit, Runtime, SetupFlags};
use crate::workload::Request;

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
    /// The model that the user or the log names, or else a guess.
    pub model: Option<String>,
    /// The card that the log names.
    pub card: Option<String>,
    pub stage: Option<Stage>,
    /// Whether the program went on after an allocation failed.
    pub recovered: bool,
    /// What to do, and then which flags to add and what was assumed.
    pub notes: Vec<String>,
    /// How many of the first notes say what to do.
    pub cure_count: usize,
    pub advice: Vec<Advice>,
    pub fit: Option<Fit>,
    /// If the card's size is not known, the estimate for some usual sizes.
    pub by_card: Vec<Fit>,
    /// Whether the estimate says that the setting which failed fits.
    pub contradicted: bool,
    /// The context and the layers that fit are known from the log's own buffers, which count for more than `fit` does.
    #[serde(skip)]
    pub is_measured: bool,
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
            let (summary, recovered) =
                (cause::look_alike(facts).into(), facts.evidence == FailureSign::Recovered);
            return Ok(Self { framework: facts.framework, summary, recovered, ..Self::default() });
        }
        let case = Case::new(facts, given);
        let modelled = case.model.as_ref().filter(|_| case.unmodelled.is_empty());
        let reckoned = modelled.map(|model| run::failed_run(&case, model)).transpose()?;
        let run = reckoned.as_ref().and_then(|reckoned| reckoned.as_ref().ok());
        let (cause, summary) = cause::diagnose(&case, run.map(|run| run.weight_bytes));
        let forecast = Forecast::of(&case, reckoned.as_ref(), cause);
        let measured = remedy::measured(cause, facts, forecast.longest_with_later_caches());
        let is_measured =
            !measured.is_empty() && facts.tool() != Framework::Vllm && case.failed_with.is_none();
        let (cures, others) = cures(&case, run, &forecast, cause, measured);
        Ok(Self {
            cause,
            summary,
            cure_count: cures.len(),
            notes: [cures, others, notes::on_the_log(&case), forecast.notes].concat(),
            advice: forecast.fit.iter().flat_map(|fit| fit.advice.clone()).collect(),
            contradicted: forecast.fit.as_ref().is_some_and(|fit| fit.is_contradicted),
            is_measured,
            fit: forecast.fit,
            by_card: forecast.by_card,
            ..Self::as_logged(&case)
        })
    }

    fn as_logged(case: &Case) -> Self {
        let facts = case.facts;
        let by_place = [
            (Fact::Cache, "the KV cache"),
            (Fact::InCache, "the KV cache"),
            (Fact::InLoss, "the logits, in the loss"),
        ];
        let by_place =
            by_place.into_iter().find(|&(place, _)| facts.has(place)).map(|(_, tensor)| tensor.into());
        Self {
            framework: facts.framework,
            memory: facts.memory,
            requested_bytes: facts.requested_bytes(),
            capacity_bytes: facts.capacity_bytes(),
            buffer_limit_bytes: facts.bytes(Fact::Limit),
            shape: facts.shape(),
            dtype: facts.text(Fact::Dtype).map(String::from),
            tensor: case.guess.as_ref().map(Guess::describe).or(by_place),
            model: case.model.as_ref().map(Request::name),
            card: facts.cards().named().map(Card::label),
            stage: Stage::of(facts),
            ..Self::default()
        }
    }
}

/// Returns the cures to lead with, and any others. The log's own figures come before the estimate, and both before
/// advice that has no figures.
fn cures(
    case: &Case,
    run: Option<&Run>,
    forecast: &Forecast,
    cause: Cause,
    measured: Vec<String>,
) -> (Vec<String>, Vec<String>) {
    let facts = case.facts;
    let specific = [notes::on_the_tensor(case, cause), remedy::specific(cause, facts)].concat();
    if facts.memory == Some(Memory::Host) {
        let need = run.map(|run| lead::on_host(case, run)).unwrap_or_default();
        return ([need, specific].concat(), Vec::new());
    }
    let estimated = run.map(|run| lead::of_forecast(case, run, forecast)).unwrap_or_default();
    if let Some((had, asked)) = case.failed_with.zip(case.asked_bytes()).filter(|_| !estimated.is_empty()) {
        let [had, asked] = [had, asked].map(format_bytes);
        let turn = format!("That was with {had}. What follows is for a card of {asked}.");
        return ([vec![turn], estimated].concat(), Vec::new());
    }
    let usual = remedy::usual(facts, case.model.is_some());
    // Only the tensor's size says that no batch helps.
    let is_by_size = case.is_weight()
        && !facts.has(Fact::Shape)
        && Stage::of(facts).is_none()
        && !facts.tool().serves()
        && cause != Cause::HeldElsewhere
        && (cause != Cause::Weights || case.origin == Origin::Tensor);
    let (cures, mut others) = match () {
        () if !measured.is_empty() && facts.tool() == Framework::Vllm => (measured, specific),
        () if !measured.is_empty() => (measured, Vec::new()),
        () if !estimated.is_empty() && cause != Cause::Fragmentation => (estimated, specific),
        () if is_by_size => {
            let doubt = format!("The size may be a coincidence, and the tensor one of a batch. {usual}");
            ([specific, estimated, vec![doubt]].concat(), Vec::new())
        }
        () if !specific.is_empty() => ([specific, estimated].concat(), Vec::new()),
        () => (notes::on_no_match(case).into_iter().chain([usual]).collect(), Vec::new()),
    };
    others.extend(
        case.failed_with
            .map(|had| format!("The first lines are for the log's card, with {}.", format_bytes(had))),
    );
    (cures, others)
}
