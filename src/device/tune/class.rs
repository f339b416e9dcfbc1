//! An op's tuning class, in one dtype.

use std::collections::BTreeSet;

use crate::compute::adapter::Adapter;
use crate::compute::graph::{Definition, Graph, Node, TuningClass};
use crate::compute::kernels::Variant;
use crate::compute::tensor::Dtype;

pub struct Class {
    op: &'static Definition,
    of_op: TuningClass,
    dtype: Dtype,
}

impl Class {
    pub fn of(node: &Node) -> Self {
        Self { op: node.definition, of_op: (node.definition.tuning_class)(node), dtype: node.dtype }
    }

    /// What identifies the class in the cache.
    pub fn key(&self) -> String {
        format!("{} {}", self.of_op.name, self.dtype)
    }

    pub fn group(&self) -> String {
        format!("{} {}", self.of_op.group, self.dtype)
    }

    pub fn id_of(&self, variant: &str) -> String {
        self.op.id_of(variant)
    }

    /// The variants that `adapter` can run, but for those whose ids are `barred`.
    pub fn variants(&self, adapter: &Adapter, barred: &BTreeSet<String>) -> Vec<&'static Variant> {
        let typical = self.trial(1).nodes.remove(0);
        typical.variants_on(adapter).filter(|variant| !barred.contains(&self.id_of(&variant.name))).collect()
    }

    /// The names of those that the tuner tries.
    pub fn candidates(&self, adapter: &Adapter, barred: &BTreeSet<String>) -> Vec<String> {
        let widest = self.of_op.widest_tile.filter(|_| !adapter.is_software());
        let is_tried = |variant: &&Variant| {
            variant.is_tried_on(adapter)
                && widest.is_none_or(|cols| variant.tile.size(variant.lanes, 0)[1] <= cols)
        };
        self.variants(adapter, barred)
            .into_iter()
            .filter(is_tried)
            .map(|variant| variant.name.clone())
            .collect()
    }

    /// A graph of typical nodes, with work in proportion to `size`.
    pub fn trial(&self, size: u64) -> Graph {
        let mut graph = Graph::new(self.dtype);
        (self.of_op.trial)(&mut graph, size);
        graph
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compute::adapter::cards;
    use crate::compute::graph::Step;
    use crate::compute::plan::{Choice, Layout, Plan, PlanLimits};
    use crate::device::verify::cases;
    use crate::workload::{Pass, Weights, Workload};

    #[test]
    fn every_candidate_gives_each_linear_module_of_llama_8b_128_workgroups() {
        let (matrix_units, subgroup_lanes) = (vec![(16, Dtype::F16)], Some((32, 32)));
        let card =
            Adapter { matrix_units, subgroup_lanes, workgroup_memory_bytes: 48 << 10, ..cards::h100() };
        let model =
            Workload { weights: Some(Weights::Q4KM), layers: 2, ..Workload::named("llama-3.1-8b").unwrap() };
        for batch in [1, 2, 4, 5, 8, 9, 16, 17, 32, 64, 65, 128, 129, 256, 512] {
            let graph = Workload { pass: Pass::Decode, batch, seq: 64, ..model.clone() }.request().graph();
            let layout = Layout::new(&graph, PlanLimits::LARGEST).unwrap();
            for node in graph.nodes.iter().filter(|node| node.definition.folder == "linear") {
                for variant in Class::of(node).candidates(&card, &BTreeSet::new()) {
                    let choice = Choice { variant, work_per_second: 1e14 };
                    let alone = Graph { nodes: vec![node.clone()], ..graph.clone() };
                    let plan = Plan::on(alone, layout.clone(), |_| choice.clone());
                    let piece = plan.schedules[0].pieces.iter().next().unwrap();
                    let workgroups: u64 =
                        plan.dispatches(0, &piece, Step::default())[0].grid.iter().product();
                    assert!(workgroups >= 128, "{workgroups} of {choice:?} on {:?}", piece.inner_lengths());
                }
            }
        }
    }

    #[test]
    fn a_class_is_tried_on_a_node_of_that_class_with_the_same_variants() {
        let names = |node: &Node| node.definition.variants.iter().map(|v| &v.name).collect::<Vec<_>>();
        for node in cases::all().iter().flat_map(|case| &case.graph.nodes) {
            for trial in [1, 8].map(|size| Class::of(node).trial(size)) {
                assert_eq!(Class::of(&trial.nodes[0]).key(), Class::of(node).key());
                assert_eq!(names(&trial.nodes[0]), names(node));
            }
        }
    }
}
