//! Chooses the workloads that a page leads with.

use std::cmp::Reverse;

use crate::report::lineup::{Lineup, TestRow};
use crate::results::Shape;
use crate::workload::{Attention, Axis, Pass};

/// The kinds of search that a reader asks about first.
#[derive(Clone, Copy, PartialEq)]
pub enum Topic {
    Memory,
    Context,
    Sequences,
    Training,
    Attention,
    Ffn,
}

impl Topic {
    pub const ALL: [Self; 6] =
        [Self::Memory, Self::Context, Self::Sequences, Self::Training, Self::Attention, Self::Ffn];

    fn includes(self, shape: &Shape) -> bool {
        let decodes = shape.family.is_some() && shape.pass == Pass::Decode;
        match self {
            Self::Memory => shape.axis == Some(Axis::Bytes),
            Self::Context => decodes && shape.axis == Some(Axis::Seq),
            Self::Sequences => decodes && shape.axis == Some(Axis::Batch),
            Self::Training => {
                shape.family.is_some() && shape.pass == Pass::Train && shape.axis == Some(Axis::Batch)
            }
            Self::Attention => shape.workload == "attention",
            Self::Ffn => shape.workload == "ffn",
        }
    }

    /// Returns the topic's row that is the suite's own or, if no card ran that one, the row that most cards ran.
    pub fn row<'a>(self, lineup: &'a Lineup) -> Option<&'a TestRow<'a>> {
        let rank = |row: &&TestRow| {
            let (shape, count) = (row.shape, row.card_count());
            let is_usual = shape.dtype == crate::Dtype::F32 && shape.attention != Some(Attention::Naive);
            (count > 0, ["llama-3.1-8b", "bert-base"].contains(&shape.workload.as_str()), is_usual, count)
        };
        lineup.searches().iter().filter(|row| self.includes(row.shape)).rev().max_by_key(rank)
    }
}

/// Returns the row of each topic that a card ran, and then the others that most cards ran, up to the number of topics.
pub fn rows<'a>(lineup: &'a Lineup) -> Vec<&'a TestRow<'a>> {
    let (mut rows, mut others) = (Vec::<&TestRow>::new(), Vec::from_iter(lineup.searches()));
    others.sort_by_key(|row| Reverse(row.card_count()));
    for row in Topic::ALL.iter().filter_map(|topic| topic.row(lineup)).chain(others) {
        if row.card_count() > 0
            && rows.len() < Topic::ALL.len()
            && rows.iter().all(|taken| taken.shape != row.shape)
        {
            rows.push(row);
        }
    }
    rows
}
