use crate::compute::reference::{Expected, Matrix, Total};

/// `x` holds `depth` equal parts, one after another.
pub fn sum(depth: usize, x: &Matrix) -> Vec<Expected> {
    let count = x.values.len() / depth;
    (0..count)
        .map(|index| Total::of(x.values[index..].iter().step_by(count).map(|&v| v.into())).expected())
        .collect()
}
