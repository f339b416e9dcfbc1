use super::{Heads, Rotary};
use crate::compute::reference::{Expected, Matrix};

/// The sine and cosine of a position's angle for one pair of elements. Far along a sequence the angle
/// itself is only as good as f32.
pub fn sin_cos(position: u64, pair: usize, width: usize, base: f64) -> [Expected; 2] {
    let angle = position as f64 * base.powf(-2.0 * pair as f64 / width as f64);
    [angle.sin(), angle.cos()].map(|value| Expected { value, tolerance: 5e-6 * (1.0 + angle) })
}

/// Turns one head by the angles of its position, or back if `direction` is -1.
pub fn rotate(rotary: Option<Rotary>, position: u64, direction: f64, head: &[Expected]) -> Vec<Expected> {
    let element = |(col, &own): (usize, &Expected)| {
        let Some(rotary) = rotary.filter(|rotary| (col as u64) < rotary.width) else { return own };
        let (width, half) = (rotary.width as usize, rotary.width as usize / 2);
        let position = if ((col % half) as u64) < rotary.pairs { position } else { 0 };
        let [sin, cos] = sin_cos(position, col % half, width, rotary.base.into());
        let (partner, sign) = (head[(col + half) % width], if col < half { -direction } else { direction });
        let inherited = Expected { value: 0.0, tolerance: own.tolerance + partner.tolerance };
        cos.times(own.value) + sin.times(sign * partner.value) + inherited
    };
    head.iter().enumerate().map(element).collect()
}

/// The rows of one head. The operands' dimensions say where they lie among the other heads.
pub fn heads(&Heads { merge, rotary }: &Heads, first_position: u64, x: &Matrix) -> Vec<Expected> {
    let direction = if merge { -1.0 } else { 1.0 };
    let row = |(position, row)| rotate(rotary, position, direction, &Expected::all_exact(row));
    (first_position..).zip(x.rows()).flat_map(row).collect()
}
