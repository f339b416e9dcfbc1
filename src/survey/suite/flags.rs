//! The flags that describe a test.

use clap::Args;

use super::Test;
use crate::Error;
use crate::model::Format;
use crate::workload::lengths::at_most_one;
use crate::workload::{Axis, Dimensions, Growth, Optimizer, Request, Types};

/// The workload to measure.
#[derive(Args)]
pub struct WorkloadName {
    /// memory, gelu, ffn, attention or layer; or a model: a preset such as bert-base, a config.json or its
    /// folder, a .gguf file, or a hub id or URL. A model's own widths replace the defaults below
    #[arg(value_name = "WORKLOAD", help_heading = None)]
    pub workload: String,
}

/// The settings of a search, as flags of `ceiling` or as keys of a suite.
#[derive(Args)]
pub struct SearchFlags {
    /// The axis to grow, whose own flag then gives the size at which the speed is measured [default: bytes for memory, seq for attention and serving, else batch]
    #[arg(long, value_name = "AXIS", value_enum)]
    pub grow: Option<Axis>,
    #[command(flatten)]
    pub shape: ShapeFlags,
}

/// The settings of a workload that vramceil's own kernels run.
#[derive(Args)]
#[command(next_help_heading = "Shape")]
pub struct ShapeFlags {
    #[command(flatten)]
    pub dimensions: Dimensions,
    /// How the tensors are stored [default: f32]
    #[arg(long, value_parser = Format::parser(|format| format.plain().is_some()), ignore_case = true)]
    dtype: Option<Format>,
    /// How the matrices are stored in inference, as one type or a mix of llama.cpp's [default: as --dtype, or in
    /// decoding and prefill as the model is published]
    #[arg(long, value_name = "TYPE", value_parser = Format::parser(Format::has_kernels), ignore_case = true)]
    weights: Option<Format>,
    /// How the cache is stored in decoding and prefill [default: f16]
    #[arg(long, value_name = "TYPE", value_parser = Format::parser(Format::suits_a_cache), ignore_case = true)]
    kv_dtype: Option<Format>,
    /// The optimizer, in training [default: adamw]
    #[arg(long, value_enum)]
    optimizer: Option<Optimizer>,
}

impl ShapeFlags {
    fn types(&self) -> Types {
        Types { dtype: self.dtype, weights: self.weights, kv_dtype: self.kv_dtype, optimizer: self.optimizer }
    }

    /// Returns `base` with the settings that the flags override.
    pub fn applied_to(&self, base: Request) -> Result<Request, Error> {
        self.dimensions.applied_to(base, self.types())
    }

    /// Returns `base` with each combination of a listed batch size and a listed sequence length. The axis that
    /// is `grown` takes no list, and nor does one that the workload lacks.
    fn combinations(&self, base: &Request, grown: Option<Axis>) -> Result<Vec<Request>, Error> {
        let values = |axis: Axis, given: &[u64], own: u64| {
            if Some(axis) == grown {
                let why = "the axis that grows takes no list, and --grow picks another";
                at_most_one(axis.flag(), given)
                    .map_err(|error| Error::input(error.cause(), format_args!("{}; {why}", error.fix())))?;
            } else if !base.has(axis) {
                at_most_one(axis.flag(), given)?;
            }
            Ok::<_, Error>(if given.is_empty() { vec![own] } else { given.to_vec() })
        };
        let (batches, seqs) = (
            values(Axis::Batch, self.dimensions.batches(), base.batch)?,
            values(Axis::Seq, self.dimensions.seqs(), base.seq)?,
        );
        let pairs = batches.iter().flat_map(|&batch| seqs.iter().map(move |&seq| (batch, seq)));
        Ok(pairs.map(|(batch, seq)| Request { batch, seq, ..base.clone() }).collect())
    }

    /// Returns one bench for each combination of a batch size and a sequence length.
    pub fn benches(&self, base: Request) -> Result<Vec<Test>, Error> {
        let workloads = self.combinations(&self.applied_to(base)?, None)?;
        workloads.into_iter().map(|workload| workload.validate().map(|()| Test::bench(workload))).collect()
    }

    /// Returns each flag that `test` does not follow, with the reason.
    pub fn unheeded(&self, test: &Test) -> Vec<(&'static str, String)> {
        let moved = test.growth.as_ref().zip(test.split().1).and_then(|(growth, size)| {
            let asked = self.dimensions.given(growth.axis).filter(|&asked| asked != size)?;
            Some((
                growth.axis.flag(),
                format!("is {asked}, which is no size of this search, so the speed is measured at {size}"),
            ))
        });
        self.dimensions.unused(&test.workload, self.types()).into_iter().chain(moved).collect()
    }
}

impl SearchFlags {
    /// Returns one search for each combination of a batch size and a sequence length.
    pub fn searches(&self, base: Request) -> Result<Vec<Test>, Error> {
        let (base, dimensions) = (self.shape.applied_to(base)?, &self.shape.dimensions);
        let axis = self.grow.unwrap_or(Axis::usual(base.block, base.serves()));
        let search = |workload| Ok(Test::search(Growth::new(workload, axis)?, dimensions.given(axis)));
        self.shape.combinations(&base, Some(axis))?.into_iter().map(search).collect()
    }
}
