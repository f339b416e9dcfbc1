//! What a driver says on a worker's standard error, which can be the only sign of why it failed.

use crate::base::status::{Fault, Status};

/// RADV grants any buffer. If a submit then finds no room, it prints this and reports a lost device.
const RADV_OUT_OF_MEMORY: &str = "Not enough memory for command submission";

#[derive(Debug, Default)]
pub struct DriverOutput {
    last_line: Option<String>,
    is_out_of_memory: bool,
}

impl DriverOutput {
    pub fn of(lines: impl Iterator<Item = String>) -> Self {
        lines.filter(|line| is_informative(line)).fold(Self::default(), |output, line| Self {
            is_out_of_memory: output.is_out_of_memory || line.contains(RADV_OUT_OF_MEMORY),
            last_line: Some(line),
        })
    }

    /// Returns `fault`, extended with what the driver printed.
    pub fn explain(self, fault: Fault) -> Fault {
        let detail = match (fault.status, self.last_line) {
            (Status::DeviceLost, _) if self.is_out_of_memory => {
                format!("the driver ran out of memory and said: {RADV_OUT_OF_MEMORY}")
            }
            (Status::DeviceLost | Status::Crashed, Some(line)) => format!("{}: {line}", fault.detail),
            _ => fault.detail,
        };
        let is_out_of_memory =
            fault.is_out_of_memory || (fault.status == Status::DeviceLost && self.is_out_of_memory);
        Fault { detail, is_out_of_memory, ..fault }
    }
}

/// Whether a line may explain a failure. The remarks that Mesa and Rust print in any headless process do not.
fn is_informative(line: &str) -> bool {
    !line.trim().is_empty() && !line.contains("XDG_RUNTIME_DIR") && !line.contains("RUST_BACKTRACE")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::status::Stage;

    fn lost_after(stderr: &str) -> Fault {
        let fault = Fault::new(Status::DeviceLost, "Device is lost").at(Stage::Fill);
        DriverOutput::of(stderr.lines().map(String::from)).explain(fault)
    }

    #[test]
    fn only_radvs_line_about_memory_clears_a_lost_device_of_being_a_reset() {
        let full =
            "radv/amdgpu: Not enough memory for command submission.\nMESA: error: vkQueueSubmit() failed";
        assert!(!lost_after(full).may_be_reset());
        let reset = lost_after("radv/amdgpu: The CS has been cancelled because the context is lost.");
        assert!(reset.may_be_reset() && reset.detail.ends_with("the context is lost."));
        assert!(lost_after("").may_be_reset());
    }
}
