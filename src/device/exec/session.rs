//! An open adapter, its compiled pipelines, and who to tell of progress.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::Sample;
use crate::base::status::{Fault, Stage};
use crate::base::units::KIB;
use crate::compute::adapter::Adapter;
use crate::compute::kernels::Shader;
use crate::device::gpu::{Buffer, Command, Device, Pipeline, Submitted};

const LATENCY_SAMPLES: usize = 5;
/// A submit that is shorter than this is too light to raise a card's clock.
const HEAVY_SUBMIT: Duration = Duration::from_millis(5);
/// After this long without a heavy submit, the clock may have fallen again.
const REST: Duration = Duration::from_millis(50);

/// The wait for a submit that has nothing to do.
#[derive(Clone, Copy)]
pub struct Latency(Duration);

impl Latency {
    /// The time of a submit's own work. Noise cannot bring that to nothing.
    pub fn taken_from(self, elapsed: Duration) -> Duration {
        elapsed.saturating_sub(self.0).max(elapsed / 20)
    }
}

/// What a session says of itself, so that its failure can be placed even if the process dies.
pub enum Sign<'a> {
    /// This comes before each stage, and again after each allocation and submit as a sign of life.
    Stage(Stage),
    /// The kernel that is to blame for any failure from now on.
    Suspect(Option<&'a str>),
    /// A step is about to be run over and over, with no rest.
    Load,
    /// A sample of that load has just ended.
    Sample(Sample),
}

pub struct Session {
    pub adapter: Adapter,
    pub device: Device,
    pipelines: RefCell<HashMap<Shader, Pipeline>>,
    stage: Cell<Stage>,
    /// The time of the heavy submits since the last rest, and when the latest of them ended.
    load: Cell<(Duration, Instant)>,
    suspect: RefCell<Option<String>>,
    observer: Box<dyn Fn(Sign)>,
}

impl Session {
    pub fn open(adapter: Adapter, observer: impl Fn(Sign) + 'static) -> Result<Rc<Self>, Fault> {
        observer(Sign::Stage(Stage::Open));
        Ok(Rc::new(Self {
            device: Device::open(&adapter).map_err(|fault| fault.at(Stage::Open))?,
            adapter,
            pipelines: RefCell::default(),
            stage: Cell::new(Stage::Open),
            load: Cell::new((Duration::ZERO, Instant::now())),
            suspect: RefCell::default(),
            observer: Box::new(observer),
        }))
    }

    pub fn announce(&self, sign: Sign) {
        (self.observer)(sign);
    }

    /// Announces `stage`, does its work, and marks any fault with it.
    pub fn during<T>(&self, stage: Stage, work: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
        self.stage.set(stage);
        (self.observer)(Sign::Stage(stage));
        work().map_err(|fault| fault.at(stage))
    }

    /// Does `work`, and marks any fault with the kernel of `shader`, if it has one.
    pub fn suspecting<T>(
        &self,
        shader: &Shader,
        work: impl FnOnce() -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let suspect = |kernel: Option<String>| {
            (self.observer)(Sign::Suspect(kernel.as_deref()));
            self.suspect.replace(kernel)
        };
        let outer = suspect(shader.kernel.clone());
        let result = work();
        let kernel = suspect(outer);
        result.map_err(|fault| Fault { kernel: fault.kernel.or(kernel), ..fault })
    }

    /// The pipeline of a shader, ready to run when memory is full.
    pub fn pipeline(&self, shader: &Shader) -> Result<Pipeline, Fault> {
        if let Some(pipeline) = self.pipelines.borrow().get(shader) {
            return Ok(pipeline.clone());
        }
        let compile = || {
            let pipeline = self.device.compile(shader)?;
            // Mesa compiles at the first dispatch, and needs up to 90 MiB for it. With its parameters
            // all zero, a kernel touches at most one workgroup's worth of the start of each buffer.
            let buffers = shader.writes.iter().map(|_| self.device.allocate(64 * KIB));
            let buffers = buffers.collect::<Result<Vec<_>, _>>()?;
            let buffers = buffers.iter().collect();
            self.run(&[Command { pipeline: &pipeline, params: Vec::new(), buffers, grid: [1; 3] }])?;
            self.device.forget_bind_groups();
            Ok(pipeline)
        };
        let pipeline = self.suspecting(shader, || self.during(Stage::Compile, compile))?;
        self.pipelines.borrow_mut().insert(shader.clone(), pipeline.clone());
        Ok(pipeline)
    }

    pub fn allocate(&self, bytes: u64) -> Result<Buffer, Fault> {
        let buffer = self.device.allocate(bytes)?;
        (self.observer)(Sign::Stage(self.stage.get()));
        Ok(buffer)
    }

    pub fn run(&self, commands: &[Command]) -> Result<Duration, Fault> {
        let elapsed = self.device.run(commands)?;
        self.ended(elapsed);
        Ok(elapsed)
    }

    pub fn wait(&self, submitted: &Submitted) -> Result<(), Fault> {
        self.device.wait(submitted)?;
        self.ended(submitted.start.elapsed());
        Ok(())
    }

    /// Notes that a submit has just ended, `elapsed` after it was made.
    fn ended(&self, elapsed: Duration) {
        let ((busy_for, last_end), now) = (self.load.get(), Instant::now());
        // A submit that was queued behind another began when that one ended.
        let own = elapsed.min(now - last_end);
        if own >= HEAVY_SUBMIT {
            self.load.set((if now - last_end > own + REST { own } else { busy_for + own }, now));
        }
        (self.observer)(Sign::Stage(self.stage.get()));
    }

    /// How long the adapter has now been under load without a rest.
    pub fn busy_for(&self) -> Duration {
        let (busy_for, last_end) = self.load.get();
        if last_end.elapsed() > REST { Duration::ZERO } else { busy_for }
    }

    pub fn latency(&self) -> Result<Latency, Fault> {
        (0..LATENCY_SAMPLES).try_fold(Duration::MAX, |least, _| Ok(least.min(self.run(&[])?))).map(Latency)
    }

    pub fn read(&self, commands: &[Command], words: usize) -> Result<Vec<u32>, Fault> {
        let data = self.device.read_scratch(commands, words)?;
        (self.observer)(Sign::Stage(self.stage.get()));
        Ok(data)
    }

    /// Fails if any submit so far was dropped.
    pub fn confirm_submits(&self) -> Result<(), Fault> {
        self.read(&[], 0).map(drop)
    }
}
