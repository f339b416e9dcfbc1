//! The worker process, which is the one that calls the driver and that the driver may crash.

use std::cell::Cell;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use serde_json::json;

use super::protocol::{MARK, Message, Order, Task};
use crate::base::status::{Fault, Stage, Status};
use crate::device::exec::{Session, Sign};
use crate::device::gpu;
use crate::device::measure::Roofline;
use crate::device::tune::tune;
use crate::device::verify::{cases, compare};

const HEARTBEAT: Duration = Duration::from_millis(50);

/// Answers requests from standard input until it closes.
pub fn serve() {
    prefer_for_oom_kill();
    gpu::keep_driver_log();
    // A panic is sent to the parent as a fault, so it need not be printed too.
    std::panic::set_hook(Box::new(|_| ()));

    // Standard input closes when the parent dies, however it dies. A separate thread reads it, so the worker
    // notices even while the driver hangs.
    let (requests, inbox) = mpsc::channel();
    std::thread::spawn(move || {
        for line in std::io::stdin().lines().map_while(Result::ok) {
            let _ = requests.send(line);
        }
        exit_at_once();
    });

    let mut session = None;
    for line in inbox {
        let answer = catch_unwind(AssertUnwindSafe(|| answer(&line, &mut session)));
        send(&Message::Done(
            answer.unwrap_or_else(|panic| Err(Fault::new(Status::Crashed, gpu::panic_message(&*panic)))),
        ));
    }
}

fn answer(line: &str, session: &mut Option<Rc<Session>>) -> Result<serde_json::Value, Fault> {
    let request =
        serde_json::from_str(line).map_err(|error| Fault::new(Status::Crashed, error.to_string()))?;
    let Order::On(adapter, task) = request else { return Ok(json!(gpu::adapters())) };
    let session = match session {
        Some(session) => session,
        None => session.insert(Session::open(*adapter, announcer())?),
    };
    Ok(match *task {
        Task::Tune(workload, kernels, max_bytes) => {
            json!(tune(session, &workload.graph(), &kernels, max_bytes)?)
        }
        Task::Roofline(streaming) => json!(Roofline::measure(session, streaming.as_ref())?),
        Task::Measure(job) => {
            send(&Message::Memory(session.device.driver_memory()));
            json!(job.measure(session)?)
        }
        Task::Compare(path, variants) => {
            json!(compare(session, &path, &variants.iter().map(String::as_str).collect::<Vec<_>>())?)
        }
        Task::Verify(case, variant) => json!(cases::all()[case].run(session, &variant)?),
    })
}

/// Returns a callback that announces each new stage at once, and repeats the current one as a heartbeat.
fn announcer() -> impl Fn(Sign) {
    let last: Cell<Option<(Stage, Instant)>> = Cell::new(None);
    move |sign| match sign {
        Sign::Suspect(kernel) => send(&Message::Suspect(kernel.map(String::from))),
        Sign::Load => send(&Message::Load),
        Sign::Sample(sample) => send(&Message::Sample(sample)),
        Sign::Stage(stage) => {
            if last.get().is_none_or(|(announced, at)| announced != stage || at.elapsed() > HEARTBEAT) {
                last.set(Some((stage, Instant::now())));
                send(&Message::Stage(stage));
            }
        }
    }
}

fn send(message: &Message) {
    if writeln!(std::io::stdout(), "{MARK}{}", json!(message)).is_err() {
        exit_at_once();
    }
}

/// Exits without running the drivers' exit handlers, which can wait for work that will never finish.
fn exit_at_once() -> ! {
    signal_hook::low_level::exit(0)
}

/// Makes this process the OOM killer's first choice, and keeps a crash from dumping gigabytes of core.
fn prefer_for_oom_kill() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, setrlimit};
        let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    }
    #[cfg(target_os = "linux")]
    {
        use rustix::process::{Signal, set_parent_process_death_signal};
        let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
        let _ = set_parent_process_death_signal(Some(Signal::KILL));
    }
}
