use super::{BLOCK, Sort};
use crate::compute::reference::Expected;
use crate::compute::tensor::Lookup;

/// The experts and tokens of the rows, and the places of the choices, in the groups from `first_group` on.
pub fn sort(op: &Sort, first_group: u64, chosen: &[f32]) -> [Vec<Expected>; 3] {
    let (mut experts, mut tokens, mut places) = (Vec::new(), Vec::new(), vec![0; chosen.len()]);
    for (group, choices) in chosen.chunks(op.choices as usize).enumerate() {
        for expert in 0..op.experts {
            let numbered = (group * op.choices as usize..).zip(choices);
            for (number, _) in numbered.filter(|&(_, &id)| Lookup::id(id, op.experts) == expert) {
                places[number] = first_group * op.rows + tokens.len() as u64;
                tokens.push((first_group * op.choices + number as u64) / op.active);
            }
            tokens.resize(tokens.len().next_multiple_of(BLOCK as usize), 0);
            experts.resize(tokens.len(), expert);
        }
        tokens.resize((group + 1) * op.rows as usize, 0);
        experts.resize(tokens.len(), op.experts);
    }
    [experts, tokens, places].map(|ids| ids.into_iter().map(|id| Expected::exact(id as f64)).collect())
}
