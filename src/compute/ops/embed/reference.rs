use super::Embed;
use crate::compute::ops::heads::reference::sin_cos;
use crate::compute::reference::{Expected, Inputs};
use crate::compute::tensor::{Loop, Region, Span};

/// The region's depth may be any of the table's rows. An id outside them gives zeros.
pub fn embed(op: Embed, region: &Region, table_rows: u64, inputs: &Inputs) -> Vec<Expected> {
    let (tokens, held, table) = (region[Loop::Row], region[Loop::Depth], &inputs["table"]);
    let (sines, zero) = (table.cols.div_ceil(2), Expected::exact(0.0));
    let mut out = Vec::new();
    for (token, id) in (tokens.start..).zip(op.lookup.rows(tokens, inputs.values("ids"), table_rows)) {
        out.extend((0..table.cols).map(|col| {
            if !held.contains(id) {
                return zero;
            }
            let sinusoid = |at: Span| {
                sin_cos(at.start + token % at.len(), col % sines, table.cols, 10_000.0)[col / sines]
            };
            let position = op.sinusoids.map_or(zero, sinusoid);
            position.plus(f64::from(op.scale) * table.at((id - held.start) as usize, col))
        }));
    }
    out
}
