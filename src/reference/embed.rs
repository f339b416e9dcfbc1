use super::heads::sin_cos;
use super::{Expected, Matrix, Sum, id};
use crate::graph::{Lookup, Loop, Region, Span};

/// The table's row for each of `tokens`.
pub fn looked_up(lookup: Lookup, tokens: Span, ids: Option<&Matrix>, table_rows: u64) -> Vec<u64> {
    let row = |token: u64| match ids {
        Some(ids) => id(ids.at((token - tokens.start) as usize, 0), table_rows),
        None => token % lookup.period * lookup.stride + lookup.offset,
    };
    (tokens.start..tokens.end).map(row).collect()
}

/// The region's depth may be any of the table's rows; an id outside them gives nothing.
pub fn embed(lookup: Lookup, region: &Region, table_rows: u64, inputs: &[Matrix]) -> Vec<Expected> {
    let (tokens, held, table) = (region[Loop::Row], region[Loop::Depth], &inputs[0]);
    let mut out = Vec::new();
    for (token, id) in (tokens.start..).zip(looked_up(lookup, tokens, inputs.get(1), table_rows)) {
        out.extend((0..table.cols).map(|col| {
            let (sines, nothing) = (table.cols.div_ceil(2), Expected { value: 0.0, tolerance: 0.0 });
            if !(held.start..held.end).contains(&id) {
                return nothing;
            }
            let position = match lookup.sinusoidal {
                true => sin_cos(token % lookup.period, col % sines, table.cols, 10_000.0)[col / sines],
                false => nothing,
            };
            position.plus(f64::from(lookup.scale) * table.at((id - held.start) as usize, col))
        }));
    }
    out
}

pub fn embed_backward(lookup: Lookup, region: &Region, table_rows: u64, inputs: &[Matrix]) -> Vec<Expected> {
    let (d_out, ids) = (&inputs[0], looked_up(lookup, region[Loop::Depth], inputs.get(1), table_rows));
    let mut d_table = Vec::new();
    for row in region[Loop::Row].start..region[Loop::Row].end {
        let tokens: Vec<usize> = (0..ids.len()).filter(|&token| ids[token] == row).collect();
        let sum = |col| Sum::of(tokens.iter().map(|&token| d_out.at(token, col))).expected();
        d_table.extend((0..d_out.cols).map(|col| sum(col).times(lookup.scale.into())));
    }
    d_table
}
