//! What has to be known before a probe: the kernels to use, and the adapter's own limits.

use super::Survey;
use crate::interrupt::Interrupted;
use crate::status::{Fault, Stage, Status};
use crate::tune::Policy;
use crate::workload::Workload;

impl Survey<'_> {
    /// Tunes the workload's ops, unless `choices` already has a kernel for each of them.
    fn tune(&mut self, workload: &Workload) -> Result<Result<(), Fault>, Interrupted> {
        if self.choices.cover(&workload.graph()) {
            return Ok(Ok(()));
        }
        self.observer.tuning(&self.shape(workload));
        let max_bytes = self.guard.cap_bytes();
        let mut tuned = self.prober.tune(workload, &self.policy, max_bytes)?;
        // A lost device while compiling is a kernel's fault too, because wgpu loses the device when the
        // driver refuses a pipeline.
        let is_of_a_kernel = |fault: &&Fault| {
            matches!(
                (fault.status, fault.stage),
                (Status::Crashed | Status::Killed, _) | (Status::DeviceLost, Some(Stage::Compile))
            )
        };
        while let Some(fault) =
            tuned.as_ref().err().filter(is_of_a_kernel).filter(|_| self.policy == Policy::Tune)
        {
            let rest = if self.prober.forgo_matrix_units() {
                "without the experimental matrix units"
            } else {
                self.policy = Policy::Untuned;
                "with the portable kernels"
            };
            self.observer.warn(&format!("tuning failed with {fault}; going on {rest}"));
            tuned = self.prober.tune(workload, &self.policy, max_bytes)?;
        }
        Ok(tuned.map(|tuned| {
            tuned.warnings.iter().for_each(|warning| self.observer.warn(warning));
            self.choices = tuned.choices;
        }))
    }

    /// Measures the adapter's roofline, unless this run already has. If measuring fails, the rows have no
    /// roofline.
    fn find_roofline(&mut self) -> Result<Result<(), Fault>, Interrupted> {
        let device = self.device();
        if self.journal.roofline(&device).is_some() {
            return Ok(Ok(()));
        }
        self.observer.roofline();
        let measured = self.prober.roofline(self.guard.cap_bytes())?;
        self.journal.rooflines.push((device, measured.clone().unwrap_or_default()));
        Ok(measured.map(drop).or_else(|fault| {
            if fault.may_be_reset() {
                return Err(fault);
            }
            self.observer.warn(&format!(
                "the adapter's own limits are unknown, as measuring them failed with {fault}"
            ));
            Ok(())
        }))
    }

    /// Tunes the kernels and measures the roofline. This does not count against the search's time limit.
    pub(super) fn prepare(&mut self, workload: &Workload) -> Result<Result<(), Fault>, Interrupted> {
        match self.tune(workload)? {
            Ok(()) => self.find_roofline(),
            failed => Ok(failed),
        }
    }
}
