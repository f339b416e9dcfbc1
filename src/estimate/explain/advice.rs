//! The estimate that `fit` would give for the run that failed.

use super::fact::Fact;
use super::tensor::Guess;
use super::{Cause, Explanation, Facts, Framework, Given, Known, run};
use crate::Error;
use crate::estimate::fit::{Fit, MemoryBudget, Overhead, Setup};

impl Explanation {
    /// Adds the estimate that `fit` would give, or a note on the flags that are still needed for it.
    pub(super) fn add_advice(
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
            self.ask_for(&missing, facts);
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
        let fit = match Fit::new(setup.clone(), budget(bytes, &setup, facts, given), &Fit::usual_seqs(&setup))
        {
            Ok(fit) => fit,
            // The shape came from the log and not from the user, so an invalid one is no input error.
            Err(error) if batch.or(seq).is_none() && given.known.model.is_none() => {
                self.notes.push(format!("There is no estimate: {}.", error.cause()));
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
        self.weigh(fit, has_tokens, facts, given.known)
    }

    fn ask_for(&mut self, missing: &[&str], facts: &Facts) {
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
    }

    /// Adds the estimate, and says whether the log contradicts it.
    fn weigh(
        &mut self,
        fit: Fit,
        has_tokens: bool,
        facts: &Facts,
        Known { batch, seq, .. }: Known,
    ) -> Result<(), Error> {
        let is_sized = has_tokens
            || batch.is_some()
            || (fit.setup.rules().is_server() && seq.or(facts.context()).is_some());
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

fn budget(bytes: u64, setup: &Setup, facts: &Facts, given: &Given) -> MemoryBudget {
    let source = given.memory_bytes.is_none().then(|| "as the log says".into());
    let mut budget =
        MemoryBudget { bytes, source, overhead: given.flags.overhead.unwrap_or(Overhead::of(setup)) };
    // vLLM has measured the longest context that its cache holds, and that counts for more than the estimate.
    let at_longest =
        facts.text(Fact::Longest).and_then(|tokens| setup.resized(1, tokens.parse().ok()?).estimate().ok());
    if let Some(bytes) =
        at_longest.map(|estimate| budget.needed_bytes(&estimate)).filter(|&needed| needed < bytes)
    {
        (budget.bytes, budget.source) = (bytes, Some("going by the longest context in the log".into()));
    }
    budget
}
