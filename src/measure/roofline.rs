//! The most arithmetic and the most memory traffic that an adapter gives any shader.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use crate::exec::{Runner, Session};
use crate::gpu::Command;
use crate::graph::Graph;
use crate::kernels::{MAX_GRID, fma};
use crate::plan::{BufferLimits, Choice, Plan};
use crate::stats::six_digits;
use crate::status::{Fault, Stage, Status};
use crate::tune::TRIAL_BYTES;
use crate::units::{GIB, KIB};
use crate::verify::Coverage;

/// Long enough to hide the cost of a submit.
const SAMPLE_SECONDS: f64 = 0.02;
/// A limit is the best of this many samples, as noise only ever slows one down.
const SAMPLES: usize = 6;
const FMA_ROUNDS: u32 = 127;
const COPY_ROW_BYTES: u64 = 4 * KIB;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Roofline {
    pub fma_gflops: Option<f64>,
    /// Read plus written.
    pub copy_gbps: Option<f64>,
}

impl Roofline {
    /// Plans no more than `max_bytes`, if that is given.
    pub fn measure(session: &Rc<Session>, max_bytes: Option<u64>) -> Result<Self, Fault> {
        // A GPU's cache can hold over 100 MiB, and a copy has to leave it.
        let adapter = &session.adapter;
        let bytes = adapter
            .memory
            .stated_bytes()
            .filter(|_| !adapter.is_software())
            .map_or(0, |bytes| bytes / 8)
            .clamp(TRIAL_BYTES, GIB);
        // A smaller copy would measure the cache, and one near the cap could be what fills the card.
        let copy_gbps =
            match max_bytes.is_none_or(|most| most >= 2 * bytes).then(|| copy_gbps(session, bytes)) {
                Some(Err(fault)) if fault.status == Status::DriverOom => None,
                measured => measured.transpose()?,
            };
        Ok(Self { fma_gflops: Some(six_digits(fma_gflops(session)?)), copy_gbps: copy_gbps.map(six_digits) })
    }

    /// How near a workload came to the limit of whichever it is rated by.
    pub fn share(&self, gflops: Option<f64>, gbps: Option<f64>) -> Option<f64> {
        gflops.zip(self.fma_gflops).or(gbps.zip(self.copy_gbps)).map(|(rate, limit)| rate / limit)
    }
}

/// The most units a second, from a function that gives the seconds of some units.
fn best_rate(mut seconds_of: impl FnMut(u64) -> Result<f64, Fault>) -> Result<f64, Fault> {
    let (mut units, mut rates) = (1, Vec::new());
    while rates.len() < SAMPLES {
        let seconds = seconds_of(units)?;
        // A sample that is short after a long one shows that the long one was a stall.
        if seconds < SAMPLE_SECONDS / if rates.is_empty() { 1.0 } else { 2.0 } {
            units *= 2;
            rates.clear();
        } else {
            rates.push(units as f64 / seconds);
        }
    }
    Ok(rates.into_iter().fold(0.0, f64::max))
}

fn fma_gflops(session: &Session) -> Result<f64, Fault> {
    let (pipeline, tally) = (session.pipeline(&fma::shader(), 1)?, session.device.scratch());
    let params = bytemuck::bytes_of(&fma::params(FMA_ROUNDS)).to_vec();
    let seconds_of = |workgroups: u64| {
        let (width, first) = (workgroups.min(MAX_GRID.div_ceil(2)) as u32, fastrand::u32(..));
        let grid = [width, workgroups as u32 / width, 1];
        session.device.write(tally, 0, bytemuck::bytes_of(&[first, 0]))?;
        let elapsed = session.run(&[Command {
            pipeline: &pipeline,
            params: params.clone(),
            buffers: vec![tally],
            grid,
        }])?;
        if session.read(&[], 2)? != [first.wrapping_add(workgroups as u32), 0] {
            return Err(Fault::new(Status::WrongResult, "the FMA shader gave a wrong result"));
        }
        Ok(elapsed.as_secs_f64())
    };
    let workgroup_flops = f64::from(fma::LANES * FMA_ROUNDS) * fma::FLOPS as f64;
    Ok(session.during(Stage::Time, || best_rate(seconds_of))? * workgroup_flops / 1e9)
}

/// With the best of the streaming variants.
fn copy_gbps(session: &Rc<Session>, bytes: u64) -> Result<f64, Fault> {
    let mut graph = Graph::default();
    let x = graph.noise("x", &[bytes / 2 / COPY_ROW_BYTES, COPY_ROW_BYTES / 4]);
    graph.copy(x);
    let limits = BufferLimits::new(&session.adapter, None);
    graph.nodes[0].variants_on(&session.adapter).try_fold(0.0, |best: f64, variant| {
        // Even a slow adapter copies one shard well within a watchdog's time.
        let plan = Plan::new(graph.clone(), limits, |_| Choice::new(variant, 1e12))?;
        let runner = Runner::load(session, plan)?;
        runner.verify(Coverage::Spots)?;
        let steps_per_second = best_rate(|steps| Ok(runner.time_steps(steps)?.as_secs_f64()))?;
        Ok(best.max(steps_per_second * runner.plan.layout.planned_bytes() as f64 / 1e9))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_stall_does_not_end_the_growth() {
        let mut stalls = [0.0, 0.0, 0.05].into_iter();
        let rate = super::best_rate(|units| Ok(1e-4 + stalls.next().unwrap_or(0.0) + units as f64 / 1e6));
        assert!(rate.unwrap() > 0.99e6);
    }
}
