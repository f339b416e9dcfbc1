//! The most arithmetic and the most memory traffic that an adapter gives any shader.

use std::rc::Rc;

use bytemuck::bytes_of;
use serde::{Deserialize, Serialize};

use crate::exec::{Runner, Session};
use crate::gpu::Command;
use crate::graph::Graph;
use crate::kernels::{MAX_GRID, Shader, fma, mma};
use crate::plan::{Choice, Plan, PlanLimits};
use crate::stats::six_digits;
use crate::status::{Fault, Stage, Status};
use crate::tune::trial_bytes;
use crate::units::KIB;
use crate::verify::Coverage;

/// Long enough to hide the cost of a submit.
const SAMPLE_SECONDS: f64 = 0.02;
/// A limit is the best of this many samples, as noise only ever slows one down.
const SAMPLES: usize = 6;
const ROUNDS: u32 = 127;
const COPY_ROW_BYTES: u64 = 4 * KIB;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Roofline {
    pub fma_gflops: Option<f64>,
    /// Read plus written.
    pub copy_gbps: Option<f64>,
    /// On f16 inputs, if the adapter has matrix units for them.
    pub matrix_gflops: Option<f64>,
}

impl Roofline {
    /// Plans no more than `max_bytes`, if that is given.
    pub fn measure(session: &Rc<Session>, max_bytes: Option<u64>) -> Result<Self, Fault> {
        let bytes = trial_bytes(&session.adapter);
        // A smaller copy would measure the cache, and one near the cap could be what fills the card.
        let copy_gbps =
            match max_bytes.is_none_or(|most| most >= 2 * bytes).then(|| copy_gbps(session, bytes)) {
                Some(Err(fault)) if fault.status == Status::DriverOom => None,
                measured => measured.transpose()?,
            };
        let sizes = session.adapter.matrix_units.iter().filter(|(_, dtype)| dtype.rounds());
        let matrix_gflops = match sizes.map(|&(size, _)| size).max().map(|size| matrix_gflops(session, size))
        {
            // Matrix units are experimental in wgpu, and the other limits hold without them.
            Some(Err(fault)) if matches!(fault.status, Status::WrongResult | Status::Crashed) => None,
            measured => measured.transpose()?,
        };
        Ok(Self {
            fma_gflops: Some(six_digits(fma_gflops(session)?)),
            copy_gbps: copy_gbps.map(six_digits),
            matrix_gflops: matrix_gflops.map(six_digits),
        })
    }

    /// How near a workload came to the limit of whatever it is rated by, on the units that it ran on.
    pub fn share(&self, gflops: Option<f64>, gbps: Option<f64>, on_f16_matrix_units: bool) -> Option<f64> {
        let peak_gflops = if on_f16_matrix_units { self.matrix_gflops } else { self.fma_gflops };
        gflops.zip(peak_gflops).or(gbps.zip(self.copy_gbps)).map(|(rate, limit)| rate / limit)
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
    let (rate, counted) = workgroup_rate(session, &fma::shader(), bytes_of(&fma::params(ROUNDS)))?;
    Ok(rate * f64::from(counted * fma::LANES * ROUNDS) * fma::FLOPS as f64 / 1e9)
}

fn matrix_gflops(session: &Session, size: u32) -> Result<f64, Fault> {
    let (rate, subgroups) = workgroup_rate(session, &mma::shader(size), bytes_of(&mma::params(ROUNDS)))?;
    Ok(rate * f64::from(subgroups * ROUNDS) * f64::from(mma::flops(size)) / 1e9)
}

/// The most workgroups a second of a shader that checks its own result, and how much each one adds to its tally.
fn workgroup_rate(session: &Session, shader: &Shader, params: &[u8]) -> Result<(f64, u32), Fault> {
    let (pipeline, tally) = (session.pipeline(shader)?, session.device.scratch());
    let mut per_workgroup = None;
    let seconds_of = |workgroups: u64| {
        let (width, first) = (workgroups.min(MAX_GRID.div_ceil(2)) as u32, fastrand::u32(..));
        let grid = [width, workgroups as u32 / width, 1];
        session.device.write(tally, 0, bytes_of(&[first, 0]))?;
        let elapsed = session.run(&[Command {
            pipeline: &pipeline,
            params: params.into(),
            buffers: vec![tally],
            grid,
        }])?;
        let tallied = session.read(&[], 2)?;
        // The first sample is of a single workgroup.
        let each = *per_workgroup.get_or_insert(tallied[0].wrapping_sub(first));
        if each == 0 || tallied != [first.wrapping_add(each.wrapping_mul(workgroups as u32)), 0] {
            return Err(Fault::new(
                Status::WrongResult,
                format!("the shader {} gave a wrong result", shader.template),
            ));
        }
        Ok(elapsed.as_secs_f64())
    };
    let rate = session.during(Stage::Time, || best_rate(seconds_of))?;
    Ok((rate, per_workgroup.unwrap_or_default()))
}

/// With the best of the streaming variants.
fn copy_gbps(session: &Rc<Session>, bytes: u64) -> Result<f64, Fault> {
    let mut graph = Graph::default();
    let x = graph.noise("x", &[bytes / 2 / COPY_ROW_BYTES, COPY_ROW_BYTES / 4]);
    graph.copy(x);
    let limits = PlanLimits::new(&session.adapter, None);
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
