//! A plan that is resident on an adapter, ready to run.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use super::{Pacer, Resident, Session};
use crate::gpu::{Command, Pipeline};
use crate::graph::Step;
use crate::kernels::memory;
use crate::plan::{Dispatch, Plan};
use crate::status::{Fault, Stage};
use crate::tensor::Region;

pub struct Runner {
    pub plan: Plan,
    pub memory: Resident,
    pub(super) gather: Pipeline,
    /// One for each node.
    pipelines: Vec<Pipeline>,
    pacer: Pacer,
    pub step: Cell<Step>,
}

impl Runner {
    pub fn load(session: &Rc<Session>, plan: Plan) -> Result<Self, Fault> {
        Self::load_unless_spilled(session, plan, None)
    }

    /// Gives up as soon as some memory stays far slower than `safe_gbps`. It compiles before it allocates,
    /// because a driver that compiles with its memory nearly full may die.
    pub fn load_unless_spilled(
        session: &Rc<Session>,
        plan: Plan,
        safe_gbps: Option<f64>,
    ) -> Result<Self, Fault> {
        let nodes = plan.graph.nodes.iter().zip(&plan.schedules);
        let pipelines =
            nodes.map(|(node, schedule)| session.pipeline(&schedule.kernel.shader, node.buffer_count()));
        let pipelines = pipelines.collect::<Result<_, _>>()?;
        let gather = session.pipeline(&memory::gather(), 2)?;
        let memory = Resident::new(session, &plan.graph, &plan.layout, safe_gbps)?;
        let step = Cell::new(Step { number: 0, learns: true });
        let runner = Self { plan, memory, gather, pipelines, pacer: Pacer::new(), step };
        session.during(Stage::Fill, || runner.upload_given_values())?;
        Ok(runner)
    }

    pub fn session(&self) -> &Session {
        &self.memory.session
    }

    pub fn begin_step(&self, learns: bool) {
        self.step.update(|step| Step { number: step.number.saturating_add(1), learns });
    }

    /// Runs some pieces of the node at `position`, and gives their time.
    pub fn run_pieces(
        &self,
        position: usize,
        pieces: impl Iterator<Item = Region>,
    ) -> Result<Duration, Fault> {
        self.pacer.run(self.session(), pieces.map(|piece| self.command(position, &piece)))
    }

    /// Runs `count` whole steps, and gives their time. A step of a graph without nodes reads its memory.
    pub fn time_steps(&self, count: u64) -> Result<Duration, Fault> {
        self.session().during(Stage::Time, || {
            if self.plan.schedules.is_empty() {
                return self.memory.check(count);
            }
            let elapsed = self.run_steps(count, false)?;
            self.session().confirm_submits()?;
            Ok(elapsed)
        })
    }

    /// Runs one step that learns, for a caller that checks the results itself.
    pub fn train_once(&self) -> Result<(), Fault> {
        self.session().during(Stage::Verify, || self.run_steps(1, true).map(drop))
    }

    fn run_steps(&self, count: u64, learns: bool) -> Result<Duration, Fault> {
        let nodes = (0..count)
            .inspect(|_| self.begin_step(learns))
            .flat_map(|_| self.plan.schedules.iter().enumerate());
        let commands = nodes.flat_map(|(position, schedule)| {
            schedule.pieces.iter().map(move |piece| self.command(position, &piece))
        });
        self.pacer.run(self.session(), commands)
    }

    fn command(&self, position: usize, piece: &Region) -> (Command<'_>, f64) {
        let Plan { graph, layout, schedules } = &self.plan;
        let (node, schedule) = (&graph.nodes[position], &schedules[position]);
        let dispatch = Dispatch::new(graph, layout, node, piece, self.step.get());
        let command = Command {
            pipeline: &self.pipelines[position],
            params: dispatch.uniform,
            buffers: dispatch.buffers.iter().map(|&buffer| &self.memory.buffers[buffer]).collect(),
            grid: schedule.kernel.grid(piece).map(|groups| groups as u32),
        };
        (command, schedule.estimated_seconds(node, piece))
    }
}
