//! An open adapter: buffers, pipelines, submits and reading back.

use std::borrow::Borrow;
use std::cell::Cell;
use std::ops::Range;
use std::time::{Duration, Instant};

use wgpu::BufferUsages as Usage;

use super::errors::Errors;
use super::pipeline::{BindGroups, MAX_COMMANDS, PARAMS_BYTES, Pipeline};
use super::timestamps::Timestamps;
use super::{discover, unchecked};
use crate::base::status::{Fault, Status};
use crate::base::units::MIB;
use crate::compute::adapter::{Adapter, Backend, DriverMemory, ShaderCompiler};
use crate::compute::kernels::{self, Dialect, Shader};
use crate::compute::plan::BLOCK_BYTES;

/// The most that one read brings back.
pub const SCRATCH_BYTES: u64 = MIB;
/// The count of submits comes back ahead of the data, in this much room.
const RECEIPT_BYTES: u64 = 16;

const OPTIONAL_FEATURES: wgpu::Features = wgpu::Features::SUBGROUP
    .union(wgpu::Features::SHADER_F16)
    .union(wgpu::Features::TIMESTAMP_QUERY)
    .union(wgpu::Features::EXPERIMENTAL_COOPERATIVE_MATRIX);

/// Storage that is given back to the driver when dropped, at the device's next submit.
pub struct Buffer(wgpu::Buffer);

impl Drop for Buffer {
    fn drop(&mut self) {
        self.0.destroy();
    }
}

/// Commands that are ready to submit. Their parameters are already on their way, so no other submit may come first.
pub struct Encoded(wgpu::CommandBuffer);

/// A submit that may still be running.
pub struct Submitted {
    /// This is `None` if the submit failed, in which case wgpu has reported an error.
    index: Option<wgpu::SubmissionIndex>,
    pub start: Instant,
}

/// One dispatch. Its parameters are binding 0, and its buffers follow.
pub struct Command<'a> {
    pub pipeline: &'a Pipeline,
    pub params: Vec<u8>,
    pub buffers: Vec<&'a Buffer>,
    pub grid: [u32; 3],
}

impl Command<'_> {
    /// Whether neither command writes a buffer that the other one uses.
    fn is_independent_of(&self, other: &Self) -> bool {
        let is_written = |command: &Self, at: usize| command.pipeline.writes >> at & 1 == 1;
        let clashes = |(at, buffer): (usize, &&Buffer)| {
            let mut others = other.buffers.iter().enumerate();
            others.any(|(other_at, own)| {
                std::ptr::eq(*own, *buffer) && (is_written(self, at) || is_written(other, other_at))
            })
        };
        !self.buffers.iter().enumerate().any(clashes)
    }
}

/// Everything that running and reading need is made on opening, before memory is scarce.
pub struct Device {
    adapter: wgpu::Adapter,
    device: wgpu::Device,
    queue: wgpu::Queue,
    errors: Errors,
    dialect: Dialect,
    /// Whether independent dispatches can run at once.
    overlaps: bool,
    bind_groups: BindGroups,
    timestamps: Option<Timestamps>,
    scratch: Buffer,
    readback: wgpu::Buffer,
    receipt: Receipt,
}

/// A count of submits that the GPU keeps. It starts at a random value, and every read checks it, so
/// neither dropped work nor a stale readback buffer can go unnoticed.
struct Receipt {
    pipeline: Pipeline,
    counter: wgpu::Buffer,
    bindings: wgpu::BindGroup,
    expected: Cell<u32>,
}

impl Device {
    pub fn open(adapter: &Adapter) -> Result<Self, Fault> {
        let handle = discover::find(adapter)?;
        // With these, shaders move f32 values in pairs. A GPU moves a whole vec4 at once as it is.
        let for_software =
            if adapter.is_software() { wgpu::Features::SHADER_INT64 } else { wgpu::Features::empty() };
        let descriptor = wgpu::DeviceDescriptor {
            required_features: handle.features() & (OPTIONAL_FEATURES | for_software),
            experimental_features: unchecked::experimental_features(),
            required_limits: handle.limits(),
            // With the smallest blocks, any larger buffer gets exactly its size from the driver. The
            // default blocks can double what a workload reserves.
            memory_hints: wgpu::MemoryHints::Manual {
                suballocated_device_memory_block_size: BLOCK_BYTES..BLOCK_BYTES,
            },
            ..Default::default()
        };
        let (device, queue) = unchecked::on_compute_queue(&handle, &descriptor)
            .unwrap_or_else(|| pollster::block_on(handle.request_device(&descriptor)).map_err(lost))?;
        let in_pairs = device.features().contains(wgpu::Features::SHADER_INT64);
        let dialect = Dialect {
            in_pairs,
            has_uniform_lattice: in_pairs && adapter.is_llvmpipe() && adapter.driver.contains("Mesa 22."),
            has_f16: device.features().contains(wgpu::Features::SHADER_F16),
            is_for_fxc: adapter.shader_compiler == Some(ShaderCompiler::Fxc),
        };
        let errors = Errors::watch(&device);
        errors.clone().catch(|| {
            let storage = Usage::STORAGE | Usage::COPY_SRC | Usage::COPY_DST;
            let counter = create_buffer(&device, RECEIPT_BYTES, storage);
            let expected = Cell::default();
            restart_count(&queue, &counter, &expected);
            let params = create_buffer(
                &device,
                (MAX_COMMANDS * PARAMS_BYTES) as u64,
                Usage::UNIFORM | Usage::COPY_DST,
            );
            let pipeline = Pipeline::new(&device, &kernels::memory::receipt(), dialect);
            let bind_groups = BindGroups::new(params);
            let bindings = bind_groups.get(&device, &pipeline, vec![counter.clone()]);
            Ok(Self {
                bind_groups,
                timestamps: Timestamps::new(&device, &queue),
                scratch: Buffer(create_buffer(&device, SCRATCH_BYTES, storage | Usage::QUERY_RESOLVE)),
                readback: create_buffer(
                    &device,
                    RECEIPT_BYTES + SCRATCH_BYTES,
                    Usage::MAP_READ | Usage::COPY_DST,
                ),
                receipt: Receipt { pipeline, counter, bindings, expected },
                adapter: handle,
                device,
                queue,
                errors,
                dialect,
                overlaps: adapter.backend == Backend::Vulkan && !adapter.is_software(),
            })
        })
    }

    pub fn driver_memory(&self) -> DriverMemory {
        unchecked::driver_memory::query(&self.adapter)
    }

    pub fn compile(&self, shader: &Shader) -> Result<Pipeline, Fault> {
        self.errors.catch(|| Ok(Pipeline::new(&self.device, shader, self.dialect)))
    }

    /// A buffer that was granted may still not exist: only filling and checking it shows that.
    pub fn allocate(&self, bytes: u64) -> Result<Buffer, Fault> {
        let mut usage = Usage::STORAGE | Usage::COPY_DST;
        usage.set(Usage::UNIFORM, self.dialect.has_uniform_lattice);
        self.errors.catch(|| Ok(create_buffer(&self.device, bytes, usage))).map(Buffer)
    }

    /// Takes effect before the next submit.
    pub fn write(&self, buffer: &Buffer, offset_bytes: u64, data: &[u8]) -> Result<(), Fault> {
        self.errors.catch(|| {
            self.queue.write_buffer(&buffer.0, offset_bytes, data);
            Ok(())
        })
    }

    /// The buffer that [`Device::read_scratch`] reads.
    pub fn scratch(&self) -> &Buffer {
        &self.scratch
    }

    /// Runs the commands in order, and gives the wall time from submit to completion.
    pub fn run(&self, commands: &[Command]) -> Result<Duration, Fault> {
        let submitted = self.start(self.encode(commands)?)?;
        self.wait(&submitted).map(|()| submitted.start.elapsed())
    }

    pub fn encode<'a>(&self, commands: &[impl Borrow<Command<'a>>]) -> Result<Encoded, Fault> {
        self.errors.catch(|| Ok(Encoded(self.record(commands, self.timestamps.as_ref()).finish())))
    }

    /// Submits the commands, which run after those of earlier submits.
    pub fn start(&self, commands: Encoded) -> Result<Submitted, Fault> {
        self.errors.catch(|| Ok(self.submit(commands.0)))
    }

    pub fn wait(&self, submitted: &Submitted) -> Result<(), Fault> {
        let poll = wgpu::PollType::Wait { submission_index: submitted.index.clone(), timeout: None };
        self.errors.catch(|| self.device.poll(poll).map(drop).map_err(lost))
    }

    /// Does `work`, and gives the time that its submits took by the GPU's own clock, if that clock works. `work`
    /// must confirm that its submits ran, because reading a timestamp that was never written can hang.
    pub fn clocked<T>(
        &self,
        work: impl FnOnce() -> Result<T, Fault>,
    ) -> Result<(T, Option<Duration>), Fault> {
        let Some(timestamps) = &self.timestamps else { return Ok((work()?, None)) };
        timestamps.start();
        let (result, count) = (work(), timestamps.stop());
        let result = result?;
        let Some(count) = count else { return Ok((result, None)) };
        self.errors.catch(|| {
            let mut encoder = self.device.create_command_encoder(&Default::default());
            timestamps.resolve(&mut encoder, count, &self.scratch.0);
            self.queue.submit([encoder.finish()]);
            Ok(())
        })?;
        let words = self.read_scratch(&[], 2 * count as usize)?;
        Ok((result, timestamps.total(&bytemuck::pod_collect_to_vec(&words))))
    }

    /// Drops the bind groups, whose descriptors would otherwise outlive the buffers that they bind.
    pub fn forget_bind_groups(&self) {
        self.bind_groups.clear();
    }

    /// Runs the commands and reads the first `words` of the scratch buffer. It fails if the driver has
    /// dropped any submit since the last read.
    pub fn read_scratch(&self, commands: &[Command], words: usize) -> Result<Vec<u32>, Fault> {
        let bytes = 4 * words as u64;
        self.errors.catch(|| {
            let mut encoder = self.record(commands, None);
            encoder.copy_buffer_to_buffer(&self.receipt.counter, 0, &self.readback, 0, RECEIPT_BYTES);
            encoder.copy_buffer_to_buffer(&self.scratch.0, 0, &self.readback, RECEIPT_BYTES, bytes);
            let range = ..(RECEIPT_BYTES + bytes).next_multiple_of(wgpu::MAP_ALIGNMENT);
            // A failure to map shows below, when the range is asked for.
            encoder.map_buffer_on_submit(&self.readback, wgpu::MapMode::Read, range, |_| ());
            self.wait(&self.submit(encoder.finish()))?;

            let mapped = self.readback.get_mapped_range(range).map_err(lost)?;
            let mut data: Vec<u32> = bytemuck::pod_collect_to_vec(&mapped);
            drop(mapped);
            self.readback.unmap();
            if data[0] != self.receipt.expected.get() {
                // A new count keeps this fault from being charged to later work, such as the tuner's next kernel.
                restart_count(&self.queue, &self.receipt.counter, &self.receipt.expected);
                let fault =
                    Fault::new(Status::WrongResult, "the driver reported work as done that never ran");
                return Err(Fault { is_dropped_submit: true, ..fault });
            }
            data.drain(..RECEIPT_BYTES as usize / 4);
            data.truncate(words);
            Ok(data)
        })
    }

    fn record<'a>(
        &self,
        commands: &[impl Borrow<Command<'a>>],
        timestamps: Option<&Timestamps>,
    ) -> wgpu::CommandEncoder {
        let mut params = vec![0; commands.len() * PARAMS_BYTES];
        let mut encoder = self.device.create_command_encoder(&Default::default());
        let (passes, clock) = (self.passes(commands), timestamps.and_then(Timestamps::next));
        for slots in &passes {
            let (is_first, is_last) = (slots.start == 0, slots.end == commands.len());
            let timestamp_writes =
                clock.clone().filter(|_| is_first || is_last).map(|both| wgpu::ComputePassTimestampWrites {
                    beginning_of_pass_write_index: both.beginning_of_pass_write_index.filter(|_| is_first),
                    end_of_pass_write_index: both.end_of_pass_write_index.filter(|_| is_last),
                    ..both
                });
            let mut pass =
                encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
            for slot in slots.clone() {
                let (command, offset) = (commands[slot].borrow(), slot * PARAMS_BYTES);
                params[offset..offset + PARAMS_BYTES][..command.params.len()]
                    .copy_from_slice(&command.params);
                let buffers = command.buffers.iter().map(|buffer| buffer.0.clone()).collect();
                pass.set_pipeline(&command.pipeline.handle);
                pass.set_bind_group(
                    0,
                    &self.bind_groups.get(&self.device, command.pipeline, buffers),
                    &[offset as u32],
                );
                pass.dispatch_workgroups(command.grid[0], command.grid[1], command.grid[2]);
            }
            if is_last {
                pass.set_pipeline(&self.receipt.pipeline.handle);
                pass.set_bind_group(0, &self.receipt.bindings, &[0]);
                pass.dispatch_workgroups(1, 1, 1);
            }
        }
        if !params.is_empty() {
            self.queue.write_buffer(&self.bind_groups.params, 0, &params);
        }
        encoder
    }

    /// wgpu puts a barrier before a dispatch if its pass has used one of its outputs, and otherwise only before the pass. So
    /// a pass begins with each run of independent commands, such as a layer's Q, K and V, which Vulkan then overlaps.
    fn passes<'a>(&self, commands: &[impl Borrow<Command<'a>>]) -> Vec<Range<usize>> {
        let overlaps = |at: usize| commands[at].borrow().is_independent_of(commands[at + 1].borrow());
        let begins_run = |&at: &usize| self.overlaps && overlaps(at) && !overlaps(at - 1);
        let starts = Vec::from_iter((1..commands.len().saturating_sub(1)).filter(begins_run));
        let ends = starts.iter().copied().chain([commands.len()]);
        [0].iter().chain(&starts).zip(ends).map(|(&start, end)| start..end).collect()
    }

    fn submit(&self, commands: wgpu::CommandBuffer) -> Submitted {
        self.receipt.expected.update(|count| count.wrapping_add(1));
        // On GL the work runs inside `submit`, so the clock starts before it.
        let start = Instant::now();
        Submitted { index: self.queue.submit([commands]), start }
    }
}

fn restart_count(queue: &wgpu::Queue, counter: &wgpu::Buffer, expected: &Cell<u32>) {
    expected.set(fastrand::u32(..));
    queue.write_buffer(counter, 0, bytemuck::bytes_of(&expected.get()));
}

fn lost(error: impl std::error::Error) -> Fault {
    Fault::lost(error.to_string())
}

fn create_buffer(device: &wgpu::Device, size: u64, usage: Usage) -> wgpu::Buffer {
    device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false })
}
