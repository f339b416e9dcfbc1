use crate::compute::reference::{Expected, Inputs, Total};

/// One token's output. The first piece of the reduction adds the residual.
pub fn blend(inputs: &Inputs) -> Vec<Expected> {
    let (x, shares) = (&inputs["x"], inputs.values("shares"));
    let element = |col| {
        let terms = shares.iter().enumerate().map(|(row, &share)| f64::from(share) * x.at(row, col));
        Total::of(terms.chain(inputs.get("residual").map(|residual| residual.at(0, col)))).expected()
    };
    (0..x.cols).map(element).collect()
}
