//! Running a step and holding its results against the f64 twins.

use std::time::Duration;

use super::Runner;
use crate::graph::{Loop, Node, Op, Operand, Region, Span};
use crate::reference;
use crate::status::{Fault, Stage, Status};

/// A spot check of a matmul needs this many whole columns of `b`.
const SPOT_COLS: u64 = 16;
/// The longest reduction that a sampled patch runs, in pieces.
const SAMPLED_PIECES: usize = 4;

/// How much of each node's output is recomputed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Coverage {
    Everything,
    /// The first row, the last row and a random row of every patch. Patches lie within shards, so this
    /// includes both ends of every shard, and some of what every dispatch wrote.
    Spots,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Verified {
    /// The time of the step's own dispatches.
    pub elapsed: Duration,
    /// The largest error, as a share of its tolerance.
    pub worst_error: f64,
}

impl Runner {
    /// Runs one step, checking each node before a later one can reuse its buffers.
    pub fn verify(&self, coverage: Coverage) -> Result<Verified, Fault> {
        self.session().during(Stage::Verify, || {
            let mut verified = Verified::default();
            for (position, schedule) in self.plan.schedules.iter().enumerate() {
                verified.elapsed += self.run_pieces(position, schedule.pieces.iter())?;
                verified.worst_error = verified.worst_error.max(self.check_node(position, coverage)?);
            }
            Ok(verified)
        })
    }

    /// Runs and checks patches from all over each node for about `budget`, and gives the seconds that a
    /// whole step would take at the pace of each node's sample.
    pub fn verify_sample(&self, budget: Duration) -> Result<f64, Fault> {
        let node_budget = budget / self.plan.schedules.len() as u32;
        self.session().during(Stage::Verify, || {
            (0..self.plan.schedules.len()).map(|position| self.sample_node(position, node_budget)).sum()
        })
    }

    fn sample_node(&self, position: usize, budget: Duration) -> Result<f64, Fault> {
        let (node, pieces) = (&self.plan.graph.nodes[position], &self.plan.schedules[position].pieces);
        let last = pieces.patch_count() - 1;
        let mut order = [last, 0].into_iter().chain(std::iter::repeat_with(|| fastrand::u64(..=last)));
        let (mut elapsed, mut work, mut done) = (Duration::ZERO, 0.0, Vec::new());
        while done.len() as u64 <= last && (done.len() < 2 || elapsed < budget) {
            let index = order.find(|index| !done.contains(index)).expect("the order is endless");
            let patch = pieces.patch(index);
            // At the ceiling of a large card, a single patch's whole reduction can take minutes.
            let run: Vec<_> = pieces.of_patch(patch).take(SAMPLED_PIECES).collect();
            let reached = patch.with(Loop::Depth, Span::new(0, run[run.len() - 1][Loop::Depth].end));
            elapsed += self.run_pieces(position, run.into_iter())?;
            work += node.work(&reached);
            self.check_spots(node, &reached)?;
            done.push(index);
        }
        Ok(elapsed.as_secs_f64() * node.work(&node.space) / work)
    }

    /// Checks a node that has just run, and gives its worst error.
    pub fn check_node(&self, position: usize, coverage: Coverage) -> Result<f64, Fault> {
        let (node, pieces) = (&self.plan.graph.nodes[position], &self.plan.schedules[position].pieces);
        match coverage {
            Coverage::Everything => {
                worst((0..node.space.outer_len()).map(|index| self.check(node, &node.space.matrix(index))))
            }
            Coverage::Spots => worst(pieces.patches().map(|patch| self.check_spots(node, &patch))),
        }
    }

    fn check_spots(&self, node: &Node, patch: &Region) -> Result<f64, Fault> {
        let picks: [fn(u64) -> u64; 3] = [|_| 0, |last| last, |last| fastrand::u64(..=last)];
        worst(picks.into_iter().map(|pick| {
            let (rows, cols) = (patch[Loop::Row], patch[Loop::Col]);
            let width = if matches!(node.op, Op::Matmul(_)) { cols.len().min(SPOT_COLS) } else { cols.len() };
            let first_col = cols.start + pick(cols.len() - width);
            let spot = patch
                .matrix(pick(patch.outer_len() - 1))
                .with(Loop::Row, Span::single(rows.start + pick(rows.len() - 1)))
                .with(Loop::Col, Span::new(first_col, first_col + width));
            self.check(node, &spot)
        }))
    }

    /// Recomputes part of one matrix from the inputs as the GPU holds them.
    fn check(&self, node: &Node, region: &Region) -> Result<f64, Fault> {
        let graph = &self.plan.graph;
        let spans = |operand: &Operand| operand.spans(&graph[operand.tensor].shape, region);
        let read = |operand: &Operand| self.read(operand.tensor, &spans(operand));
        let inputs = node.inputs.iter().map(read).collect::<Result<Vec<_>, _>>()?;

        let mut worst_error: f64 = 0.0;
        for (output, expected) in node.outputs.iter().zip(reference::expected(node, region, &inputs)) {
            let got = read(output)?;
            assert_eq!(got.values.len(), expected.len(), "the twin of {:?} has another shape", node.op);
            for (at, (&value, expected)) in got.values.iter().zip(expected).enumerate() {
                let error = expected.error_share(value);
                if error > 1.0 {
                    let mut index: Vec<u64> = spans(output).iter().map(|span| span.start).collect();
                    let rank = index.len();
                    index[rank - 2] += (at / got.cols) as u64;
                    index[rank - 1] += (at % got.cols) as u64;
                    let name = graph[output.tensor].name;
                    let detail =
                        format!("{name}{index:?} is {value:e} but should be {:e}", expected.value as f32);
                    return Err(Fault::new(Status::WrongResult, detail));
                }
                worst_error = worst_error.max(error);
            }
        }
        Ok(worst_error)
    }
}

fn worst(mut errors: impl Iterator<Item = Result<f64, Fault>>) -> Result<f64, Fault> {
    errors.try_fold(0.0, |worst: f64, error| Ok(worst.max(error?)))
}
