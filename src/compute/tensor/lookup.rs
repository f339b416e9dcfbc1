//! Indexing the rows of a table by token.

use super::Span;

/// Which row of a table each token takes. shaders/common/lookup.wgsl has the same rule.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lookup {
    /// The row is in the op's input `ids`.
    Given,
    /// Token `t` takes row `t % period * stride + offset`.
    ByPosition { period: u64, stride: u64, offset: u64 },
    /// Each row is taken by this many tokens in turn.
    Repeated(u64),
}

impl Lookup {
    pub const FIRST_ROW: Self = Self::ByPosition { period: 1, stride: 1, offset: 0 };

    /// The id that a value stands for: the whole part of its magnitude. Seeded noise can then serve as tokens.
    pub fn id(value: f32, count: u64) -> u64 {
        (value.abs() as u64).min(count - 1)
    }

    /// The row of each of `tokens`, whose `ids` are needed only if they are given.
    pub fn rows(self, tokens: Span, ids: &[f32], table_rows: u64) -> Vec<u64> {
        match self {
            Self::Given => ids.iter().map(|&id| Self::id(id, table_rows)).collect(),
            Self::ByPosition { period, stride, offset } => {
                (tokens.start..tokens.end).map(|token| token % period * stride + offset).collect()
            }
            Self::Repeated(times) => (tokens.start..tokens.end).map(|token| token / times).collect(),
        }
    }

    /// `Options.lookup` in the shaders.
    pub fn uniform(self, table_rows: u64) -> [u32; 4] {
        match self {
            Self::Given => [1, 1, 0, table_rows],
            Self::ByPosition { period, stride, offset } => [period, stride, offset, table_rows],
            Self::Repeated(times) => [times, 0, 0, table_rows],
        }
        .map(|count| count as u32)
    }
}
