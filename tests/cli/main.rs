//! The `vramceil` command, from outside.

#[cfg(target_os = "linux")]
mod cards;
mod commands;
mod common;
#[cfg(target_os = "linux")]
mod disturbed;
mod edge_cases;
mod explain;
#[cfg(target_os = "linux")]
mod failures;
#[cfg(target_os = "linux")]
mod fallback;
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
mod naming;
mod outputs;
#[cfg(target_os = "linux")]
mod process_limits;
mod publishing;
mod resaved;
#[cfg(target_os = "linux")]
mod safety;
#[cfg(target_os = "linux")]
mod sensors;
mod serving;
mod shader;
mod sheet;
#[cfg(target_os = "linux")]
mod speeds;
mod suites;
mod tables;
#[cfg(target_os = "linux")]
mod tuning;
