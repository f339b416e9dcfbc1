//! Resuming a run of a suite from its rows.

use super::{MAX_ROUNDS, Settings};
use crate::Error;
use crate::base::host;
use crate::base::units::{format_bytes, parse_host_share, parse_seconds};
use crate::compute::adapter::Adapter;
use crate::compute::ops;
use crate::results::{DeviceInfo, METHOD_VERSION, Row};

/// The rows of the last run of the suite in a file.
pub fn last_run(mut rows: Vec<Row>) -> Vec<Row> {
    let run_id = rows.iter().rfind(|row| row.conditions.suite.is_some()).map(|row| row.stamp.run_id.clone());
    rows.retain(|row| Some(&row.stamp.run_id) == run_id.as_ref());
    rows
}

/// Returns the adapters that `rows` were measured on. It fails if new figures would not be comparable with
/// those rows.
pub fn adapters_of(rows: &[Row], present: &[Adapter]) -> Result<Vec<Adapter>, Error> {
    let start_anew = "start a new run, without --resume";
    let mut adapters: Vec<Adapter> = Vec::new();
    for row in rows {
        if row.conditions.method_version != METHOD_VERSION || row.conditions.shader_hash != ops::shader_hash()
        {
            return Err(Error::input("that run was made with other kernels or another method", start_anew));
        }
        let Some(adapter) = present.iter().find(|adapter| DeviceInfo::new(adapter) == row.device) else {
            let DeviceInfo { driver, adapter_index, .. } = &row.device;
            return Err(Error::input(
                format_args!(
                    "that run measured {} ({driver}) as adapter {adapter_index}, which it is not here",
                    row.device.label()
                ),
                format_args!("resume it with the drivers that it had, or {start_anew}"),
            ));
        };
        let sizes = [
            (
                "a card",
                row.memory.nominal_bytes(adapter.backend),
                adapter.memory.nominal_bytes(adapter.backend),
            ),
            ("a process limit (ulimit)", row.conditions.process_limit_bytes, host::process_limit_bytes()),
        ];
        if let Some((what, then, now)) = sizes.into_iter().find(|(_, then, now)| then != now) {
            let [then, now] = [then, now].map(|bytes| bytes.map_or("no stated size".into(), format_bytes));
            return Err(Error::input(
                format_args!("that run had {what} of {then}, and this one would have one of {now}"),
                format_args!("resume it where it began, or {start_anew}"),
            ));
        }
        if !adapters.contains(adapter) {
            adapters.push(adapter.clone());
        }
    }
    Ok(adapters)
}

/// Returns `settings` with the limits that `row` was measured under.
pub fn settings_of(row: &Row, settings: &Settings) -> Settings {
    let conditions = &row.conditions;
    let duration = |seconds: Option<f64>| parse_seconds(&seconds?.to_string()).ok();
    Settings {
        program: settings.program.clone(),
        max_memory_bytes: conditions.max_memory_bytes,
        host_share: conditions
            .host_share
            .and_then(|share| parse_host_share(&(100.0 * share).to_string()).ok()),
        time_limit: duration(conditions.time_limit_s).unwrap_or(settings.time_limit),
        step_limit: duration(conditions.step_limit_s).or(settings.step_limit),
        probe_timeout: duration(Some(conditions.probe_timeout_s)).unwrap_or(settings.probe_timeout),
        shard_bytes: Some(conditions.shard_bytes),
        rounds: conditions.planned_rounds.unwrap_or(settings.rounds).clamp(1, MAX_ROUNDS),
    }
}
