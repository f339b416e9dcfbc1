//! Going on with the next variant when a driver refuses a kernel, or computes it wrongly.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Choices, Policy, Tuned};
use crate::base::status::{Fault, Status};
use crate::compute::graph::name_in_id;

/// The kernels of one test, which all of its probes and rounds use.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Kernels {
    pub policy: Policy,
    pub choices: Choices,
    /// The ids of the kernels that would have been tried or used, had they not failed.
    pub failed: BTreeSet<String>,
    /// Those of `failed` that the tuner must not try. It drops the others by itself.
    pub(super) barred: BTreeSet<String>,
}

impl Kernels {
    pub fn new(policy: Policy) -> Self {
        Self { policy, choices: Choices::default(), failed: BTreeSet::new(), barred: BTreeSet::new() }
    }

    pub fn adopt(&mut self, tuned: Tuned) {
        self.choices = tuned.choices;
        self.failed.extend(tuned.failed);
    }

    /// Keeps a kernel out of the next choice. A kernel that the user named has no substitute.
    fn bar(&mut self, id: &str) -> bool {
        let is_named =
            matches!(&self.policy, Policy::Named(names) if names.iter().any(|name| name == name_in_id(id)));
        if is_named || !self.barred.insert(id.into()) {
            return false;
        }
        self.failed.insert(id.into());
        self.choices = Choices::default();
        true
    }
}

/// The tries at one piece of work.
#[derive(Default)]
pub struct Fallback {
    /// The first fault of a kernel, and the kernels as they were then.
    first: Option<(Fault, Kernels)>,
}

impl Fallback {
    /// If the work should be tried again with newly chosen kernels, returns a warning that says why. Otherwise it
    /// returns the fault to report.
    pub fn after(&mut self, fault: Fault, kernels: &mut Kernels) -> Result<String, Fault> {
        let before = kernels.clone();
        if let Some(id) = fault.faulty_kernel().filter(|id| kernels.bar(id)) {
            let warning = not_used(name_in_id(id), &fault);
            self.first.get_or_insert((fault, before));
            return Ok(warning);
        }
        let has_run_out =
            matches!(fault.status, Status::Unsupported | Status::WrongResult) || fault.kernel.is_some();
        match self.first.take().filter(|_| has_run_out && !fault.may_be_reset()) {
            // No kernel did better, so the cause may be the size, and smaller ones keep the kernels that they had.
            Some((first, original)) => {
                *kernels = original;
                Err(first)
            }
            None => Err(fault),
        }
    }
}

pub fn not_used(variant: &str, fault: &Fault) -> String {
    format!("the kernel {variant} is not used, as it failed with {fault}")
}

#[test]
fn if_no_kernel_does_better_the_first_fault_stands_and_none_is_blamed() {
    let wrong = |id: &str| Fault { kernel: Some(id.into()), ..Fault::new(Status::WrongResult, id) };
    let (mut fallback, mut kernels) = (Fallback::default(), Kernels::new(Policy::Untuned));
    assert!(
        fallback.after(wrong("map:a"), &mut kernels).is_ok()
            && fallback.after(wrong("map:b"), &mut kernels).is_ok()
    );
    assert_eq!(
        fallback.after(Fault::new(Status::Unsupported, "none is left"), &mut kernels),
        Err(wrong("map:a"))
    );
    assert!(kernels.failed.is_empty() && kernels.barred.is_empty());
}
