//! From a graph and an adapter's limits to buffers and dispatches. Pure: nothing here needs a GPU.

mod bundles;
mod dispatch;
mod kernel;
mod layout;
mod limits;
mod pieces;
mod placement;
mod shards;
mod split;
#[cfg(test)]
mod tests;

use std::time::Duration;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

pub use dispatch::Dispatch;
pub use kernel::Kernel;
pub use layout::{BLOCK_BYTES, Layout};
pub use limits::PlanLimits;
pub use pieces::Pieces;
pub use shards::Shards;
pub use split::Split;

use crate::base::status::Fault;
use crate::compute::graph::{Graph, Node, Step};
use crate::compute::kernels::Variant;
use crate::compute::tensor::Region;

/// How long a submit should take: far below any watchdog, and far above the cost of submitting.
pub const SUBMIT_TIME: Duration = Duration::from_millis(50);

/// The name of a variant, and how fast it ran on the adapter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    pub variant: String,
    /// In the units of [`Kernel::padded_work`].
    pub work_per_second: f64,
}

impl Choice {
    pub fn new(variant: &Variant, work_per_second: f64) -> Self {
        Self { variant: variant.name.clone(), work_per_second }
    }
}

/// How one node runs.
#[derive(Clone, Debug)]
pub struct Schedule {
    pub kernel: Kernel,
    pub pieces: Pieces,
    split: Option<Split>,
    work_per_second: f64,
}

impl Schedule {
    /// The node's kernel, and then those that a split reduction needs.
    pub fn kernels(&self) -> impl Iterator<Item = &Kernel> {
        [&self.kernel].into_iter().chain(self.split.iter().flat_map(|split| &split.kernels))
    }

    pub fn estimated_seconds(&self, node: &Node, region: &Region) -> f64 {
        self.kernel.padded_work(node, region) / self.work_per_second
    }
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub graph: Graph,
    pub layout: Layout,
    /// One for each node.
    pub schedules: Vec<Schedule>,
}

impl Plan {
    /// The layout takes no account of the kernels, so their choice cannot change the memory used.
    pub fn new(graph: Graph, limits: PlanLimits, choose: impl Fn(&Node) -> Choice) -> Result<Self, Fault> {
        let layout = Layout::new(&graph, limits).map_err(Fault::unsupported)?;
        Ok(Self::on(graph, layout, choose))
    }

    /// `layout` must be that of `graph`.
    pub fn on(graph: Graph, layout: Layout, choose: impl Fn(&Node) -> Choice) -> Self {
        let schedule = |node| {
            let Choice { variant, work_per_second } = choose(node);
            let kernel = Kernel::named(&variant, node);
            let pieces =
                Pieces::new(&graph, node, &layout, &kernel, work_per_second * SUBMIT_TIME.as_secs_f64());
            Schedule { split: Split::new(node, &kernel, &layout), kernel, pieces, work_per_second }
        };
        let schedules = graph.nodes.iter().map(schedule).collect();
        Self { graph, layout, schedules }
    }

    /// The dispatches of one piece of the node at `position`: one, or two if its reduction is split.
    pub fn dispatches(&self, position: usize, piece: &Region, step: Step) -> Vec<Dispatch> {
        let (node, Schedule { kernel, split, .. }) = (&self.graph.nodes[position], &self.schedules[position]);
        let whole = Dispatch::new(&self.graph, &self.layout, node, kernel, piece, step);
        split
            .as_ref()
            .and_then(|split| split.of(node, &whole, piece, &self.layout))
            .map_or_else(|| vec![whole], Vec::from)
    }

    pub fn uses_matrix_units(&self) -> bool {
        self.schedules.iter().any(|schedule| schedule.kernel.variant.matrix_side().is_some())
    }

    pub fn estimated_step_seconds(&self) -> f64 {
        let nodes = self.graph.nodes.iter().zip(&self.schedules);
        nodes.map(|(node, schedule)| schedule.estimated_seconds(node, &node.space)).sum()
    }

    /// The variants in use, in order, joined by `+`.
    pub fn kernel_names(&self) -> String {
        let names: IndexSet<&str> = self.schedules.iter().map(|s| s.kernel.variant.name.as_str()).collect();
        Vec::from_iter(names).join("+")
    }
}
