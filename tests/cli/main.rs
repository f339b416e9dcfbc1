//! The `vramceil` command, from outside.

mod commands;
mod common;
#[cfg(target_os = "linux")]
mod failures;
#[cfg(target_os = "linux")]
mod half;
#[cfg(feature = "hub")]
mod hub;
mod input;
#[cfg(target_os = "linux")]
mod linux;
mod models;
#[cfg(target_os = "linux")]
mod process_limits;
#[cfg(target_os = "linux")]
mod safety;
