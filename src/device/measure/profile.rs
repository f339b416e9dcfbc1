//! Where a step's time goes, op by op.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::stats::six_digits;
use crate::base::status::{Fault, Stage};
use crate::compute::graph::{Access, Cost, Operand};
use crate::compute::tensor::Loop;
use crate::device::exec::{Runner, Sample, timing};

const TIMING_CAP: Duration = Duration::from_millis(200);

/// The nodes of a step that have one op and one shape.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OpTime {
    pub op: String,
    pub matrices: u64,
    pub rows: u64,
    pub cols: u64,
    pub depth: u64,
    pub kernel: String,
    pub count: u64,
    /// Of all `count` together.
    pub total_ns: u64,
    /// By what the op computes, useful or not.
    pub gflops: Option<f64>,
    /// By the sizes of its operands, for an op that has no `gflops`.
    pub gbps: Option<f64>,
}

impl Runner {
    /// Times one node of each kind by itself, slowest kind first.
    pub fn profile(&self) -> Result<Vec<OpTime>, Fault> {
        let graph = &self.plan.graph;
        self.begin_step(false);
        let time = |(position, count): (usize, u64)| {
            let (node, schedule) = (&graph.nodes[position], &self.plan.schedules[position]);
            let run = |times| self.run_pieces(position, (0..times).flat_map(|_| schedule.pieces.iter()));
            let sample = |times| Ok(Sample::of(run(times)?, times));
            // A first run that is too long to repeat becomes the result, so it must not be a stall.
            let first = run(1)?;
            let first = if first < TIMING_CAP { first } else { first.min(run(1)?) };
            let ns = timing::rough(first, TIMING_CAP, sample)?.step_ns().median;
            let moved_bytes = |operand: &Operand| {
                graph[operand.tensor].bytes() as f64
                    * if operand.access == Access::Update { 2.0 } else { 1.0 }
            };
            let (flops, bytes) = match node.op.cost(node) {
                Cost::Flops { per_step, .. } => (Some(f64::from(per_step) * node.work(&node.space)), None),
                Cost::Bytes => (None, Some(node.operands.iter().map(moved_bytes).sum::<f64>())),
                Cost::Unrated => (None, None),
            };
            Ok(OpTime {
                op: node.name().into(),
                matrices: node.space.outer_len(),
                rows: node.space[Loop::Row].len(),
                cols: node.space[Loop::Col].len(),
                depth: node.space[Loop::Depth].len(),
                kernel: schedule.kernel.variant.name.clone(),
                count,
                total_ns: (ns * count as f64) as u64,
                gflops: flops.map(|flops| six_digits(flops / ns)),
                gbps: bytes.map(|bytes| six_digits(bytes / ns)),
            })
        };
        self.session().during(Stage::Time, || {
            let mut times = graph.kinds_of_node().into_iter().map(time).collect::<Result<Vec<_>, Fault>>()?;
            self.session().confirm_submits()?;
            times.sort_by_key(|time| std::cmp::Reverse(time.total_ns));
            Ok(times)
        })
    }
}
