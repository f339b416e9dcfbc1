//! An open adapter, its compiled pipelines, and who to tell of progress.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use crate::adapter::Adapter;
use crate::gpu::{Buffer, Command, Device, Pipeline, Submitted};
use crate::kernels::Shader;
use crate::status::{Fault, Stage};
use crate::units::KIB;

const LATENCY_SAMPLES: usize = 5;

/// The wait for a submit that has nothing to do.
#[derive(Clone, Copy)]
pub struct Latency(Duration);

impl Latency {
    /// The time of a submit's own work. Noise cannot bring that to nothing.
    pub fn taken_from(self, elapsed: Duration) -> Duration {
        elapsed.saturating_sub(self.0).max(elapsed / 20)
    }
}

pub struct Session {
    pub adapter: Adapter,
    pub device: Device,
    pipelines: RefCell<HashMap<Shader, Pipeline>>,
    stage: Cell<Stage>,
    /// Called before each stage, and again after each allocation and submit as a sign of life.
    observer: Box<dyn Fn(Stage)>,
}

impl Session {
    pub fn open(adapter: Adapter, observer: impl Fn(Stage) + 'static) -> Result<Rc<Self>, Fault> {
        observer(Stage::Open);
        Ok(Rc::new(Self {
            device: Device::open(&adapter).map_err(|fault| fault.at(Stage::Open))?,
            adapter,
            pipelines: RefCell::default(),
            stage: Cell::new(Stage::Open),
            observer: Box::new(observer),
        }))
    }

    /// Announces `stage`, does its work, and marks any fault with it.
    pub fn during<T>(&self, stage: Stage, work: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
        self.stage.set(stage);
        (self.observer)(stage);
        work().map_err(|fault| fault.at(stage))
    }

    /// The pipeline of a shader, ready to run when memory is full.
    pub fn pipeline(&self, shader: &Shader) -> Result<Pipeline, Fault> {
        if let Some(pipeline) = self.pipelines.borrow().get(shader) {
            return Ok(pipeline.clone());
        }
        let pipeline = self.during(Stage::Compile, || {
            let pipeline = self.device.compile(shader)?;
            // Mesa compiles at the first dispatch, and needs up to 90 MiB for it. With its parameters
            // all zero, a kernel touches at most one workgroup's worth of the start of each buffer.
            let buffers = shader.writes.iter().map(|_| self.device.allocate(64 * KIB));
            let buffers = buffers.collect::<Result<Vec<_>, _>>()?;
            let buffers = buffers.iter().collect();
            self.run(&[Command { pipeline: &pipeline, params: Vec::new(), buffers, grid: [1; 3] }])?;
            self.device.forget_bind_groups();
            Ok(pipeline)
        })?;
        self.pipelines.borrow_mut().insert(shader.clone(), pipeline.clone());
        Ok(pipeline)
    }

    pub fn allocate(&self, bytes: u64) -> Result<Buffer, Fault> {
        let buffer = self.device.allocate(bytes)?;
        (self.observer)(self.stage.get());
        Ok(buffer)
    }

    pub fn run(&self, commands: &[Command]) -> Result<Duration, Fault> {
        let elapsed = self.device.run(commands)?;
        (self.observer)(self.stage.get());
        Ok(elapsed)
    }

    pub fn wait(&self, submitted: &Submitted) -> Result<(), Fault> {
        self.device.wait(submitted)?;
        (self.observer)(self.stage.get());
        Ok(())
    }

    pub fn latency(&self) -> Result<Latency, Fault> {
        (0..LATENCY_SAMPLES).try_fold(Duration::MAX, |least, _| Ok(least.min(self.run(&[])?))).map(Latency)
    }

    pub fn read(&self, commands: &[Command], words: usize) -> Result<Vec<u32>, Fault> {
        let data = self.device.read_scratch(commands, words)?;
        (self.observer)(self.stage.get());
        Ok(data)
    }

    /// Fails if any submit so far was dropped.
    pub fn confirm_submits(&self) -> Result<(), Fault> {
        self.read(&[], 0).map(drop)
    }
}
