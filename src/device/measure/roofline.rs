//! The most arithmetic and the most memory traffic that an adapter gives any shader.

use std::rc::Rc;

use bytemuck::bytes_of;
use serde::{Deserialize, Serialize};

use crate::base::stats::six_digits;
use crate::base::status::{Fault, Stage, Status};
use crate::base::units::KIB;
use crate::compute::adapter::Adapter;
use crate::compute::graph::Graph;
use crate::compute::kernels::{MAX_GRID, Shader, fma, mma};
use crate::device::exec::{Runner, Sample, Session, timing};
use crate::device::gpu::Command;
use crate::device::tune::{Choices, trial_bytes};
use crate::device::verify::Coverage;
use crate::workload::{Block, Request};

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
    /// The workload whose tuned kernel the copy uses.
    pub fn streaming_workload() -> Request {
        Request::new(Block::Gelu)
    }

    /// Whether a copy can be timed within `max_bytes`. A smaller copy would measure the cache, and one near the cap
    /// could be what fills the card.
    pub fn has_room_to_copy(adapter: &Adapter, max_bytes: Option<u64>) -> bool {
        max_bytes.is_none_or(|most| most >= 2 * trial_bytes(adapter))
    }

    /// Measures one round. It times a copy only if it is given the choices for [`Roofline::streaming_workload`].
    pub fn measure(session: &Rc<Session>, streaming: Option<&Choices>) -> Result<Self, Fault> {
        // Compiling later would let the clock fall again.
        session.pipeline(&fma::shader())?;
        let copy_gbps = match streaming.map(|choices| copy_gbps(session, choices)) {
            Some(Err(fault)) if fault.status == Status::DriverOom => None,
            measured => measured.transpose()?,
        };
        let fma_gflops = fma_gflops(session)?;
        let sizes = session.adapter.matrix_units.iter().filter(|(_, dtype)| dtype.is_16_bit());
        let matrix_gflops = match sizes.map(|&(size, _)| size).max().map(|size| matrix_gflops(session, size))
        {
            // Matrix units are experimental in wgpu, and the other limits hold without them.
            Some(Err(fault)) if matches!(fault.status, Status::WrongResult | Status::Crashed) => None,
            measured => measured.transpose()?,
        };
        Ok(Self {
            fma_gflops: Some(six_digits(fma_gflops)),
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

fn fma_gflops(session: &Session) -> Result<f64, Fault> {
    let (ns, counted) = workgroup_ns(session, &fma::shader(), bytes_of(&fma::params(ROUNDS)))?;
    Ok(f64::from(counted * fma::LANES * ROUNDS) * fma::FLOPS as f64 / ns)
}

fn matrix_gflops(session: &Session, size: u32) -> Result<f64, Fault> {
    let (ns, subgroups) = workgroup_ns(session, &mma::shader(size), bytes_of(&mma::params(ROUNDS)))?;
    Ok(f64::from(subgroups * ROUNDS) * f64::from(mma::flops(size)) / ns)
}

/// The time for each workgroup of a shader that checks its own result, and how much each one adds to its tally.
fn workgroup_ns(session: &Session, shader: &Shader, params: &[u8]) -> Result<(f64, u32), Fault> {
    let (pipeline, tally) = (session.pipeline(shader)?, session.device.scratch());
    let mut per_workgroup = None;
    let run = |wanted: u64| {
        let (width, first) = (wanted.min(MAX_GRID.div_ceil(2)), fastrand::u32(..));
        let (grid, workgroups) = ([width, wanted.div_ceil(width), 1], wanted.next_multiple_of(width));
        session.device.write(tally, 0, bytes_of(&[first, 0]))?;
        let elapsed = session.run(&[Command {
            pipeline: &pipeline,
            params: params.into(),
            buffers: vec![tally],
            grid: grid.map(|length| length as u32),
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
        Ok(Sample::of(elapsed, workgroups))
    };
    let timing = session.during(Stage::Time, || timing::steady(session.busy_for(), run))?;
    Ok((timing.step_ns().median, per_workgroup.unwrap_or_default()))
}

fn copy_gbps(session: &Rc<Session>, choices: &Choices) -> Result<f64, Fault> {
    let mut graph = Graph::default();
    let x = graph.noise("x", &[trial_bytes(&session.adapter) / 2 / COPY_ROW_BYTES, COPY_ROW_BYTES / 4]);
    graph.copy(x);
    let runner = Runner::load(session, choices.plan(graph, &session.adapter, None)?)?;
    runner.verify(Coverage::Spots)?;
    let timing =
        timing::steady(session.busy_for(), |steps| Ok(Sample::of(runner.time_steps(steps)?, steps)))?;
    Ok(runner.plan.layout.planned_bytes() as f64 / timing.step_ns().median)
}
