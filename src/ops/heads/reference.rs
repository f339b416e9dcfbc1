use super::Heads;
use crate::reference::{Expected, Matrix};

/// The sine and cosine of a position's angle for one pair of elements. Far along a sequence the angle
/// itself is only as good as f32.
pub fn sin_cos(position: u64, pair: usize, width: usize, base: f64) -> [Expected; 2] {
    let angle = position as f64 * base.powf(-2.0 * pair as f64 / width as f64);
    [angle.sin(), angle.cos()].map(|value| Expected { value, tolerance: 5e-6 * (1.0 + angle) })
}

/// The rows of one head. The operands' dimensions say where they lie among the other heads.
pub fn heads(&Heads { merge, rotary, .. }: &Heads, first_position: u64, x: &Matrix) -> Vec<Expected> {
    let element = |index: usize| {
        let (row, col) = (index / x.cols, index % x.cols);
        let Some(rotary) = rotary.filter(|rotary| (col as u64) < rotary.width) else {
            return Expected::exact(x.at(row, col));
        };
        let (width, half) = (rotary.width as usize, rotary.width as usize / 2);
        let [sin, cos] = sin_cos(first_position + row as u64, col % half, width, rotary.base.into());
        let sign = if (col < half) == merge { 1.0 } else { -1.0 };
        cos.times(x.at(row, col)) + sin.times(sign * x.at(row, (col + half) % width))
    };
    (0..x.values.len()).map(element).collect()
}
