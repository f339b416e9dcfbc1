//! A layout's buffers, and the proof that every byte of them exists.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use bytemuck::{Pod, Zeroable};

use super::read_speed::{self, ReadSpeed, Stretch};
use super::{Pacer, Session};
use crate::base::status::{Fault, Stage, Status};
use crate::base::units::{MIB, format_bytes};
use crate::compute::graph::Graph;
use crate::compute::kernels::{Shader, memory};
use crate::compute::plan::{Layout, SUBMIT_TIME};
use crate::compute::tensor::{Contents, Dtype, Span, VEC4_BYTES};
use crate::device::gpu::{Buffer, Command, Pipeline};

/// Host memory held back while allocating. Under a process limit the driver then refuses a buffer,
/// which it survives, before it runs short for its own bookkeeping, which it does not.
const HOST_RESERVE_BYTES: u64 = 24 * MIB;

/// The same on a card, where descriptors and command buffers come out of the memory being filled.
const DEVICE_RESERVE_BYTES: u64 = 16 * MIB;

/// `Slice` in shaders/memory/pattern.wgsl.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Slice {
    start: u32,
    end: u32,
    seed: u32,
    center: f32,
    radius: f32,
}

/// Makes the command for some vec4s of a buffer.
type Maker<'f, 'a> = dyn Fn(usize, Span) -> Command<'a> + 'f;

pub struct Resident {
    pub session: Rc<Session>,
    pub buffers: Vec<Buffer>,
    /// The whole of each buffer, with its own seed.
    patterns: Vec<Slice>,
    /// For each buffer, by its type.
    checks: Vec<Pipeline>,
    stretches: Vec<Stretch>,
    /// How long each stretch took in the first check.
    first_seconds: Vec<f64>,
    pacer: Pacer,
}

impl Resident {
    /// Allocates every buffer, then fills them all, and only then checks them, so that a buffer which
    /// took another's place is caught. Memory that stays far slower than `safe_gbps` ends the check as a spill.
    pub fn new(
        session: &Rc<Session>,
        graph: &Graph,
        layout: &Layout,
        safe_gbps: Option<f64>,
    ) -> Result<Self, Fault> {
        let pipelines = |shader: fn(Dtype) -> Shader| -> Result<Vec<_>, Fault> {
            layout.buffers.iter().map(|buffer| session.pipeline(&shader(buffer.dtype))).collect()
        };
        let (fills, checks) = (pipelines(memory::fill)?, pipelines(memory::check)?);
        let buffers = session.during(Stage::Allocate, || allocate(session, layout))?;
        let patterns = layout.buffers.iter().map(|buffer| {
            let (center, radius) = match buffer.owner.map(|owner| &graph[owner].contents) {
                Some(&Contents::Random(radius)) => (0.0, radius),
                Some(&Contents::Constant(value)) => (value, 0.0),
                Some(Contents::Values(_) | Contents::Bytes(_)) | None => (0.0, 1.0),
            };
            // Fresh seeds, so that nothing an earlier probe left in this memory can pass.
            Slice {
                start: 0,
                end: (buffer.bytes / VEC4_BYTES) as u32,
                seed: fastrand::u32(..),
                center,
                radius,
            }
        });
        let patterns = patterns.collect();
        let sizes: Vec<u64> = layout.buffers.iter().map(|buffer| buffer.bytes).collect();
        let (stretches, untimed) = read_speed::stretches(&sizes);
        let (first_seconds, pacer) = (Vec::new(), Pacer::default());
        let mut resident =
            Self { session: session.clone(), buffers, patterns, checks, stretches, first_seconds, pacer };

        let fill = |buffer: usize, span| resident.command(&fills[buffer], None, buffer, span);
        if safe_gbps.is_some() {
            resident.deny_spill_at_ends(&fill, safe_gbps)?;
        }
        session.during(Stage::Fill, || resident.sweep(&Pacer::default(), 0..sizes.len(), &fill))?;
        resident.first_seconds = session.during(Stage::Check, || {
            resident.checking(|check| {
                resident.sweep(&resident.pacer, untimed.into_iter(), check)?;
                resident.time_stretches(&resident.stretches, check, safe_gbps)
            })
        })?;
        Ok(resident)
    }

    /// Drivers spill either the newest buffers or the oldest. Filling and timing just those two stretches
    /// ends most spilled probes before the rest is filled, which could take minutes in slow memory.
    fn deny_spill_at_ends(&self, fill: &Maker, safe_gbps: Option<f64>) -> Result<(), Fault> {
        let ends: Vec<_> = self.stretches.last().into_iter().chain(self.stretches.first()).cloned().collect();
        self.session
            .during(Stage::Fill, || ends.iter().try_for_each(|end| self.run_over(end, fill).map(drop)))?;
        self.session
            .during(Stage::Check, || self.checking(|check| self.time_stretches(&ends, check, safe_gbps)))?;
        Ok(())
    }

    /// How fast the memory reads, if there is enough of it to tell. Like [`Resident::check`], this must
    /// come before anything is written.
    pub fn read_speed(&self, safe_gbps: Option<f64>) -> Result<Option<ReadSpeed>, Fault> {
        self.session.during(Stage::Check, || {
            let again = || self.checking(|check| self.time_stretches(&self.stretches, check, None));
            read_speed::settle(self.first_seconds.clone(), safe_gbps, again)
        })
    }

    /// Compares every byte with what was filled in, `passes` times over, and gives the time that took.
    pub fn check(&self, passes: u64) -> Result<Duration, Fault> {
        let buffers = (0..passes).flat_map(|_| 0..self.buffers.len());
        self.checking(|check| self.sweep(&self.pacer, buffers, check))
    }

    /// Hands `run` a maker of check commands, and afterwards makes sure that each one ran and passed.
    fn checking<'a, T>(&'a self, run: impl FnOnce(&Maker<'_, 'a>) -> Result<T, Fault>) -> Result<T, Fault> {
        let tally = self.session.device.scratch();
        let workgroups = Cell::new(fastrand::u32(..));
        self.session.device.write(tally, 0, bytemuck::bytes_of(&[workgroups.get(), 0]))?;
        let result = run(&|buffer, span| {
            let command = self.command(&self.checks[buffer], Some(tally), buffer, span);
            workgroups.update(|count| count.wrapping_add(command.grid[0]));
            command
        })?;
        let tallied = self.session.read(&[], 2)?;
        if tallied[0] != workgroups.get() {
            return Err(Fault::new(Status::WrongResult, "part of the memory check never ran"));
        }
        if tallied[1] != 0 {
            return Err(Fault::new(Status::WrongResult, "memory did not keep what was written to it"));
        }
        Ok(result)
    }

    /// Runs a command over all of some buffers, in slices that even a slow adapter does within a submit.
    fn sweep(
        &self,
        pacer: &Pacer,
        buffers: impl Iterator<Item = usize>,
        make: &Maker,
    ) -> Result<Duration, Fault> {
        let slice_vec4s = if self.session.adapter.is_software() { 32 * MIB } else { 256 * MIB } / VEC4_BYTES;
        let seconds = |span: Span| SUBMIT_TIME.as_secs_f64() * span.len() as f64 / slice_vec4s as f64;
        let commands = buffers.flat_map(|buffer| {
            let slices = Span::new(0, self.patterns[buffer].end.into()).split_every(slice_vec4s);
            slices.map(move |span| (make(buffer, span), seconds(span)))
        });
        pacer.run(&self.session, commands)
    }

    /// Each stretch is a submit of its own, so that each has its own time. On a fast card the wait for
    /// any submit is longer than the reading, and would hide a spill, so it is taken off.
    fn time_stretches(
        &self,
        stretches: &[Stretch],
        make: &Maker,
        safe_gbps: Option<f64>,
    ) -> Result<Vec<f64>, Fault> {
        let latency = self.session.latency()?;
        let time = |stretch| Ok(latency.taken_from(self.run_over(stretch, make)?).as_secs_f64());
        stretches.iter().map(|stretch| read_speed::time_or_deny_spill(safe_gbps, || time(stretch))).collect()
    }

    fn run_over(&self, stretch: &Stretch, make: &Maker) -> Result<Duration, Fault> {
        let commands: Vec<_> = stretch.iter().map(|&(buffer, span)| make(buffer, span)).collect();
        self.session.run(&commands)
    }

    fn command<'a>(
        &'a self,
        pipeline: &'a Pipeline,
        tally: Option<&'a Buffer>,
        buffer: usize,
        span: Span,
    ) -> Command<'a> {
        let slice = Slice { start: span.start as u32, end: span.end as u32, ..self.patterns[buffer] };
        Command {
            pipeline,
            params: bytemuck::bytes_of(&slice).to_vec(),
            buffers: tally.into_iter().chain([&self.buffers[buffer]]).collect(),
            grid: [(span.len() as u32).div_ceil(memory::PATTERN_VEC4S), 1, 1],
        }
    }
}

impl Drop for Resident {
    fn drop(&mut self) {
        self.session.device.forget_bind_groups();
        self.buffers.clear();
        // The driver gets the memory back at a submit. If this one fails, so will the next probe's.
        let _ = self.session.device.run(&[]);
    }
}

fn allocate(session: &Session, layout: &Layout) -> Result<Vec<Buffer>, Fault> {
    let reserve = std::hint::black_box(Vec::<u8>::with_capacity(HOST_RESERVE_BYTES as usize));
    let device_reserve =
        (!session.adapter.is_software()).then(|| session.allocate(DEVICE_RESERVE_BYTES)).transpose()?;
    let mut buffers = Vec::with_capacity(layout.buffers.len());
    let mut granted_bytes = 0;
    for planned in &layout.buffers {
        match session.allocate(planned.bytes) {
            Ok(buffer) => buffers.push(buffer),
            Err(fault) if fault.status == Status::DriverOom => {
                granted_bytes += still_granted(session, planned.bytes);
                let detail = format!(
                    "the driver granted {} of {}",
                    format_bytes(granted_bytes),
                    format_bytes(layout.planned_bytes())
                );
                return Err(Fault { detail, granted_bytes: Some(granted_bytes), ..fault });
            }
            Err(fault) => return Err(fault),
        }
        granted_bytes += planned.bytes;
    }
    drop((reserve, device_reserve));
    Ok(buffers)
}

/// How much more the driver gives in ever smaller buffers, after it refused one of `refused_bytes`.
fn still_granted(session: &Session, refused_bytes: u64) -> u64 {
    let sizes = std::iter::successors(Some(refused_bytes / 2), |bytes| Some(bytes / 2));
    let sizes = sizes.take_while(|&bytes| bytes >= MIB).map(|bytes| bytes / VEC4_BYTES * VEC4_BYTES);
    let held: Vec<_> = sizes.filter_map(|bytes| Some((session.allocate(bytes).ok()?, bytes))).collect();
    held.iter().map(|(_, bytes)| bytes).sum()
}
