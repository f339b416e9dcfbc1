//! Compiled shaders, and the bind groups that give them their buffers.

use std::cell::RefCell;
use std::collections::HashMap;

use super::unchecked;
use crate::compute::kernels::{Dialect, Shader};

/// The most commands in one submit.
pub const MAX_COMMANDS: usize = 1024;
/// The space for one command's parameters, and a multiple of every adapter's uniform alignment.
pub const PARAMS_BYTES: usize = 512;
/// Enough for a training step of a large model. Descriptors take device memory, so there has to be a limit.
const MAX_BIND_GROUPS: usize = 8192;

#[derive(Clone)]
pub struct Pipeline {
    pub(super) handle: wgpu::ComputePipeline,
    layout: wgpu::BindGroupLayout,
    /// A bit for each buffer that the shader may write.
    pub(super) writes: u32,
}

impl Pipeline {
    pub(super) fn new(device: &wgpu::Device, shader: &Shader, dialect: Dialect) -> Self {
        let buffers =
            shader.writes.iter().enumerate().map(|(at, &writes)| match shader.is_uniform(at, dialect) {
                true => wgpu::BufferBindingType::Uniform,
                false => wgpu::BufferBindingType::Storage { read_only: !writes },
            });
        let entry = |(binding, ty)| wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            // The offset picks a command's parameters, so commands on the same buffers share a bind group.
            ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: binding == 0, min_binding_size: None },
            count: None,
        };
        let entries: Vec<_> =
            (0..).zip([wgpu::BufferBindingType::Uniform].into_iter().chain(buffers)).map(entry).collect();
        let layout = device
            .create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries });
        let descriptor =
            wgpu::PipelineLayoutDescriptor { bind_group_layouts: &[Some(&layout)], ..Default::default() };
        let handle = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: Some(&shader.template),
            layout: Some(&device.create_pipeline_layout(&descriptor)),
            module: &unchecked::shader_module(device, shader, dialect),
            entry_point: Some("main"),
            // Every kernel writes before it reads, and zeroing makes some drivers tens of times slower.
            compilation_options: wgpu::PipelineCompilationOptions {
                zero_initialize_workgroup_memory: false,
                ..Default::default()
            },
            cache: None,
        });
        let writes = shader.writes.iter().rfold(0, |bits, &writes| bits << 1 | u32::from(writes));
        Self { handle, layout, writes }
    }
}

/// The bind groups made so far. A step uses the same ones as the step before it.
pub struct BindGroups {
    pub params: wgpu::Buffer,
    known: RefCell<HashMap<(wgpu::BindGroupLayout, Vec<wgpu::Buffer>), wgpu::BindGroup>>,
}

impl BindGroups {
    /// Every bind group starts with one command's part of `params`.
    pub fn new(params: wgpu::Buffer) -> Self {
        Self { params, known: RefCell::default() }
    }

    pub fn get(
        &self,
        device: &wgpu::Device,
        pipeline: &Pipeline,
        buffers: Vec<wgpu::Buffer>,
    ) -> wgpu::BindGroup {
        let (mut known, key) = (self.known.borrow_mut(), (pipeline.layout.clone(), buffers));
        if let Some(group) = known.get(&key) {
            return group.clone();
        }
        let size = wgpu::BufferSize::new(PARAMS_BYTES as u64);
        let uniform =
            wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer: &self.params, offset: 0, size });
        let resources = [uniform].into_iter().chain(key.1.iter().map(wgpu::Buffer::as_entire_binding));
        let entries: Vec<_> = (0..)
            .zip(resources)
            .map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource })
            .collect();
        let group = device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &key.0,
            entries: &entries,
        });
        // A step repeats in a cycle, so keeping the earliest groups serves it better than keeping the latest.
        if known.len() < MAX_BIND_GROUPS {
            known.insert(key, group.clone());
        }
        group
    }

    pub fn clear(&self) {
        self.known.borrow_mut().clear();
    }
}
