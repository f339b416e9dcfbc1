//! The runtime `wgpu`: vramceil's own buffers, as it plans them.

use super::llama_cpp::MIXES;
use super::remedy::Remedy::{self, *};
use super::runtime::{Rules, Setting};
use super::{Estimate, Overhead, Setup};
use crate::Error;
use crate::base::units::MIB;
use crate::compute::plan::Layout;
use crate::compute::tensor::Role;
use crate::model::{Format, Model};

pub struct Benchmark;

impl Rules for Benchmark {
    fn title(&self) -> &'static str {
        "wgpu"
    }

    fn settings(&self) -> &'static [Setting] {
        &[Setting::Chunk, Setting::Shards, Setting::NaiveAttention, Setting::BlockCache]
    }

    fn overhead(&self, _: &Setup) -> Overhead {
        Overhead { fixed_bytes: 28 * MIB, ..Overhead::MEASURED }
    }

    fn estimate(&self, setup: &Setup, _: &Model) -> Result<Estimate, Error> {
        setup.workload.validate()?;
        let graph = setup.workload.graph();
        let layout = Layout::new(&graph, setup.limits.with_shards(setup.shard_bytes))?;
        let footprint = graph.footprint();
        let mut by_role = footprint.by_role().map(|(_, bytes)| bytes);
        let is_backward = by_role[Role::Gradient as usize] + by_role[Role::Scratch as usize] > 0;
        // Every buffer is held for the whole step, so the bytes with no live tensor in them count as scratch.
        by_role[Role::Scratch as usize] += layout.planned_bytes() - by_role.iter().sum::<u64>();
        let moment = if is_backward { "in the backward pass" } else { "in the forward pass" };
        Ok(Estimate {
            waste_bytes: layout.unused_block_bytes(),
            ..Estimate::new(footprint.params.unwrap_or(0), by_role, moment)
        })
    }

    fn describe(&self, setup: &Setup) -> Vec<Option<String>> {
        let workload = &setup.workload;
        vec![
            Some(workload.dtype().to_string()),
            workload.storage().map(|storage| format!("{} weights", storage.name())),
            workload.serves().then(|| format!("{} cache", workload.kv_dtype())),
        ]
    }

    fn remedies(&self, _: &Setup) -> Vec<Remedy> {
        vec![
            FusedAttention,
            Checkpoint,
            SmallerBatch,
            ShorterSeq,
            HalfPrecision,
            QuantisedCache,
            QuantisedWeights,
        ]
    }

    fn weight_formats(&self, setup: &Setup) -> &'static [Format] {
        if setup.workload.storage().is_some() { &MIXES } else { &[] }
    }
}
