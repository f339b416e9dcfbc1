//! What a worker measures: one probe, the time of each op in it, and the adapter's roofline.

mod job;
mod profile;
mod roofline;

pub use job::{Job, Measurement, Purpose};
pub use profile::OpTime;
pub use roofline::Roofline;
