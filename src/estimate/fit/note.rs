//! What a reader should know before trusting an estimate: defaults that were probably not meant, and its gaps.

use std::fmt;

use serde::{Serialize, Serializer};

use super::{MemoryBudget, Setup};
use crate::base::units::format_bytes;

#[derive(Clone, Debug)]
pub struct Note {
    /// A sentence without its full stop.
    pub text: String,
    /// If it is about another setup, whether that fits.
    fits: Option<bool>,
}

impl Note {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), fits: None }
    }

    /// Completes `lead` with what the setup needs after a change.
    pub fn otherwise(
        lead: &str,
        setup: &Setup,
        budget: &MemoryBudget,
        change: impl Fn(&mut Setup),
    ) -> Option<Self> {
        let mut other = setup.clone();
        change(&mut other);
        let needed = budget.needed_bytes(&other.estimate().ok()?);
        Some(Self {
            text: format!("{lead} needs {}", format_bytes(needed)),
            fits: Some(needed <= budget.bytes),
        })
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = self.fits.map_or("", |fits| if fits { ", which fits" } else { ", which does not fit" });
        write!(f, "{}{verdict}.", self.text)
    }
}

impl Serialize for Note {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
