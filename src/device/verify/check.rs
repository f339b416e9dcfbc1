//! Running a step and comparing its results with the f64 references.

use std::time::Duration;

use crate::base::status::{Fault, Stage, Status};
use crate::compute::graph::{Access, ColumnUse, Node, Operand, Reduction};
use crate::compute::kernels::Need;
use crate::compute::reference::Inputs;
use crate::compute::tensor::{Lookup, Loop, Region, Span};
use crate::device::exec::Runner;

/// The width of a spot check, where an op lets it be less than a row. A matmul needs as many columns of `b`.
const SPOT_COLS: u64 = 16;
/// A node is run and spot-checked in parts, so that the host holds no more for a larger one.
const PATCHES_AT_ONCE: u64 = 256;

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
            self.begin_step(true);
            let mut verified = Verified::default();
            for (position, schedule) in self.plan.schedules.iter().enumerate() {
                let pieces = &schedule.pieces;
                let batch = if coverage == Coverage::Spots { PATCHES_AT_ONCE } else { pieces.patch_count() };
                for patches in Span::new(0, pieces.patch_count()).split_every(batch) {
                    let run =
                        (patches.start..patches.end).flat_map(|index| pieces.of_patch(pieces.patch(index)));
                    let part =
                        self.run_checked(position, run, &self.regions(position, patches, coverage)?)?;
                    verified.elapsed += part.elapsed;
                    verified.worst_error = verified.worst_error.max(part.worst_error);
                }
            }
            Ok(verified)
        })
    }

    /// Runs and checks patches from all over the nodes for about `budget`, and gives the seconds that a
    /// whole step would take at the pace of each node's sample. One node stands for all that are alike,
    /// as a model's layers are.
    pub fn verify_sample(&self, budget: Duration) -> Result<f64, Fault> {
        let kinds = self.plan.graph.kinds_of_node();
        self.session().during(Stage::Verify, || {
            self.begin_step(true);
            let budget = budget / kinds.len() as u32;
            kinds
                .iter()
                .map(|&(position, count)| Ok(count as f64 * self.sample_node(position, budget)?))
                .sum()
        })
    }

    fn sample_node(&self, position: usize, budget: Duration) -> Result<f64, Fault> {
        let (node, pieces) = (&self.plan.graph.nodes[position], &self.plan.schedules[position].pieces);
        let (last, latency) = (pieces.patch_count() - 1, self.session().latency()?);
        let mut order = [last, 0].into_iter().chain(std::iter::repeat_with(|| fastrand::u64(..=last)));
        let (mut elapsed, mut work, mut done) = (Duration::ZERO, 0.0, Vec::new());
        while done.len() as u64 <= last && (done.len() < 2 || elapsed < budget) {
            let index = order.find(|index| !done.contains(index)).expect("the order is endless");
            let (run, reached) = self.start_of_patch(position, index);
            let spots = self.spots(node, &reached)?;
            // In a whole step, short nodes would share a submit.
            elapsed += latency.taken_from(self.run_checked(position, run.into_iter(), &spots)?.elapsed);
            work += node.work(&reached);
            done.push(index);
        }
        Ok(elapsed.as_secs_f64() * node.work(&node.space) / work)
    }

    /// What to check of some patches of a node, each part within one matrix. `Everything` takes them all.
    pub fn regions(&self, position: usize, patches: Span, coverage: Coverage) -> Result<Vec<Region>, Fault> {
        let (node, pieces) = (&self.plan.graph.nodes[position], &self.plan.schedules[position].pieces);
        if coverage == Coverage::Everything {
            return Ok((0..node.space.outer_len()).map(|index| node.space.matrix(index)).collect());
        }
        let spots = (patches.start..patches.end).map(|index| self.spots(node, &pieces.patch(index)));
        Ok(spots.collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// Most of a table's gradient is zero, so there the spots include rows that tokens do look up. An expert
    /// computes only the rows that chose it, so there the spots are among those.
    fn spots(&self, node: &Node, patch: &Region) -> Result<Vec<Region>, Fault> {
        let mut spots = corner_and_random_spots(node, patch);
        if let Reduction::Scatter { lookup, .. } = node.reduction {
            let mut hit = self.looked_up(node, lookup, patch, [Loop::Depth, Loop::Row])?;
            hit.retain(|&row| patch[Loop::Row].contains(row));
            let chosen = [hit.first(), hit.last(), fastrand::choice(&hit)].into_iter().flatten();
            spots.extend(
                spots
                    .clone()
                    .into_iter()
                    .zip(chosen)
                    .map(|(spot, &row)| spot.with(Loop::Row, Span::single(row))),
            );
        }
        if node.routing().is_some() {
            let inputs = self.read_operands(node, patch, |operand| operand.name == "experts")?;
            let chosen =
                (patch[Loop::Row].start..).zip(inputs.values("experts").iter().map(|id| id.abs() as u64));
            let hit: Vec<_> = chosen.filter(|&(_, expert)| patch[Loop::KvHead].contains(expert)).collect();
            let rows = [hit.first(), hit.last(), fastrand::choice(&hit)].into_iter().flatten();
            let moved = |(spot, &(row, expert)): (Region, _)| {
                spot.with(Loop::Row, Span::single(row)).with(Loop::KvHead, Span::single(expert))
            };
            spots = spots.into_iter().zip(rows).map(moved).collect();
        }
        Ok(spots)
    }

    /// Runs some pieces of a node, and checks some regions that they complete.
    pub fn run_checked(
        &self,
        position: usize,
        pieces: impl Iterator<Item = Region>,
        regions: &[Region],
    ) -> Result<Verified, Fault> {
        let node = &self.plan.graph.nodes[position];
        let is_overwritten = |operand: &Operand| operand.access == Access::Update;
        let before = regions.iter().map(|region| self.read_operands(node, region, is_overwritten));
        let before = before.collect::<Result<Vec<_>, _>>()?;
        let mut verified = Verified { elapsed: self.run_pieces(position, pieces)?, worst_error: 0.0 };
        for (region, before) in regions.iter().zip(before) {
            verified.worst_error = verified.worst_error.max(self.check(position, region, before)?);
        }
        Ok(verified)
    }

    fn read_operands(
        &self,
        node: &Node,
        region: &Region,
        is_wanted: impl Fn(&Operand) -> bool,
    ) -> Result<Inputs, Fault> {
        let read = |operand: &Operand| {
            let spans = node.spans(operand, &self.plan.graph[operand.tensor], region);
            Ok((operand.name, self.read(operand.tensor, &spans)?))
        };
        node.operands
            .iter()
            .filter(|operand| is_wanted(operand))
            .map(read)
            .collect::<Result<_, _>>()
            .map(|operands| Inputs { operands, ..Inputs::default() })
    }

    /// The rows of its table that a node looks up in `region`, given the loops over its tokens and its table.
    fn looked_up(
        &self,
        node: &Node,
        lookup: Lookup,
        region: &Region,
        [tokens, table]: [Loop; 2],
    ) -> Result<Vec<u64>, Fault> {
        let inputs = self.read_operands(node, region, |operand| operand.name == "ids")?;
        Ok(lookup.rows(region[tokens], inputs.values("ids"), node.space[table].len()))
    }

    /// One token's lookup needs only one row of a table that may take gigabytes, and one run only its own depth.
    fn narrowed(&self, node: &Node, region: &Region) -> Result<Region, Fault> {
        if let Reduction::InRuns(_) = node.reduction {
            return Ok(region.with(Loop::Depth, node.depth_of(region).within(region[Loop::Depth])));
        }
        let (Reduction::Gather(lookup), 1) = (node.reduction, region[Loop::Row].len()) else {
            return Ok(*region);
        };
        let id = self.looked_up(node, lookup, region, [Loop::Row, Loop::Depth])?[0];
        Ok(region.with(Loop::Depth, Span::single(id.min(region[Loop::Depth].end - 1))))
    }

    /// Recomputes part of one matrix from the inputs as the GPU holds them, and from what the outputs held `before`.
    fn check(&self, position: usize, region: &Region, before: Inputs) -> Result<f64, Fault> {
        let node = &self.plan.graph.nodes[position];
        let (graph, region) = (&self.plan.graph, &self.narrowed(node, region)?);
        // A sample may stop before it comes to a run.
        if region[Loop::Depth].len() == 0 {
            return Ok(0.0);
        }
        let spans = |operand: &Operand| node.spans(operand, &graph[operand.tensor], region);
        let is_input = |operand: &Operand| matches!(operand.access, Access::Read | Access::Intermediate);
        let mut inputs = self.read_operands(node, region, is_input)?;
        inputs.operands.extend(before.operands);
        let variant = self.plan.schedules[position].kernel.variant;
        if variant.matrix_side().is_some() {
            inputs.factor_dtype = node.dtype;
        }
        inputs.is_rounded_in_runs = variant.needs.contains(&Need::Blocks);

        let references = node.op.reference(node, region, self.step.get(), &inputs);
        assert_eq!(
            references.len(),
            node.outputs().count(),
            "the reference of {:?} lacks an output",
            node.op
        );
        let mut worst_error: f64 = 0.0;
        for (output, expected) in node.outputs().zip(references) {
            let got = self.read(output.tensor, &spans(output))?;
            assert_eq!(got.values.len(), expected.len(), "the reference of {:?} has another shape", node.op);
            for (at, (&value, expected)) in got.values.iter().zip(expected).enumerate() {
                let error = expected.error_share(value, graph[output.tensor].dtype);
                if error > 1.0 {
                    let mut index: Vec<u64> = spans(output).iter().map(|span| span.start).collect();
                    let rank = index.len();
                    index[rank - 2] += (at / got.cols) as u64;
                    index[rank - 1] += (at % got.cols) as u64;
                    let name = &graph[output.tensor].name;
                    let detail =
                        format!("{name}{index:?} is {value:e} but should be {:e}", expected.value as f32);
                    let kernel = self.plan.schedules[position].kernel.shader.kernel.clone();
                    return Err(Fault { kernel, ..Fault::new(Status::WrongResult, detail) });
                }
                worst_error = worst_error.max(error);
            }
        }
        Ok(worst_error)
    }
}

fn corner_and_random_spots(node: &Node, patch: &Region) -> Vec<Region> {
    let (rows, cols) = (patch[Loop::Row], patch[Loop::Col]);
    let by_column = matches!(node.definition.columns, ColumnUse::Split | ColumnUse::Elementwise);
    let width = if by_column { cols.len().min(SPOT_COLS) } else { cols.len() };
    let picks: [fn(u64) -> u64; 3] = [|_| 0, |last| last, |last| fastrand::u64(..=last)];
    let spot = |pick: fn(u64) -> u64| {
        let first_col = cols.start + pick(cols.len() - width);
        patch
            .matrix(pick(patch.outer_len() - 1))
            .with(Loop::Row, Span::single(rows.start + pick(rows.len() - 1)))
            .with(Loop::Col, Span::new(first_col, first_col + width))
    };
    picks.map(spot).into()
}
