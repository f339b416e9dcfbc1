//! Shader templates, the records that describe kernel variants, and the harness's own shaders.

mod aliases;
pub mod fma;
pub mod memory;
pub mod mma;
mod source;
mod variant;

pub use source::{Dialect, Shader, describe_dtype, template_lines};
pub use variant::{Need, Tile, Tried, Variant};

/// The most workgroups that every adapter takes in one dimension.
pub const MAX_GRID: u64 = 65_535;
