//! The `vramceil` command, from outside.

#[cfg(target_os = "linux")]
mod cards;
mod commands;
mod common;
#[cfg(target_os = "linux")]
mod disturbed;
mod explain;
#[cfg(target_os = "linux")]
mod failures;
mod fit;
#[cfg(target_os = "linux")]
mod half;
#[cfg(feature = "hub")]
mod hub;
mod imports;
mod input;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod machines;
mod manual;
mod models;
#[cfg(target_os = "linux")]
mod process_limits;
mod publishing;
mod resaved;
#[cfg(target_os = "linux")]
mod safety;
mod serving;
mod shader;
mod sheet;
mod suites;
mod tables;
