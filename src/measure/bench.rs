//! Timing a workload from a program of one's own, such as a criterion bench.

use std::time::Duration;

use super::{Coverage, Policy, Runner, Session, tune};
use crate::plan::{BufferLimits, Layout};
use crate::workload::Workload;
use crate::{Error, adapter, gpu, guard};

/// An open adapter in this process.
///
/// A driver that crashes takes the process with it, so keep to shapes that fit, and leave the search for
/// a ceiling to the `vramceil` command, which probes in a worker.
pub struct Gpu(std::rc::Rc<Session>);

/// A workload that is resident on a [`Gpu`] and has been verified there.
pub struct Loaded(Runner);

impl Gpu {
    /// Opens the best adapter that `selector` names, as `--adapter` does, or the best of all.
    pub fn open(selector: Option<&str>) -> Result<Self, Error> {
        let adapter = adapter::select(&gpu::adapters(), selector)?.swap_remove(0);
        Ok(Self(Session::open(adapter, |_| ())?))
    }

    /// The adapter's name and backend.
    pub fn name(&self) -> String {
        self.0.adapter.label()
    }

    /// Loads `workload` with the kernels that are fastest on this adapter, and verifies one step.
    pub fn load(&self, workload: &Workload) -> Result<Loaded, Error> {
        self.load_with_kernels(workload, &[])
    }

    /// Like [`Gpu::load`], but with the named kernels, as `--kernel` does, for the ops that they compute.
    pub fn load_with_kernels(&self, workload: &Workload, kernels: &[&str]) -> Result<Loaded, Error> {
        let (session, adapter) = (&self.0, &self.0.adapter);
        workload.validate()?;
        let graph = workload.graph();
        let planned_bytes = Layout::new(&graph, BufferLimits::new(adapter, None))?.planned_bytes();
        guard::Guard::new(adapter, None).admit(planned_bytes)?;
        let policy = Policy::Named(Policy::variants_named(kernels.iter().copied(), &graph, adapter)?);
        let choices = tune(session, &graph, &policy, None)?.choices;
        let runner = Runner::load(session, choices.plan(graph, adapter, None)?)?;
        runner.verify(Coverage::Spots)?;
        Ok(Loaded(runner))
    }
}

impl Loaded {
    /// Runs `steps` steps, and gives the time that the adapter took over them.
    pub fn time(&self, steps: u64) -> Result<Duration, Error> {
        Ok(self.0.time_steps(steps)?)
    }

    /// The kernels in use, as the `kernel` column gives them.
    pub fn kernels(&self) -> String {
        self.0.plan.kernel_names()
    }
}
