//! Running parts of a step that is too long to run whole, and telling from them how long it would take.

use std::time::Duration;

use super::{Runner, Sample};
use crate::base::status::{Fault, Stage};
use crate::compute::tensor::{Loop, Region, Span};

/// A sampled patch runs at most this many pieces of its reduction, and no more once it is this deep.
const SAMPLED_PIECES: usize = 4;
const SAMPLED_DEPTH: u64 = 16_384;

impl Runner {
    /// Returns the first pieces of a patch of the node at `position`, and the region that they cover. At the ceiling
    /// of a large card, a single patch's whole reduction can take minutes.
    pub fn start_of_patch(&self, position: usize, index: u64) -> (Vec<Region>, Region) {
        let pieces = &self.plan.schedules[position].pieces;
        let patch = pieces.patch(index);
        let mut run: Vec<_> = pieces.of_patch(patch).take(SAMPLED_PIECES).collect();
        let start = run[0][Loop::Depth].start;
        run.retain(|piece| piece[Loop::Depth].start < start + SAMPLED_DEPTH);
        let depth = Span::new(start, run[run.len() - 1][Loop::Depth].end);
        (run, patch.with(Loop::Depth, depth))
    }

    /// Runs `patches` random patches of each kind of node, with no checks between them, and gives the time of a
    /// whole step at that pace.
    pub fn time_sample(&self, patches: u64) -> Result<Sample, Fault> {
        self.session().during(Stage::Time, || {
            self.begin_step(false);
            let latency = self.session().latency()?;
            let mut sample = Sample::of(Duration::ZERO, 1);
            for (position, count) in self.plan.graph.kinds_of_node() {
                let (node, pieces) =
                    (&self.plan.graph.nodes[position], &self.plan.schedules[position].pieces);
                let draw = |_| self.start_of_patch(position, fastrand::u64(..pieces.patch_count()));
                let (runs, reached): (Vec<_>, Vec<_>) = (0..patches).map(draw).unzip();
                let share =
                    reached.iter().map(|region| node.work(region)).sum::<f64>() / node.work(&node.space);
                let elapsed = self.run_pieces(position, runs.into_iter().flatten())?;
                sample.elapsed += elapsed;
                // In a whole step, short nodes would share a submit.
                sample.step_ns += count as f64 * latency.taken_from(elapsed).as_nanos() as f64 / share;
            }
            self.session().confirm_submits().map(|()| sample)
        })
    }
}
