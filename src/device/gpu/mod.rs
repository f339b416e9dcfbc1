//! The only module that uses wgpu. It runs what it is given and turns every failure into a `Fault`.

mod device;
mod discover;
mod errors;
mod pipeline;
mod timestamps;
mod unchecked;

pub use device::{Buffer, Command, Device, SCRATCH_BYTES, Submitted};
pub use discover::adapters;
pub use errors::{keep_driver_log, panic_message};
pub use pipeline::{MAX_COMMANDS, Pipeline};

/// The major version of wgpu, as results record it. A test keeps it in step with Cargo.toml.
pub const WGPU_VERSION: &str = "31";

#[cfg(test)]
mod tests {
    #[test]
    fn the_recorded_wgpu_version_is_the_dependency() {
        let requirement = format!("wgpu = {{ version = \"{}\"", super::WGPU_VERSION);
        assert!(include_str!("../../../Cargo.toml").contains(&requirement));
    }
}
