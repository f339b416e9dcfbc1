//! Maps values to positions along an axis, and picks the round values to label.

use crate::units::{format_bytes, format_count};

const MOST_TICKS: f64 = 4.0;

#[derive(Clone, Copy, PartialEq)]
pub enum ScaleKind {
    /// A logarithmic scale.
    Bytes,
    /// A logarithmic scale.
    Tokens,
    /// A linear scale from zero.
    Rate,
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
        let least = least.log2().floor().max(0.0);
        let span = (most.log2().ceil() - least).max(1.0);
        Self { kind, least, most: least + span, step: (span / MOST_TICKS).ceil(), pixels }
    }

    pub fn at(&self, value: f64) -> f64 {
        let value = if self.kind == ScaleKind::Rate { value } else { value.log2() };
        self.pixels.0 + (self.pixels.1 - self.pixels.0) * (value - self.least) / (self.most - self.least)
    }

    /// Returns the position and the label of each tick.
    pub fn ticks(&self) -> Vec<(f64, String)> {
        let count = ((self.most - self.least) / self.step + 1e-6).min(2.0 * MOST_TICKS) as u32;
        let tick = |number| {
            let place = self.least + f64::from(number) * self.step;
            let value = if self.kind == ScaleKind::Rate { place } else { place.exp2() };
            let label = match self.kind {
                ScaleKind::Bytes => format_bytes(value as u64).replace(".00 ", " ").replace(".0 ", " "),
                ScaleKind::Rate if self.step < 1.0 => {
                    format!("{value:.*}", (-self.step.log10().floor()).min(6.0) as usize)
                }
                ScaleKind::Rate | ScaleKind::Tokens => format_count(value.round() as u64),
            };
            (self.at(value), label)
        };
        (0..=count).map(tick).collect()
    }
}
