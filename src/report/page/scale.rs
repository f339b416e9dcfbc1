//! Maps values to positions along an axis, and picks the round values to label.

use crate::base::units::{format_bytes, format_count};

const MOST_TICKS: f64 = 4.0;

#[derive(Clone, Copy, PartialEq)]
pub enum ScaleKind {
    /// A logarithmic scale.
    Bytes,
    /// A logarithmic scale.
    Tokens,
    /// A linear scale from zero.
    Rate,
    /// A logarithmic scale, for rates that are far apart.
    LogRate,
}

pub struct Scale {
    kind: ScaleKind,
    /// `least` and `most` are the ends of the axis, and `step` is the distance between ticks. All three are
    /// logarithms if the scale is logarithmic.
    least: f64,
    most: f64,
    step: f64,
    pixels: (f64, f64),
}

impl Scale {
    /// There must be at least one value, and all values must be above zero.
    pub fn new(kind: ScaleKind, values: impl Iterator<Item = f64>, pixels: (f64, f64)) -> Self {
        let (least, most) =
            values.fold((f64::MAX, 0.0_f64), |(least, most), value| (least.min(value), most.max(value)));
        if kind == ScaleKind::Rate {
            let power = 10_f64.powf((most / MOST_TICKS).log10().floor());
            let step = [1.0, 2.0, 5.0]
                .map(|step| step * power)
                .into_iter()
                .find(|step| most / step <= MOST_TICKS + 1.0);
            let step = step.unwrap_or(10.0 * power);
            return Self { kind, least: 0.0, most: (most / step).ceil() * step, step, pixels };
        }
        if kind == ScaleKind::LogRate {
            let least = least.log10().floor();
            let span = (most.log10().ceil() - least).max(1.0);
            return Self {
                kind,
                least,
                most: least + span,
                step: (span / (MOST_TICKS + 1.0)).ceil(),
                pixels,
            };
        }
        let least = least.log2().floor().max(0.0);
        let span = (most.log2().ceil() - least).max(1.0);
        Self { kind, least, most: least + span, step: (span / MOST_TICKS).ceil(), pixels }
    }

    /// The base of the logarithms, or `None` for a linear scale.
    fn base(&self) -> Option<f64> {
        match self.kind {
            ScaleKind::Bytes | ScaleKind::Tokens => Some(2.0),
            ScaleKind::LogRate => Some(10.0),
            ScaleKind::Rate => None,
        }
    }

    pub fn at(&self, value: f64) -> f64 {
        let value = self.base().map_or(value, |base| value.log(base));
        self.pixels.0 + (self.pixels.1 - self.pixels.0) * (value - self.least) / (self.most - self.least)
    }

    /// Returns the position and the label of each tick.
    pub fn ticks(&self) -> Vec<(f64, String)> {
        let count = ((self.most - self.least) / self.step + 1e-6).min(2.0 * MOST_TICKS) as u32;
        let tick = |number| {
            let place = self.least + f64::from(number) * self.step;
            let value = self.base().map_or(place, |base| base.powf(place));
            let label = match self.kind {
                ScaleKind::Bytes => format_bytes(value as u64).replace(".00 ", " ").replace(".0 ", " "),
                ScaleKind::Rate if self.step < 1.0 => {
                    format!("{value:.*}", (-self.step.log10().floor()).min(6.0) as usize)
                }
                ScaleKind::LogRate if place < 0.0 => format!("{value:.*}", (-place).min(6.0) as usize),
                ScaleKind::Rate | ScaleKind::LogRate | ScaleKind::Tokens => {
                    format_count(value.round() as u64)
                }
            };
            (self.at(value), label)
        };
        (0..=count).map(tick).collect()
    }
}
