//! The `vramceil` command, from outside.

mod commands;
mod common;
#[cfg(target_os = "linux")]
mod failures;
mod input;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod process_limits;
#[cfg(target_os = "linux")]
mod safety;
