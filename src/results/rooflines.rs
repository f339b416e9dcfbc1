//! What several rounds say of an adapter's own limits.

use serde::{Deserialize, Serialize};

use crate::base::stats::Estimate;
use crate::device::measure::Roofline;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RooflineIntervals {
    pub fma_low_gflops: Option<f64>,
    pub fma_high_gflops: Option<f64>,
    pub copy_low_gbps: Option<f64>,
    pub copy_high_gbps: Option<f64>,
    pub matrix_low_gflops: Option<f64>,
    pub matrix_high_gflops: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Peaks {
    #[serde(flatten)]
    pub medians: Roofline,
    #[serde(flatten)]
    pub intervals: RooflineIntervals,
}

impl Peaks {
    pub fn of(rounds: &[Roofline]) -> Self {
        let limits: [fn(&Roofline) -> Option<f64>; 3] =
            [|round| round.fma_gflops, |round| round.copy_gbps, |round| round.matrix_gflops];
        let estimates =
            limits.map(|limit| Estimate::of(rounds.iter().filter_map(limit).filter(|&rate| rate > 0.0)));
        let [fma_gflops, copy_gbps, matrix_gflops] = estimates.map(|limit| Some(limit?.median));
        let [fma_low_gflops, copy_low_gbps, matrix_low_gflops] = estimates.map(|limit| limit?.low());
        let [fma_high_gflops, copy_high_gbps, matrix_high_gflops] = estimates.map(|limit| limit?.high());
        Self {
            medians: Roofline { fma_gflops, copy_gbps, matrix_gflops },
            intervals: RooflineIntervals {
                fma_low_gflops,
                fma_high_gflops,
                copy_low_gbps,
                copy_high_gbps,
                matrix_low_gflops,
                matrix_high_gflops,
            },
        }
    }

    pub fn fma_gflops(&self) -> Option<Estimate> {
        Estimate::stored(
            self.medians.fma_gflops,
            self.intervals.fma_low_gflops,
            self.intervals.fma_high_gflops,
        )
    }

    pub fn copy_gbps(&self) -> Option<Estimate> {
        Estimate::stored(self.medians.copy_gbps, self.intervals.copy_low_gbps, self.intervals.copy_high_gbps)
    }

    pub fn matrix_gflops(&self) -> Option<Estimate> {
        Estimate::stored(
            self.medians.matrix_gflops,
            self.intervals.matrix_low_gflops,
            self.intervals.matrix_high_gflops,
        )
    }
}
