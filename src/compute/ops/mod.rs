//! The ops. Each folder has all that is particular to one op, apart from its shaders, which are in the folder
//! of the same name under shaders/.

mod activation;
pub mod append;
pub mod append_combine;
pub mod append_latent;
pub mod attention;
pub mod attention_backward;
pub mod attention_decode;
pub mod attention_terms;
pub mod blend;
pub mod combine;
pub mod combine_runs;
pub mod convolve;
pub mod cross_entropy;
pub mod delta;
pub mod embed;
pub mod embed_backward;
pub mod heads;
pub mod linear;
pub mod map;
pub mod matmul;
pub mod norm;
pub mod norm_backward;
pub mod route;
mod rows;
pub mod softmax;
pub mod softmax_backward;
pub mod sort;
mod stream;
pub mod sum;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use std::ops::Range;

pub use activation::Function;
pub use rows::MAX_LLVMPIPE_COLS;

use crate::base::text::fingerprint;
use crate::compute::graph::{Definition, Graph};
use crate::compute::kernels::{Variant, template_lines};
use crate::compute::tensor::{Contents, TensorId};

/// Every op. The tuner, `verify`, `shader` and the tests find them here.
pub static ALL: &[&Definition] = &[
    &map::DEFINITION,
    &heads::DEFINITION,
    &embed::DEFINITION,
    &embed_backward::DEFINITION,
    &sum::DEFINITION,
    &softmax::DEFINITION,
    &softmax_backward::DEFINITION,
    &norm::DEFINITION,
    &norm_backward::DEFINITION,
    &cross_entropy::DEFINITION,
    &attention_terms::DEFINITION,
    &matmul::DEFINITION,
    &attention::DEFINITION,
    &attention_backward::DEFINITION,
    &linear::DEFINITION,
    &append::DEFINITION,
    &attention_decode::DEFINITION,
    &append_combine::DEFINITION,
    &append_latent::DEFINITION,
    &combine::DEFINITION,
    &combine_runs::DEFINITION,
    &convolve::DEFINITION,
    &delta::DEFINITION,
    &route::DEFINITION,
    &sort::DEFINITION,
    &blend::DEFINITION,
];

/// Values with a variance of one.
pub const UNIT_NOISE: Contents = Contents::Random(1.732_050_8);
/// Values far enough out to overflow a careless `exp` or `tanh`.
const LARGE_NOISE: Contents = Contents::Random(100.0);
/// The tuner's trials stop this far short of whole tiles, so that they compute a ragged edge too.
const TRIAL_SHORTFALL: u64 = 3;

/// The rows of a trial of this size.
fn trial_rows(size: u64) -> u64 {
    256 * size - TRIAL_SHORTFALL
}

/// A large card runs wide models and long sequences, so a large trial has those too. Gives the factor for two of
/// a trial's dimensions, and the size that is left for the third.
fn trial_widening(size: u64) -> (u64, u64) {
    let widening = 1 << (size.ilog2() / 4).min(2);
    (widening, size / (widening * widening))
}

/// Every variant of every op.
pub fn variants() -> impl Iterator<Item = (&'static Definition, &'static Variant)> {
    ALL.iter().flat_map(|&op| op.variants.iter().map(move |variant| (op, variant)))
}

/// Identifies the shaders and their variants, in the same way on every platform.
pub fn shader_hash() -> &'static str {
    static HASH: LazyLock<String> = LazyLock::new(|| {
        let records: Vec<_> = variants().map(|(op, variant)| format!("{} {variant:?}", op.folder)).collect();
        let lines = template_lines().map(String::from).chain(records);
        // The letter keeps a spreadsheet from reading the digits as a number.
        format!("s{:012x}", fingerprint(lines) >> 16)
    });
    &HASH
}

impl Graph {
    /// An input of noise.
    pub fn noise(&mut self, name: &str, shape: &[u64]) -> TensorId {
        self.input(name, shape, UNIT_NOISE)
    }

    /// Appends the backward pass, as [`Graph::backward`] describes.
    pub fn differentiate(
        &mut self,
        seeded_output: (TensorId, TensorId),
        wanted: &[TensorId],
        checkpoints: &[Range<usize>],
    ) -> Vec<TensorId> {
        self.backward(seeded_output, wanted, checkpoints, |graph, terms| graph.plus("d_sum", terms))
    }
}
