//! Sorting the tokens' choices by expert, so that a tile of rows can share one expert's weights.
//!
//! Each expert's rows are filled up to whole blocks. Long inputs are sorted in groups, one for each workgroup.

use std::sync::LazyLock;

use super::route::MAX_EXPERTS;
use super::stream;
use crate::compute::graph::{
    Case, ColumnUse, Cost, Definition, Dim, Graph, Node, Op, Reduction, Routing, Step,
};
use crate::compute::kernels::{Shader, Tile};
use crate::compute::reference::{Expected, Inputs};
use crate::compute::tensor::{Contents, Lookup, Loop, Region, TensorId};

/// The rows of the smallest tile for several tokens, and those of the smallest for many.
const BLOCKS: [u64; 2] = [4, 64];
/// Each lane walks all of a group's choices, and this many are within llvmpipe's limit on loops.
const GROUP_CHOICES: u64 = 16_384;

pub static DEFINITION: Definition = Definition {
    folder: "sort",
    columns: ColumnUse::Coupled,
    tuning_class: stream::minor_class,
    variants: LazyLock::new(|| stream::variants(|_, _| Tile::Rows(1))),
    cases: &[Case::in_f32("sorting", case)],
};

/// One input has two groups, and the other has experts that no token chose.
fn case(graph: &mut Graph) {
    for (tokens, active, experts) in [(5501, 3, 5), (37, 2, 301)] {
        let chosen = graph.expert_ids(&[tokens, active]);
        graph.tensors[chosen.0].contents = Contents::Random(experts as f32);
        let sorted = graph.room_to_sort(chosen, experts);
        graph.sort(chosen, sorted);
    }
}

#[derive(Clone, Copy, Debug)]
struct Sort {
    experts: u64,
    active: u64,
    all_choices: u64,
    block: u64,
    /// The choices in each group but the last, and the rows that each group has room for.
    choices: u64,
    rows: u64,
}

/// The results of a sort.
#[derive(Clone, Copy)]
pub struct Sorted {
    /// The expert of each row. Rows past the last block have the number of experts.
    pub experts: TensorId,
    /// The token of each row. Rows that only fill up have token 0.
    pub tokens: TensorId,
    /// The row of each choice.
    pub places: TensorId,
    pub routing: Routing,
    op: Sort,
}

impl Graph {
    /// `chosen` is `[tokens, active, 1]`.
    pub fn room_to_sort(&mut self, chosen: TensorId, experts: u64) -> Sorted {
        let (all_choices, active) = (self[chosen].rows(), self[chosen].shape[1]);
        let choices = all_choices.min(GROUP_CHOICES);
        // Most experts' rows then fit in one block, so that their weights are read once.
        let block = (3 * choices).div_ceil(2 * experts).next_power_of_two().clamp(BLOCKS[0], BLOCKS[1]);
        let op = Sort {
            block,
            experts,
            active,
            all_choices,
            choices,
            rows: (choices + experts * (block - 1)) / block * block,
        };
        let rows = all_choices.div_ceil(choices).saturating_mul(op.rows);
        let [experts, tokens, places] = [rows, rows, all_choices].map(|count| self.expert_ids(&[count]));
        Sorted { experts, tokens, places, routing: Routing { block, useful_rows: all_choices, active }, op }
    }

    pub fn sort(&mut self, chosen: TensorId, Sorted { experts, tokens, places, op, .. }: Sorted) {
        let in_groups =
            |name, tensor, run| self.operand(name, tensor, &[Dim::Runs(Loop::Row, run), Dim::Whole]);
        let operands = vec![
            in_groups("experts", experts, op.rows).written(),
            in_groups("tokens", tokens, op.rows).written(),
            in_groups("places", places, op.choices).written(),
            in_groups("chosen", chosen, op.choices),
        ];
        self.push(&DEFINITION, op, Reduction::Dense, operands);
    }
}

impl Op for Sort {
    fn cost(&self, _: &Node) -> Cost {
        Cost::Unrated
    }

    fn specialise(&self, _: &Node, shader: Shader) -> Shader {
        shader.with("BLOCK", self.block).with("MAX_EXPERTS", MAX_EXPERTS)
    }

    fn uniform(&self, _: &Node, _: &Region, _: Step) -> Vec<u32> {
        [self.experts, self.active, self.choices, self.rows, self.all_choices]
            .map(|count| count as u32)
            .into()
    }

    /// The experts and tokens of the rows, and the places of the choices, in the region's groups.
    fn reference(&self, _: &Node, region: &Region, _: Step, inputs: &Inputs) -> Vec<Vec<Expected>> {
        let (first_group, chosen) = (region[Loop::Row].start, inputs.values("chosen"));
        let (mut experts, mut tokens, mut places) = (Vec::new(), Vec::new(), vec![0; chosen.len()]);
        for (group, choices) in chosen.chunks(self.choices as usize).enumerate() {
            for expert in 0..self.experts {
                let numbered = (group * self.choices as usize..).zip(choices);
                for (number, _) in numbered.filter(|&(_, &id)| Lookup::id(id, self.experts) == expert) {
                    places[number] = first_group * self.rows + tokens.len() as u64;
                    tokens.push((first_group * self.choices + number as u64) / self.active);
                }
                tokens.resize(tokens.len().next_multiple_of(self.block as usize), 0);
                experts.resize(tokens.len(), expert);
            }
            tokens.resize((group + 1) * self.rows as usize, 0);
            experts.resize(tokens.len(), self.experts);
        }
        [experts, tokens, places]
            .map(|ids| ids.into_iter().map(|id| Expected::exact(id as f64)).collect())
            .into()
    }
}
