//! The standard suite, and resuming a run of it from its rows.

use super::Settings;
use crate::adapter::Adapter;
use crate::model::Weights;
use crate::results::{DeviceInfo, METHOD_VERSION, Row};
use crate::tensor::Dtype;
use crate::units::{GIB, parse_host_share, parse_seconds};
use crate::workload::{Attention, Axis, Block, Growth, Pass, Workload};
use crate::{Error, ops};

pub const COMMAND: &str = "run";
pub const FULL_COMMAND: &str = "run --full";
/// The cap that `run` sets on a software adapter, whose only other limit is the host's memory.
pub const SOFTWARE_CAP_BYTES: u64 = GIB;

/// Returns the suite's searches. Each default search is limited by the card's memory on any card from 8 to
/// 192 GiB, but for the longest context: from 24 GiB on that is the model's last position, and the search by
/// sequences tells cards apart. Other searches that can reach a last position are only in the full suite.
pub fn searches(full: bool) -> Vec<Growth> {
    let train = |base: Workload| Workload { pass: Pass::Train, ..base };
    let naive = |base: Workload| Workload { attention: Attention::Naive, ..base };
    let half = |base: Workload| Workload { dtype: Dtype::F16, ..base };
    let model = |name, seq| Workload { seq, ..Workload::named(name).expect("the presets are valid") };
    let served =
        |name, seq| Workload { pass: Pass::Decode, weights: Some(Weights::Q4KM), ..model(name, seq) };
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
    for workload in [&bert, &gpt2] {
        searches.extend([(naive(workload.clone()), Axis::Batch), (workload.clone(), Axis::Batch)]);
    }
    searches.push((half(bert.clone()), Axis::Batch));
    searches.extend([
        (served("qwen3-0.6b", 1024), Axis::Batch),
        (served("llama-3.1-8b", 8192), Axis::Seq),
        (served("llama-3.1-8b", 8192), Axis::Batch),
    ]);
    if full {
        searches.extend([
            (Workload::new(Block::Layer), Axis::Batch),
            (model("bert-base", 128), Axis::Batch),
            (Workload { checkpoint: true, ..bert }, Axis::Batch),
            (train(model("bert-large", 128)), Axis::Batch),
            (naive(gpt2.clone()), Axis::Seq),
            (gpt2, Axis::Seq),
            (train(model("qwen2.5-0.5b", 1024)), Axis::Seq),
            (model("llama-3-8b", 1024), Axis::Seq),
            (half(model("llama-3-8b", 1024)), Axis::Seq),
            (Workload { pass: Pass::Prefill, ..served("llama-3.1-8b", 8192) }, Axis::Seq),
            (Workload { weights: Some(Weights::Mxfp4Moe), ..served("gpt-oss-20b", 8192) }, Axis::Batch),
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

/// Returns the adapters that `rows` were measured on. It fails if new figures would not be comparable with
/// those rows.
pub fn adapters_of(rows: &[Row], present: &[Adapter]) -> Result<Vec<Adapter>, Error> {
    let start_anew = "start a new run, without --resume";
    let mut adapters: Vec<Adapter> = Vec::new();
    for row in rows {
        // Earlier method versions are accepted, because a probe means the same in all of them. They differ
        // only in which sizes they probe.
        if row.conditions.method_version > METHOD_VERSION || row.conditions.shader_hash != ops::shader_hash()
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
        if !adapters.contains(adapter) {
            adapters.push(adapter.clone());
        }
    }
    Ok(adapters)
}

/// Returns `settings` with the limits that `row` was measured under.
pub fn settings_of(row: &Row, settings: &Settings) -> Settings {
    let conditions = &row.conditions;
    let duration = |seconds: Option<f64>, otherwise| {
        let seconds = seconds.and_then(|seconds| parse_seconds(&seconds.to_string()).ok());
        seconds.unwrap_or(otherwise)
    };
    Settings {
        program: settings.program.clone(),
        max_memory_bytes: conditions.max_memory_bytes,
        host_share: conditions
            .host_share
            .and_then(|share| parse_host_share(&(100.0 * share).to_string()).ok()),
        time_limit: duration(conditions.time_limit_s, settings.time_limit),
        step_limit: duration(conditions.step_limit_s, settings.step_limit),
        probe_timeout: duration(Some(conditions.probe_timeout_s), settings.probe_timeout),
        shard_bytes: Some(conditions.shard_bytes),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::adapter::cards::h100;
    use crate::guard::Guard;
    use crate::probe::SearchSizes;

    #[test]
    fn every_default_search_tells_cards_from_8_to_192_gib_apart() {
        for growth in searches(false) {
            let sizes = SearchSizes::new(
                growth.clone(),
                &h100(),
                None,
                Guard { max_memory_bytes: Some(GIB), ..Guard::default() },
            );
            let ceilings =
                [8, 12, 16, 24, 32, 48, 64, 80, 96, 128, 192].map(|gib| sizes.largest_within(gib * GIB));
            let name = growth.at(1).name();
            if growth.at(1).serves() && growth.axis == Axis::Seq {
                assert!(0 < ceilings[0] && ceilings[..4].is_sorted_by(|smaller, larger| smaller < larger));
                assert_eq!(ceilings[3], 131_072);
                continue;
            }
            assert!(ceilings.is_sorted_by(|smaller, larger| smaller < larger), "{name}: {ceilings:?}");
            assert!(ceilings[0] > 0 && sizes.planned_bytes(ceilings[10] + 1).is_ok(), "{name}: {ceilings:?}");
        }
    }

    #[test]
    fn the_full_suite_keeps_gpt2_by_sequence() {
        let by_seq = |growth: &Growth| growth.axis == Axis::Seq && growth.at(1).name() == "gpt2-medium";
        assert_eq!(searches(true).into_iter().filter(by_seq).count(), 2);
    }
}
