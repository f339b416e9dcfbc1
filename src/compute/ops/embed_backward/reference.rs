use crate::compute::ops::embed::Embed;
use crate::compute::reference::{Expected, Inputs, Total};
use crate::compute::tensor::{Loop, Region};

pub fn embed_backward(op: Embed, region: &Region, table_rows: u64, inputs: &Inputs) -> Vec<Expected> {
    let (d_out, ids) =
        (&inputs["d_out"], op.lookup.rows(region[Loop::Depth], inputs.values("ids"), table_rows));
    let mut d_table = Vec::new();
    for row in region[Loop::Row].start..region[Loop::Row].end {
        let tokens: Vec<usize> = (0..ids.len()).filter(|&token| ids[token] == row).collect();
        let sum = |col| Total::of(tokens.iter().map(|&token| d_out.at(token, col))).expected();
        d_table.extend((0..d_out.cols).map(|col| sum(col).times(op.scale.into())));
    }
    d_table
}
