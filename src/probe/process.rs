//! The parent's side of a worker: starting it, listening to it, and reading how it died.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;

use super::clock::{AwakeClock, TICK};
use super::protocol::{MARK, Message, Order, WORKER_VARIABLE};
use super::stderr::DriverOutput;
use crate::base::host;
use crate::base::interrupt::{self, Interrupted};
use crate::base::status::{Fault, Stage, Status};
use crate::base::units::format_bytes;
use crate::compute::adapter::DriverMemory;

/// A worker sends no heartbeat while the driver compiles, so it may be silent for at least this long.
const COMPILE_TIMEOUT: Duration = Duration::from_secs(120);
/// How long to wait for a worker to exit. A process that is stuck inside a kernel driver can outlast SIGKILL,
/// so the wait needs a limit.
const EXIT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long to wait for a dead worker's standard error to close. A helper process that the driver started can
/// keep it open.
const STDERR_TIMEOUT: Duration = Duration::from_secs(1);

/// The conditions under which the parent gives up on a request.
#[derive(Clone, Copy, Debug)]
pub struct Timeouts {
    /// A worker silent for this long is hung.
    pub silence: Duration,
    /// What is left of the search's time limit.
    pub time_left: Option<Duration>,
    /// The worker is stopped if the host's free memory falls below this.
    pub host_floor_bytes: u64,
}

/// A worker process, which is killed when this is dropped.
pub struct Worker {
    child: Child,
    messages: Receiver<Message>,
    /// Delivers the driver's output once the worker's standard error closes.
    driver_output: Receiver<DriverOutput>,
    /// Whether a signal has stopped the worker, and none has continued it.
    is_stopped: bool,
    /// What the driver reported about its memory before the latest probe.
    pub driver_memory: Option<DriverMemory>,
}

impl Worker {
    /// `program` is the `vramceil` binary, or another that serves as a worker.
    pub fn start(program: &Path) -> Result<Self, Fault> {
        let mut command = Command::new(program);
        command.arg("worker").env(WORKER_VARIABLE, "1");
        // A crash is explained by the worker's last line, and a backtrace would follow its cause.
        command.env("RUST_BACKTRACE", "0");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // The worker gets its own process group. Otherwise the terminal's Ctrl-C would reach it too, and it
        // would seem to have crashed.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        #[cfg(windows)]
        std::os::windows::process::CommandExt::creation_flags(&mut command, 0x200); // CREATE_NEW_PROCESS_GROUP
        let mut child = command.spawn().map_err(|error| {
            Fault::new(Status::Unsupported, format!("a worker could not be started: {error}"))
        })?;

        let (stdout, stderr) = child.stdout.take().zip(child.stderr.take()).expect("both were piped");
        let (message_sender, messages) = mpsc::channel();
        std::thread::spawn(move || {
            let mut parsed =
                lines(stdout).filter_map(|line| serde_json::from_str(line.split_once(MARK)?.1).ok());
            parsed.try_for_each(|message| message_sender.send(message).ok())
        });
        let (output_sender, driver_output) = mpsc::channel();
        std::thread::spawn(move || output_sender.send(DriverOutput::of(lines(stderr))).ok());
        Ok(Self { child, messages, driver_output, is_stopped: false, driver_memory: None })
    }

    /// Sends a request and waits for the answer, timing it with `clock`. After a fault, the worker must not
    /// be asked again.
    pub fn ask<T: DeserializeOwned>(
        &mut self,
        request: &Order,
        timeouts: Timeouts,
        clock: &mut AwakeClock,
        on_progress: &mut dyn FnMut(Message),
    ) -> Result<Result<T, Fault>, Interrupted> {
        // A failed write is ignored. If the worker is already dead, the loop below finds that and its cause.
        let line = format!("{}\n", serde_json::json!(request));
        let _ = self.child.stdin.as_mut().map(|stdin| stdin.write_all(line.as_bytes()));

        let (mut stage, mut suspect, mut heard_at) = (Stage::Open, None, Duration::ZERO);
        let fault = loop {
            interrupt::check()?;
            let message = self.messages.recv_timeout(TICK);
            clock.tick(Instant::now(), self.was_stopped());
            match message {
                Ok(Message::Done(Ok(answer))) => match serde_json::from_value(answer) {
                    Ok(answer) => return Ok(Ok(answer)),
                    Err(error) => break Fault::new(Status::Crashed, error.to_string()),
                },
                Ok(Message::Done(Err(fault))) => break fault,
                Ok(Message::Suspect(kernel)) => suspect = kernel,
                Ok(Message::Memory(memory)) => self.driver_memory = Some(memory),
                Ok(Message::Stage(announced)) => {
                    (stage, heard_at) = (announced, clock.elapsed);
                    on_progress(Message::Stage(stage));
                }
                Ok(timed @ (Message::Load | Message::Sample(_))) => on_progress(timed),
                Err(RecvTimeoutError::Disconnected) => {
                    break Fault { kernel: suspect, ..self.cause_of_death() };
                }
                Err(RecvTimeoutError::Timeout) => {}
            }
            if let Some(fault) = timeouts.run_out(stage, clock.elapsed - heard_at, clock.elapsed) {
                break fault;
            }
        };
        // A signal to a whole job or service reaches the worker too, and must not be reported as the
        // adapter's fault.
        interrupt::check()?;
        let _ = self.child.kill();
        if fault.status == Status::DeviceLost {
            // Its standard error closes only after its memory is freed, which can take seconds.
            self.wait();
        }
        let output = poll(STDERR_TIMEOUT, || self.driver_output.try_recv().ok()).unwrap_or_default();
        Ok(Err(output.explain(Fault { stage: fault.stage.or(Some(stage)), ..fault })))
    }

    /// Whether the worker has been stopped by a signal at any time since the last call.
    #[cfg(unix)]
    fn was_stopped(&mut self) -> bool {
        use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
        let changes = WaitIdOptions::STOPPED | WaitIdOptions::CONTINUED | WaitIdOptions::NOHANG;
        match waitid(WaitId::Pid(Pid::from_child(&self.child)), changes) {
            Ok(Some(change)) => {
                self.is_stopped = change.stopped();
                true
            }
            _ => self.is_stopped,
        }
    }

    #[cfg(not(unix))]
    fn was_stopped(&mut self) -> bool {
        self.is_stopped
    }

    fn cause_of_death(&mut self) -> Fault {
        let exit = self.wait();
        if exit.is_some_and(was_killed) {
            return Fault::new(Status::Killed, "the worker got SIGKILL, which the OOM killer sends");
        }
        let how = exit.map_or("it stopped answering".into(), |exit| exit.to_string());
        Fault::new(Status::Crashed, format!("the driver's process crashed ({how})"))
    }

    fn wait(&mut self) -> Option<ExitStatus> {
        poll(EXIT_TIMEOUT, || self.child.try_wait().transpose())?.ok()
    }
}

/// Calls `ready` until it returns a value, for about `timeout`. It counts sleeps instead of reading a clock,
/// so a pause of the process uses up only one of them.
fn poll<T>(timeout: Duration, mut ready: impl FnMut() -> Option<T>) -> Option<T> {
    const SLEEP: Duration = Duration::from_millis(2);
    (0..timeout.as_millis() / SLEEP.as_millis()).find_map(|_| {
        ready().or_else(|| {
            std::thread::sleep(SLEEP);
            None
        })
    })
}

impl Drop for Worker {
    /// Kills the worker and waits for it to exit, so that the next worker finds the memory free.
    fn drop(&mut self) {
        let _ = self.child.kill();
        self.wait();
    }
}

impl Timeouts {
    fn run_out(&self, stage: Stage, silent_for: Duration, elapsed: Duration) -> Option<Fault> {
        let allowed = if stage.is_preparation() { self.silence.max(COMPILE_TIMEOUT) } else { self.silence };
        if silent_for > allowed {
            return Some(Fault::new(Status::Hung, format!("the driver did not answer for {allowed:?}")));
        }
        if self.time_left.is_some_and(|left| elapsed >= left) {
            return Some(Fault::new(Status::TimeLimit, "the search reached its --time-limit"));
        }
        let free_bytes = host::free_bytes();
        (free_bytes < self.host_floor_bytes).then(|| {
            Fault::new(
                Status::HostGuard,
                format!("the host was down to {} of free memory", format_bytes(free_bytes)),
            )
        })
    }
}

fn lines(stream: impl Read) -> impl Iterator<Item = String> {
    BufReader::new(stream)
        .split(b'\n')
        .map_while(Result::ok)
        .map(|line| String::from_utf8_lossy(&line).into_owned())
}

#[cfg(unix)]
fn was_killed(exit: ExitStatus) -> bool {
    std::os::unix::process::ExitStatusExt::signal(&exit) == Some(signal_hook::consts::SIGKILL)
}

#[cfg(not(unix))]
fn was_killed(_: ExitStatus) -> bool {
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    const LONG: Timeouts = Timeouts { silence: Duration::from_secs(3), time_left: None, host_floor_bytes: 0 };

    fn stop(timeouts: Timeouts, stage: Stage, silent_seconds: u64) -> Option<Status> {
        let silent_for = Duration::from_secs(silent_seconds);
        timeouts.run_out(stage, silent_for, silent_for).map(|fault| fault.status)
    }

    #[test]
    fn silence_is_a_hang_except_from_a_compiler() {
        assert_eq!(stop(LONG, Stage::Fill, 2), None);
        assert_eq!(stop(LONG, Stage::Fill, 4), Some(Status::Hung));
        assert_eq!(stop(LONG, Stage::Compile, 4), None);
        assert_eq!(stop(LONG, Stage::Compile, 121), Some(Status::Hung));
    }

    #[test]
    fn a_live_worker_is_stopped_by_the_deadline_and_by_the_hosts_memory() {
        let late = Timeouts { time_left: Some(Duration::ZERO), ..LONG };
        assert_eq!(stop(late, Stage::Time, 0), Some(Status::TimeLimit));
        let short = Timeouts { host_floor_bytes: u64::MAX, ..LONG };
        assert_eq!(stop(short, Stage::Fill, 0), Some(Status::HostGuard));
    }
}
