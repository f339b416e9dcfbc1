//! A plan that is resident on an adapter, ready to run.

use std::rc::Rc;
use std::time::Duration;

use super::{Pacer, Resident, Session};
use crate::gpu::{Command, Pipeline};
use crate::graph::Region;
use crate::kernels::memory;
use crate::plan::{Dispatch, Params, Plan};
use crate::status::{Fault, Stage};

pub struct Runner {
    pub plan: Plan,
    pub(super) memory: Resident,
    pub(super) gather: Pipeline,
    /// One for each node.
    pipelines: Vec<Pipeline>,
    pacer: Pacer,
}

impl Runner {
    /// Compiles before it allocates: a driver that compiles with its memory nearly full may die.
    pub fn load(session: &Rc<Session>, plan: Plan) -> Result<Self, Fault> {
        let nodes = plan.graph.nodes.iter().zip(&plan.schedules);
        let pipelines =
            nodes.map(|(node, schedule)| session.pipeline(&schedule.kernel.shader, node.operands().count()));
        let pipelines = pipelines.collect::<Result<_, _>>()?;
        let gather = session.pipeline(&memory::gather(), 2)?;
        let memory = Resident::new(session, &plan.graph, &plan.layout)?;
        let runner = Self { plan, memory, gather, pipelines, pacer: Pacer::new() };
        session.during(Stage::Fill, || runner.upload_given_values())?;
        Ok(runner)
    }

    pub fn session(&self) -> &Session {
        &self.memory.session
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
            let nodes = (0..count).flat_map(|_| self.plan.schedules.iter().enumerate());
            let commands = nodes.flat_map(|(position, schedule)| {
                schedule.pieces.iter().map(move |piece| self.command(position, &piece))
            });
            let elapsed = self.pacer.run(self.session(), commands)?;
            self.session().confirm_submits()?;
            Ok(elapsed)
        })
    }

    fn command(&self, position: usize, piece: &Region) -> (Command<'_>, f64) {
        let Plan { graph, layout, schedules } = &self.plan;
        let (node, schedule) = (&graph.nodes[position], &schedules[position]);
        let dispatch = Dispatch::new(graph, layout, node, piece);
        let command = Command {
            pipeline: &self.pipelines[position],
            params: bytemuck::bytes_of::<Params>(&dispatch.params).to_vec(),
            buffers: dispatch.buffers.iter().map(|&buffer| &self.memory.buffers[buffer]).collect(),
            grid: schedule.kernel.grid(piece).map(|groups| groups as u32),
        };
        (command, schedule.estimated_seconds(node, piece))
    }
}
