//! A card's own limits, as the page names and compares them.

use crate::base::stats::Estimate;
use crate::report::figure::{Figure, Rivals};
use crate::report::words;
use crate::results::{Card, Cell, SpeedUnit};

#[derive(Clone, Copy, PartialEq)]
pub enum Limit {
    Bandwidth,
    Arithmetic,
    MatrixUnits,
}

impl Limit {
    pub const ALL: [Self; 3] = [Self::Bandwidth, Self::Arithmetic, Self::MatrixUnits];

    /// A test's speed as a share of the limit that applies to it.
    pub fn share_of(cell: &Cell) -> Option<(f64, Self)> {
        let speed = cell.speed.as_ref().ok().filter(|_| !cell.shape().is_memory_check())?;
        let limit = match speed.typical.gflops {
            None => Self::Bandwidth,
            Some(_) if speed.typical.matrix_units == Some(true) && cell.shape().has_short_factors() => {
                Self::MatrixUnits
            }
            Some(_) => Self::Arithmetic,
        };
        Some((speed.peak_share?, limit))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Bandwidth => "Bandwidth",
            Self::Arithmetic => "Peak in f32",
            Self::MatrixUnits => "Peak of matrix units",
        }
    }

    /// What follows a share of this limit.
    pub fn as_whole(self) -> &'static str {
        match self {
            Self::Bandwidth => "of bandwidth",
            Self::Arithmetic => "of f32 peak",
            Self::MatrixUnits => "of matrix peak",
        }
    }

    pub fn method(self) -> &'static str {
        match self {
            Self::Bandwidth => "a copy in the card's memory",
            Self::Arithmetic => "a shader of nothing but FMAs",
            Self::MatrixUnits => "a shader of matrix products in f16",
        }
    }

    fn of(self, card: &Card) -> Option<Estimate> {
        let peaks = card.peaks()?;
        match self {
            Self::Bandwidth => peaks.copy_gbps(),
            Self::Arithmetic => peaks.fma_gflops(),
            Self::MatrixUnits => peaks.matrix_gflops(),
        }
    }

    pub fn figures(self, cards: &[Card]) -> Vec<Figure> {
        let unit = if self == Self::Bandwidth { SpeedUnit::Gbps } else { SpeedUnit::Gflops };
        let rates = Vec::from_iter(cards.iter().map(|card| self.of(card)));
        Figure::rates(&rates, Rivals::among(cards), |rate| words::in_unit(rate, unit))
    }
}
