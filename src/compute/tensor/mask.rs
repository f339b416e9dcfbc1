//! Which keys each query of an attention sees.

use super::Span;

/// Further than any two positions are apart.
const UNBOUNDED: i64 = 1 << 40;
/// Further than any piece extends, and near enough that a shader can add a row's number to it.
const UNBOUNDED_IN_PIECE: i64 = 1 << 30;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Mask {
    /// The position of the first query among the keys, which is how many keys a cache held before it.
    pub query_offset: u64,
    /// A query sees no key after its own position.
    pub causal: bool,
    /// A query sees only the keys that are fewer than this many positions away.
    pub window: Option<u64>,
}

impl Mask {
    pub const NONE: Self = Self { query_offset: 0, causal: false, window: None };
    pub const CAUSAL: Self = Self { causal: true, ..Self::NONE };

    /// The keys that each query sees.
    pub fn keys(self) -> Band {
        let (offset, reach) = (self.query_offset as i64, self.window.map_or(UNBOUNDED, |w| w as i64));
        Band { start: offset + 1 - reach, end: offset + if self.causal { 1 } else { reach } }
    }

    /// Twice the number of visible pairs of a query and a key, as FLOPs are counted by convention: a causal
    /// mask hides half of its diagonal too, and so exactly half of a square.
    pub fn doubled_area(self, queries: u64, keys: u64) -> u128 {
        let pairs = self.keys().pairs(Span::new(0, queries), Span::new(0, keys));
        2 * pairs - if self.causal { queries.into() } else { 0 }
    }
}

/// A diagonal band of a matrix: row `r` has the columns from `r + start` up to `r + end`.
/// shaders/common/band.wgsl has the same rule.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Band {
    start: i64,
    end: i64,
}

impl Band {
    /// The same pairs with rows and columns swapped, such as the queries that see each key.
    pub fn transposed(self) -> Self {
        Self { start: 1 - self.end, end: 1 - self.start }
    }

    /// The columns within `cols` that any of `rows` has. The span may be empty.
    pub fn reach(self, rows: Span, cols: Span) -> Span {
        let edge = |row: u64, shift| row.saturating_add_signed(shift).clamp(cols.start, cols.end);
        Span::new(edge(rows.start, self.start), edge(rows.end - 1, self.end))
    }

    /// How many elements of a box lie in the band.
    pub fn pairs(self, rows: Span, cols: Span) -> u128 {
        let triangle = |side: i128| if side > 0 { side * (side - 1) / 2 } else { 0 };
        // The sum over the rows of how far each row's edge lies past `col`.
        let past = |shift: i64, col: u64| {
            let up_to = |row: u64| triangle(i128::from(row) + i128::from(shift) - i128::from(col));
            up_to(rows.end) - up_to(rows.start)
        };
        let left_of = |shift| past(shift, cols.start) - past(shift, cols.end);
        (left_of(self.end) - left_of(self.start)) as u128
    }

    /// `Options.band` in the shaders, which count rows and columns from the corner of their piece.
    pub fn uniform(self, rows: Span, cols: Span) -> [i32; 2] {
        let shift = rows.start as i64 - cols.start as i64;
        [self.start, self.end]
            .map(|edge| (edge + shift).clamp(-UNBOUNDED_IN_PIECE, UNBOUNDED_IN_PIECE) as i32)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn spans() -> impl Strategy<Value = Span> {
        (0..30_u64, 1..30_u64).prop_map(|(start, length)| Span::new(start, start + length))
    }

    proptest! {
        #[test]
        fn a_band_has_the_pairs_that_its_mask_describes(
            query_offset in 0..20_u64,
            causal: bool,
            window in prop::option::of(1..20_u64),
            queries in spans(),
            keys in spans(),
        ) {
            let band = Mask { query_offset, causal, window }.keys();
            let [start, end] = band.uniform(queries, keys);
            let mut count = 0;
            for (query, key) in (queries.start..queries.end).flat_map(|q| (keys.start..keys.end).map(move |k| (q, k))) {
                let position = query + query_offset;
                let sees = !(causal && key > position) && window.is_none_or(|w| position.abs_diff(key) < w);
                prop_assert_eq!(band.reach(Span::single(query), keys).contains(key), sees);
                prop_assert_eq!(band.transposed().reach(Span::single(key), queries).contains(query), sees);
                let in_piece = (key - keys.start) as i32 - (query - queries.start) as i32;
                prop_assert_eq!((start..end).contains(&in_piece), sees);
                count += u128::from(sees);
            }
            prop_assert_eq!(band.pairs(queries, keys), count);
        }
    }
}
