//! One card's size or speed, and how it stands to those of the other cards.

use super::words;
use crate::results::{Bound, Card, Finding, Shape};
use crate::stats::six_digits;
use crate::units::format_bytes;

#[derive(Clone, Debug, Default)]
pub struct Figure {
    /// `None` if the card has nothing to compare.
    pub value: Option<f64>,
    /// The value with its unit, or else the reason that there is none.
    pub text: String,
    /// The ratio to the best card, or what a size of 0 would have needed.
    pub remark: String,
    /// Whether the true value may be higher.
    pub is_lower_bound: bool,
}

impl Figure {
    /// The largest size of `shape` on `card`.
    pub fn size(card: &Card, shape: &Shape) -> Self {
        let Some(cell) = card.cells.get(shape) else {
            return Self { text: "not measured".into(), ..Self::default() };
        };
        let capacity = &cell.capacity;
        let held = capacity.full_speed_ceiling.filter(|&held| held > 0);
        if let Some(held) = held {
            // No card can give a longer context than the model has positions for.
            let is_whole = capacity.stop.as_ref().is_some_and(Finding::is_past_last_position);
            return Self {
                value: Some(held as f64),
                text: if is_whole { words::held(capacity) } else { words::ceiling(capacity) },
                remark: if is_whole { "the model's limit".into() } else { String::new() },
                is_lower_bound: capacity.bound == Some(Bound::AtLeast) && !is_whole,
            };
        }
        let needed = capacity.needed_bytes();
        let is_zero = capacity.fits_no_size(card.exact_usable_bytes());
        Self {
            value: is_zero.then_some(0.0),
            text: if is_zero { words::size_with_unit(shape.axis, 0) } else { words::held(capacity) },
            remark: needed.map(|bytes| format!("needs {}", format_bytes(bytes))).unwrap_or_default(),
            is_lower_bound: false,
        }
    }

    pub fn speed(shape: &Shape, found: &Finding) -> Self {
        let dagger = if words::lacks_matrix_units(shape, found) { "†" } else { "" };
        let value = words::rating(shape, found).map(|(rate, _)| rate).filter(|&rate| rate > 0.0);
        Self { value, text: words::speed(shape, found) + dagger, ..Self::default() }
    }

    /// The figure and its remark, on one line.
    pub fn line(&self) -> String {
        if self.remark.is_empty() { self.text.clone() } else { format!("{} ({})", self.text, self.remark) }
    }
}

/// Marks the best of the first `count` figures, and gives each other one its ratio to that. A ratio that
/// involves a lower bound is a bound too, and two lower bounds have no ratio.
pub fn ranked(mut figures: Vec<Figure>, count: usize) -> Vec<Figure> {
    let rivals: Vec<_> =
        figures[..count].iter().filter_map(|figure| Some((figure.value?, figure.is_lower_bound))).collect();
    let best = rivals.iter().copied().max_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    let Some((best, is_best_open)) = best.filter(|_| rivals.len() > 1) else { return figures };
    let open_count = rivals.iter().filter(|(_, is_open)| *is_open).count();
    for figure in figures[..count].iter_mut().filter(|figure| figure.remark.is_empty()) {
        let Some(ratio) = figure.value.map(|value| value / best) else { continue };
        figure.remark = match (figure.is_lower_bound, is_best_open) {
            (true, true) if open_count == 1 => "best".into(),
            (true, true) => String::new(),
            (true, false) => format!("≥ {}", times(ratio, f64::floor)),
            (false, true) => format!("≤ {}", times(ratio, f64::ceil)),
            (false, false) if ratio < 1.0 => times(ratio, f64::round),
            (false, false) if open_count > 0 => "best measured".into(),
            (false, false) if rivals.iter().all(|&(value, _)| value == best) => "equal".into(),
            (false, false) => "best".into(),
        };
    }
    figures
}

/// Formats a ratio to two decimals, or to two digits if it is small.
fn times(ratio: f64, round: fn(f64) -> f64) -> String {
    let decimals = (1.0 - ratio.log10().floor()).clamp(2.0, 6.0) as i32;
    let scale = 10_f64.powi(decimals);
    format!("{:.*}×", decimals as usize, round(six_digits(ratio * scale)) / scale)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A negative value stands for a lower bound.
    fn remarks(values: &[f64]) -> Vec<String> {
        let figure = |value: &f64| Figure {
            value: Some(value.abs()),
            is_lower_bound: *value < 0.0,
            ..Figure::default()
        };
        ranked(values.iter().map(figure).collect(), values.len())
            .into_iter()
            .map(|figure| figure.remark)
            .collect()
    }

    #[test]
    fn each_card_gets_its_ratio_to_the_best() {
        assert_eq!(remarks(&[200.0, 300.0, 1.0]), ["0.67×", "best", "0.0033×"]);
        assert_eq!(remarks(&[5.0, 5.0]), ["equal", "equal"]);
        assert_eq!(remarks(&[5.0]), [""]);
    }

    #[test]
    fn a_lower_bound_never_gives_a_ratio_or_a_winner_that_could_be_false() {
        assert_eq!(remarks(&[-200.0, 300.0]), ["≥ 0.66×", "best measured"]);
        assert_eq!(remarks(&[100.0, -300.0]), ["≤ 0.34×", "best"]);
        assert_eq!(remarks(&[100.0, -300.0, -200.0]), ["≤ 0.34×", "", ""]);
    }
}
