//! The standard suite, and picking one up again from its rows.

use super::Settings;
use crate::adapter::Adapter;
use crate::graph::Dtype;
use crate::results::{Device, METHOD_VERSION, Row};
use crate::units::GIB;
use crate::workload::{Attention, Axis, Block, Growth, Pass, Workload};
use crate::{Error, kernels};

pub const COMMAND: &str = "run";
pub const FULL_COMMAND: &str = "run --full";
/// What `run` gives a software adapter, whose only ceiling is the host's.
pub const SOFTWARE_CAP_BYTES: u64 = GIB;

pub fn searches(full: bool) -> Vec<Growth> {
    let train = |base: Workload| Workload { pass: Pass::Train, ..base };
    let naive = |base: Workload| Workload { attention: Attention::Naive, ..base };
    let half = |base: Workload| Workload { dtype: Dtype::F16, ..base };
    let model = |name, seq| Workload { seq, ..Workload::named(name).expect("the presets are valid") };
    let blocks = [
        (Workload::new(Block::Gelu), Axis::Batch),
        (Workload::new(Block::Ffn), Axis::Batch),
        (naive(Workload::new(Block::Attention)), Axis::Seq),
        (Workload::new(Block::Attention), Axis::Seq),
    ];
    let (bert, gpt2) = (train(model("bert-base", 128)), train(model("gpt2-medium", 1024)));

    let mut searches = vec![(Workload::new(Block::Memory), Axis::Bytes)];
    searches.extend(blocks.clone());
    searches.push((half(Workload::new(Block::Ffn)), Axis::Batch));
    searches.extend(blocks.map(|(block, axis)| (train(block), axis)));
    searches.push((train(Workload::new(Block::Layer)), Axis::Batch));
    for (workload, axis) in [(&bert, Axis::Batch), (&gpt2, Axis::Seq)] {
        searches.extend([(naive(workload.clone()), axis), (workload.clone(), axis)]);
    }
    searches.push((half(bert.clone()), Axis::Batch));
    if full {
        searches.extend([
            (Workload::new(Block::Layer), Axis::Batch),
            (model("bert-base", 128), Axis::Batch),
            (Workload { checkpoint: true, ..bert }, Axis::Batch),
            (train(model("bert-large", 128)), Axis::Batch),
            (gpt2, Axis::Batch),
            (train(model("qwen2.5-0.5b", 1024)), Axis::Seq),
            (model("llama-3-8b", 1024), Axis::Seq),
            (half(model("llama-3-8b", 1024)), Axis::Seq),
        ]);
    }
    searches
        .into_iter()
        .map(|(workload, axis)| Growth::new(workload, axis).expect("the suite's shapes are valid"))
        .collect()
}

/// The rows of the last run of the suite in a file.
pub fn last_run(mut rows: Vec<Row>) -> Vec<Row> {
    let run_id =
        rows.iter().rfind(|row| row.stamp.command.starts_with(COMMAND)).map(|row| row.stamp.run_id.clone());
    rows.retain(|row| Some(&row.stamp.run_id) == run_id.as_ref());
    rows
}

/// The adapters that `rows` were measured on. It is an error if their figures could not be continued.
pub fn adapters_of(rows: &[Row], present: &[Adapter]) -> Result<Vec<Adapter>, Error> {
    let start_anew = "start a new run, without --resume";
    let mut adapters: Vec<Adapter> = Vec::new();
    for row in rows {
        if (row.conditions.method_version, &row.conditions.shader_hash)
            != (METHOD_VERSION, &kernels::shader_hash())
        {
            return Err(Error::input("that run was made with other kernels or another method", start_anew));
        }
        let Some(adapter) = present.iter().find(|adapter| Device::new(adapter) == row.device) else {
            let Device { driver, adapter_index, .. } = &row.device;
            return Err(Error::input(
                format_args!(
                    "that run measured {} ({driver}) as adapter {adapter_index}, which it is not here",
                    row.device.label()
                ),
                format_args!("resume it with the drivers that it had, or {start_anew}"),
            ));
        };
        if !adapters.contains(adapter) {
            adapters.push(adapter.clone());
        }
    }
    Ok(adapters)
}

/// `settings`, with the limits that `row` was measured under.
pub fn settings_of(row: &Row, settings: &Settings) -> Settings {
    let conditions = &row.conditions;
    let duration = |seconds: Option<f64>, otherwise| {
        let seconds = seconds.and_then(|seconds| crate::units::parse_seconds(&seconds.to_string()).ok());
        seconds.unwrap_or(otherwise)
    };
    Settings {
        program: settings.program.clone(),
        max_memory_bytes: conditions.max_memory_bytes,
        time_limit: duration(conditions.time_limit_s, settings.time_limit),
        step_limit: duration(conditions.step_limit_s, settings.step_limit),
        probe_timeout: duration(Some(conditions.probe_timeout_s), settings.probe_timeout),
        shard_bytes: Some(conditions.shard_bytes),
    }
}
