use super::Linear;
use crate::compute::graph::{Node, Op, Step};
use crate::compute::reference::{Expected, Inputs};
use crate::compute::tensor::{Loop, Region};

/// The region has one expert, which writes only the rows that chose it.
pub fn linear(op: Linear, node: &Node, region: &Region, inputs: &Inputs) -> Vec<Expected> {
    let mut out = op.as_matmul().reference(node, region, Step::default(), inputs).remove(0);
    for (row, expert) in out.chunks_mut(region[Loop::Col].len() as usize).zip(inputs.values("experts")) {
        if !region[Loop::KvHead].contains(expert.abs() as u64) {
            row.fill(Expected::UNWRITTEN);
        }
    }
    out
}
